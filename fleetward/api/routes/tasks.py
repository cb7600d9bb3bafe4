"""Opens the task board, and serves it."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from starlette.requests import Request
from starlette.routing import Route

from fleetward.api.auth import check_scope
from fleetward.api.routes.control import route
from fleetward.daemon.sources import Sources
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_store.writer import Writer
from fleetward_supervisor.actuators.base import Actuator
from fleetward_supervisor.overrides import Overrides
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.operations import TaskOperations
from fleetward_taskboard.live.spawning import PaneSpawner
from fleetward_taskboard.live.task_store import TaskStore
from fleetward_taskboard.task import TaskStatus

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_Texts = Annotated[list[_Text], Field(max_length=500)]


class _Ask(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instance: _Text


class _Claim(_Ask):
    task: _Text | None = None


class _Update(_Ask):
    task: _Text
    status: TaskStatus | None = None
    progress: Annotated[int, Field(ge=0, le=100)] | None = None
    blocker: _Text | None = None


class _Finish(_Ask):
    task: _Text
    artifacts: _Texts = []


class _Report(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: _Text = Field(alias="task")
    status: TaskStatus | None = None
    agent: _Text | None = None
    title: _Text | None = None
    role: _Text | None = None
    dependencies: _Texts = []
    artifacts: _Texts = []


_Body = TypeVar("_Body", bound=BaseModel)


def open_board(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    writer: Writer,
    sources: Sources,
    actuator: Actuator,
    port: int,
    clock: Callable[[], float],
) -> LiveBoard:
    task_store = TaskStore(home, settings.board, writer, clock)
    stack.callback(task_store.close)
    tmux, watcher = sources.tmux, sources.watcher
    spawner = PaneSpawner(tmux, watcher, home, port) if tmux and watcher else None
    return LiveBoard(task_store, settings, actuator, spawner)


def board_routes(board: LiveBoard, overrides: Overrides) -> list[Route]:
    desk = TaskOperations(board, lambda agent: agent in overrides.paused())

    def claim(request: Request, body: bytes) -> Row | None:
        asked = _read(_Claim, request, body)
        return desk.claim(asked.instance, asked.task)

    def update(request: Request, body: bytes) -> Row | None:
        asked = _read(_Update, request, body)
        return desk.update(asked.instance, asked.task, asked.status, asked.progress, asked.blocker)

    def finish(request: Request, body: bytes) -> Row | None:
        asked = _read(_Finish, request, body)
        return desk.finish(asked.instance, asked.task, asked.artifacts)

    def replace(request: Request, body: bytes) -> str:
        return board.remedies.replace_agent(_read(_Ask, request, body).instance, board.workers)

    def read(*_: object) -> Row | None:
        return board.report() if board.task_store.is_in_use else None

    return [
        route("GET", "/tasks", read),
        route("POST", "/own/tasks/list", lambda *_: (read() or {"tasks": []})["tasks"]),
        route("POST", "/own/tasks/claim", claim),
        route("POST", "/own/tasks/update", update),
        route("POST", "/own/tasks/finish", finish),
        route(
            "POST", "/tasks/report", lambda r, body: desk.report(**dict(_read(_Report, r, body)))
        ),
        route("POST", "/tasks/replace", replace),
    ]


def _read(shape: type[_Body], request: Request, body: bytes) -> _Body:
    try:
        asked = shape.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise FleetwardError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if isinstance(asked, _Ask):
        check_scope(request, asked.instance)
    return asked
