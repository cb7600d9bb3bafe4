"""The routes through which the SDK's `Handlers` fetch commands and report their results."""

from dataclasses import asdict
from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from fleetward.api.auth import check_scope, scope_of
from fleetward.api.routes.control import read_body, route
from fleetward_core.client import Row
from fleetward_core.commands import CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_core.tokens import OutOfScopeError
from fleetward_supervisor.actuators.handlers import CommandTransport
from fleetward_supervisor.actuators.sdk_transport import Registration, SdkTransport
from fleetward_supervisor.actuators.webhook import WebhookTransport


class _ListenerRequest(BaseModel):
    listener: str = Field(max_length=64)


class _PollRequest(_ListenerRequest):
    instances: tuple[str, ...]
    kinds: frozenset[str]
    has: frozenset[str]
    wait_s: float = Field(ge=0, le=60)


class _AnswerRequest(_ListenerRequest):
    id: str
    ok: bool
    result: str | None


class HandlerRoutes:
    """Owns the command transports, and serves the polls of the SDK's transport."""

    def __init__(self, home: Home, settings: Settings) -> None:
        limits = settings.handlers
        self._sdk = SdkTransport(home.path / "handlers.json", limits.timeout_s)
        self._webhooks = [WebhookTransport(limits, home.webhook_key())] if limits.webhook else []
        self.transports: list[CommandTransport] = [self._sdk, *self._webhooks]
        self.api_routes = [
            Route("/own/commands", self._poll, methods=["POST"]),
            route("POST", "/own/commands/answer", self._answer),
            route("POST", "/own/commands/withdraw", self._withdraw),
        ]

    def close(self) -> None:
        """Call this before stopping the server, which would wait for every poll to end."""
        self._sdk.close()
        for webhook in self._webhooks:
            webhook.close()

    async def _poll(self, request: Request) -> Response:
        try:
            poll = read_body(_PollRequest, await request.body())
            registration = _registration(request, poll)
            with self._sdk.listening(registration):
                # The body has been read, so `receive` returns only when the client disconnects.
                commands = await self._sdk.mailbox.poll(
                    registration.listener, poll.wait_s, request.receive, has=poll.has
                )
        except OutOfScopeError as error:
            return PlainTextResponse(str(error), HTTPStatus.FORBIDDEN)
        except FleetwardError as error:
            return PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)
        if self._sdk.mailbox.is_closed:
            return PlainTextResponse("the daemon is stopping", HTTPStatus.SERVICE_UNAVAILABLE)
        return JSONResponse([asdict(command) for command in commands])

    def _answer(self, request: Request, body: bytes) -> Row:
        answer = read_body(_AnswerRequest, body)
        listener = _listener_key(request, answer)
        return {"taken": self._sdk.answer(listener, answer.id, answer.ok, answer.result)}

    def _withdraw(self, request: Request, body: bytes) -> Row:
        self._sdk.withdraw(_listener_key(request, read_body(_ListenerRequest, body)))
        return {}


def _registration(request: Request, poll: _PollRequest) -> Registration:
    own = scope_of(request)
    for instance in poll.instances:
        if not (own and own.name == instance):  # a pattern need not match itself
            check_scope(request, instance)
    return Registration(
        listener=_listener_key(request, poll),
        names=poll.instances,
        patterns=poll.instances,
        within=own,
        kinds=frozenset(kind for kind in CommandKind if kind in poll.kinds),
    )


def _listener_key(request: Request, body: _ListenerRequest) -> str:
    """Includes the token's scope, so that one worker cannot act as another's listener."""
    own = scope_of(request)
    return f"{body.listener}\n{own.name if own else ''}" + "\n" * bool(own and own.is_pattern)
