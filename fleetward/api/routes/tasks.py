"""The API routes of the task board: list, claim, update, finish, report and replace."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from starlette.requests import Request
from starlette.routing import Route

from fleetward.api.auth import check_scope
from fleetward.api.routes.control import route
from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_supervisor.loop import Supervisor
from fleetward_taskboard.live.board import LiveBoard
from fleetward_taskboard.live.operations import TaskOperations
from fleetward_taskboard.live.plugin import replace_agent
from fleetward_taskboard.task import TaskStatus

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_Texts = Annotated[list[_Text], Field(max_length=500)]


class _AboutInstance(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instance: _Text


class _Claim(_AboutInstance):
    task: _Text | None = None


class _Update(_AboutInstance):
    task: _Text
    status: TaskStatus | None = None
    progress: Annotated[int, Field(ge=0, le=100)] | None = None
    blocker: _Text | None = None


class _Finish(_AboutInstance):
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


def board_routes(board: LiveBoard, supervisor: Supervisor) -> list[Route]:
    operations = TaskOperations(board, lambda agent: agent in supervisor.overrides.paused())

    def claim(request: Request, body: bytes) -> Row | None:
        given = _parse(_Claim, request, body)
        return operations.claim(given.instance, given.task)

    def update(request: Request, body: bytes) -> Row | None:
        given = _parse(_Update, request, body)
        return operations.update(
            given.instance, given.task, given.status, given.progress, given.blocker
        )

    def finish(request: Request, body: bytes) -> Row | None:
        given = _parse(_Finish, request, body)
        return operations.finish(given.instance, given.task, given.artifacts)

    def replace(request: Request, body: bytes) -> str:
        return replace_agent(board, supervisor, _parse(_AboutInstance, request, body).instance)

    def read(*_: object) -> Row | None:
        return board.report() if board.task_store.is_in_use else None

    return [
        route("GET", "/tasks", read),
        route("POST", "/own/tasks/list", lambda *_: (read() or {"tasks": []})["tasks"]),
        route("POST", "/own/tasks/claim", claim),
        route("POST", "/own/tasks/update", update),
        route("POST", "/own/tasks/finish", finish),
        route(
            "POST",
            "/tasks/report",
            lambda r, body: operations.report(**dict(_parse(_Report, r, body))),
        ),
        route("POST", "/tasks/replace", replace),
    ]


def _parse(model: type[_Body], request: Request, body: bytes) -> _Body:
    try:
        given = model.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise FleetwardError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if isinstance(given, _AboutInstance):
        check_scope(request, given.instance)
    return given
