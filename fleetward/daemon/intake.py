"""Sets up the daemon's ingest path: the store, its writer, and the HTTP and gRPC listeners."""

import logging
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.types import ASGIApp

from fleetward.api.auth import LocalOnly, ScopedTokens, TokenOnly, api_tokens, scope_of
from fleetward.api.routes.export import export_route
from fleetward.api.routes.stream import stream_route
from fleetward.daemon.background import PeriodicTask, serve_http
from fleetward.daemon.ports import listen
from fleetward.integrations import DIALECTS
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp import over_http
from fleetward_collector.otlp.forward import Forwarder
from fleetward_collector.otlp.over_grpc import serve_grpc
from fleetward_collector.otlp.receiver import Receiver
from fleetward_core.binding import Binder
from fleetward_core.client import LOOPBACK
from fleetward_core.home import Home
from fleetward_core.problems import FailureLog, cause_of
from fleetward_core.settings import Settings
from fleetward_core.settings.intake import ReceiveSettings
from fleetward_core.settings.s3 import S3Settings
from fleetward_core.tokens import OWN_ROUTES
from fleetward_store.database import Database, StoreBusyError
from fleetward_store.retention import retain
from fleetward_store.writer import Writer

_READER_GRACE_S = 5
_RETENTION_EVERY_S = 600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Intake:
    """The parts that receive and store telemetry."""

    database: Database
    writer: Writer
    ingest: Ingest
    receiver: Receiver
    periodic_tasks: list[PeriodicTask]
    api_routes: list[Route]
    forwarder: Forwarder | None


def open_intake(
    stack: ExitStack, home: Home, settings: Settings, clock: Callable[[], float]
) -> Intake:
    database = stack.enter_context(_open(home.database, settings.store.s3))
    forwarder = None
    if url := settings.receive.forward_to:
        headers, redact = settings.receive.headers(), settings.receive.forward_redacted
        forwarder = stack.enter_context(Forwarder(url, headers, redact))
    writer = stack.enter_context(Writer(database, settings.store))
    ingest = Ingest(writer, Binder(home.token()), clock, settings, DIALECTS)
    retention = PeriodicTask(
        "archiver",
        _RETENTION_EVERY_S,
        lambda: retain(database, settings.store, clock()),
        stalled_s=_RETENTION_EVERY_S,
    )
    receiver = Receiver(ingest, forwarder)
    routes = [export_route(database), stream_route(database)]
    return Intake(database, writer, ingest, receiver, [retention], routes, forwarder)


def start_listeners(
    stack: ExitStack,
    home: Home,
    settings: Settings,
    intake: Intake,
    listener: socket.socket,
    api_routes: Sequence[BaseRoute],
    failing: Callable[[], list[str]],
    *open_routes: BaseRoute,
    host_routes: Sequence[BaseRoute] = (),
) -> int:
    """Starts the servers, and returns the gRPC port.

    `open_routes` need no token, and `host_routes` check their own.
    """
    failure_log = FailureLog(log)

    async def health(_: Request) -> Response:
        if sources := failing():  # names only, as this route needs no token
            text = f"failing: {', '.join(sources)}; see `fleetward doctor`\n"
            return PlainTextResponse(text, HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok\n")

    async def fail(request: Request, error: Exception) -> Response:
        text = f"the daemon failed to answer: {cause_of(error)}"
        failure_log.record(f"{request.url.path}: {text}", error)
        return PlainTextResponse(f"{text}; see its log", HTTPStatus.INTERNAL_SERVER_ERROR)

    api = ExceptionMiddleware(Router(api_routes), handlers={Exception: fail})
    app = Starlette(
        routes=[
            Route("/healthz", health),
            *open_routes,
            *over_http.routes(intake.receiver),
            *host_routes,
            Mount("/api/v1", api_tokens(api, home.token())),
        ],
        middleware=[Middleware(LocalOnly)],
    )
    receive, address = settings.receive, f"{LOOPBACK}:{settings.grpc_port}"
    grpc_port = stack.enter_context(
        serve_grpc(intake.receiver, address, share_port=receive.is_everywhere)
    )
    if receive.is_remote:
        port = listener.getsockname()[1]
        _listen_remotely(stack, home, receive, intake.receiver, port, grpc_port, host_routes, api)
    stack.enter_context(serve_http(app, listener))
    return grpc_port


def _listen_remotely(
    stack: ExitStack,
    home: Home,
    receive: ReceiveSettings,
    receiver: Receiver,
    port: int,
    grpc_port: int,
    host_routes: Sequence[BaseRoute],
    api: ASGIApp,
) -> None:
    """Starts separate servers for other hosts, on which the home folder's token opens nothing."""
    token, shared = home.otlp_token(), receive.is_everywhere
    tls = (receive.tls_cert, receive.tls_key) if receive.tls_cert and receive.tls_key else None
    stack.enter_context(
        serve_grpc(receiver, receive.address(grpc_port), token=token, tls=tls, share_port=shared)
    )
    otlp = TokenOnly(Starlette(routes=over_http.routes(receiver)), token, home.otlp_token_file.name)
    own = Starlette(routes=[*over_http.routes(receiver, scope_of), Mount("/api/v1", api)])
    scoped = ScopedTokens(own, home.token(), otlp, (OWN_ROUTES, "/v1/traces"))
    app = Starlette(routes=[*host_routes, Mount("", scoped)])
    listener = stack.enter_context(listen(port, "--port", receive.host, shared))
    stack.enter_context(serve_http(app, listener, tls))


def _open(file: Path, s3: S3Settings) -> Database:
    """Opens the store, waiting briefly for any read-only command that still has it open."""
    deadline = time.monotonic() + _READER_GRACE_S
    while True:
        try:
            return Database(file, s3=s3)
        except StoreBusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
