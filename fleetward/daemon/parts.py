"""Wires the daemon's parts together. They stop in the reverse of the order that they start in."""

import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from fleetward.daemon import api
from fleetward.daemon.access import LocalOnly, TokenOnly
from fleetward.daemon.background import Repeater, serve_http
from fleetward.importer import Importer
from fleetward.reports import Reports
from fleetward_collector.binding import Binder
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp import over_http
from fleetward_collector.otlp.over_grpc import serve_grpc
from fleetward_collector.terminal.export import PaneExporter
from fleetward_collector.terminal.tmux import Tmux
from fleetward_collector.terminal.watcher import Watcher
from fleetward_core.client import LOOPBACK, Row
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_models.forest import shipped_forest
from fleetward_store.database import Database, StoreBusyError
from fleetward_store.writer import Writer
from fleetward_supervisor.hands import TmuxReach
from fleetward_supervisor.keyboard import Keyboard
from fleetward_supervisor.loop import Supervisor

_READER_GRACE_S = 5


def start_parts(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    listener: socket.socket,
    tmux_socket: Path | None,
    clock: Callable[[], float],
) -> int:
    """Returns the gRPC port."""
    database = stack.enter_context(_open(home.database))
    writer = stack.enter_context(Writer(database))
    ingest = Ingest(writer, Binder(home.token()), clock)

    repeaters, reach = [], None
    if tmux_socket:
        tmux = Tmux(tmux_socket)
        watcher = Watcher(tmux, settings, PaneExporter(ingest))
        reach = TmuxReach(watcher, Keyboard(tmux))
        repeaters.append(
            Repeater("pane watcher", settings.pane_poll_s, lambda: watcher.poll(clock()))
        )
    supervisor = Supervisor(database, writer, settings, shipped_forest(), reach, clock)
    stack.callback(supervisor.settle)
    repeaters.append(Repeater("decision loop", settings.tick_s, supervisor.tick))
    for repeater in repeaters:
        stack.enter_context(repeater)

    def problems() -> list[str]:
        return [problem for repeater in repeaters if (problem := repeater.problem())]

    def about() -> Row:
        return {"mode": settings.mode, "port": listener.getsockname()[1], "problems": problems()}

    async def health(_: Request) -> Response:
        if problems():
            return PlainTextResponse("not well; see its log\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok\n")

    private = api.routes(Reports(database, settings, clock), supervisor, Importer(writer), about)
    app = Starlette(
        routes=[
            Route("/healthz", health),
            *over_http.routes(ingest),
            Mount("/api/v1", routes=private, middleware=[Middleware(TokenOnly, home.token())]),
        ],
        middleware=[Middleware(LocalOnly)],
    )
    grpc_port = stack.enter_context(serve_grpc(ingest, LOOPBACK, settings.grpc_port))
    stack.enter_context(serve_http(app, listener))
    return grpc_port


def _open(file: Path) -> Database:
    """A reading command that began before we did may still have the file for a moment."""
    deadline = time.monotonic() + _READER_GRACE_S
    while True:
        try:
            return Database(file)
        except StoreBusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
