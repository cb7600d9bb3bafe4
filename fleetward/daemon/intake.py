"""The way from the network to the disk: the store, its writer and the listeners."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from fleetward.daemon.access import LocalOnly, TokenOnly
from fleetward.daemon.background import Repeater, serve_http
from fleetward_collector.binding import Binder
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp import over_http
from fleetward_collector.otlp.over_grpc import serve_grpc
from fleetward_core.client import LOOPBACK
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_store.database import Database, StoreBusyError
from fleetward_store.writer import Writer

_READER_GRACE_S = 5


@dataclass(frozen=True)
class Intake:
    database: Database
    writer: Writer
    ingest: Ingest
    chores: list[Repeater]
    api_routes: list[Route]


def open_intake(
    stack: ExitStack, home: Home, settings: Settings, clock: Callable[[], float]
) -> Intake:
    database = stack.enter_context(_open(home.database))
    writer = stack.enter_context(Writer(database))
    return Intake(database, writer, Ingest(writer, Binder(home.token()), clock), [], [])


def start_listeners(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    intake: Intake,
    listener: socket.socket,
    api_routes: Sequence[BaseRoute],
    problems: Callable[[], list[str]],
) -> int:
    """Returns the gRPC port."""

    async def health(_: Request) -> Response:
        if problems():
            return PlainTextResponse("not well; see its log\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok\n")

    app = Starlette(
        routes=[
            Route("/healthz", health),
            *over_http.routes(intake.ingest),
            Mount("/api/v1", routes=api_routes, middleware=[Middleware(TokenOnly, home.token())]),
        ],
        middleware=[Middleware(LocalOnly)],
    )
    grpc_port = stack.enter_context(serve_grpc(intake.ingest, LOOPBACK, settings.grpc_port))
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
