"""The routes that the SDK's `Handlers` speak, and the wiring of all that takes commands."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from fleetward.api.auth import check_scope, scope_of
from fleetward.api.long_poll import LongPollSignal
from fleetward.api.routes.control import read_body, route
from fleetward_core.client import Row
from fleetward_core.commands import Command, CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_supervisor.actuators.handlers import CommandTransport
from fleetward_supervisor.actuators.sdk_transport import Registration, SdkTransport
from fleetward_supervisor.actuators.webhook import WebhookTransport


class _Named(BaseModel):
    listener: str = Field(max_length=64)


class _Poll(_Named):
    instances: tuple[str, ...]
    kinds: frozenset[str]
    has: frozenset[str]
    wait_s: float = Field(ge=0, le=60)


class _Answer(_Named):
    id: str
    ok: bool
    result: str | None


class HandlerRoutes:
    def __init__(self, home: Home, settings: Settings) -> None:
        self._bell, limits = LongPollSignal(), settings.handlers
        self._mailboxes = SdkTransport(
            home.path / "handlers.json", limits.timeout_s, self._bell.ring
        )
        self._webhooks = [WebhookTransport(limits, home.webhook_key())] if limits.webhook else []
        self.transports: list[CommandTransport] = [self._mailboxes, *self._webhooks]
        self.api_routes = [
            Route("/own/commands", self._poll, methods=["POST"]),
            route("POST", "/own/commands/answer", self._answer),
            route("POST", "/own/commands/withdraw", self._withdraw),
        ]

    def close(self) -> None:
        """Before the server stops, which would wait for every poll to end."""
        self._mailboxes.close()
        for webhook in self._webhooks:
            webhook.close()

    async def _poll(self, request: Request) -> Response:
        try:
            poll = read_body(_Poll, await request.body())
            offer = _offer(request, poll)
            with self._mailboxes.listening(offer):
                commands = await self._wait(request, offer, poll)
        except FleetwardError as error:
            return PlainTextResponse(str(error), HTTPStatus.BAD_REQUEST)
        if self._mailboxes.is_closed:
            return PlainTextResponse("the daemon is stopping", HTTPStatus.SERVICE_UNAVAILABLE)
        return JSONResponse([asdict(command) for command in commands])

    async def _wait(self, request: Request, offer: Registration, poll: _Poll) -> list[Command]:
        with self._bell.heard() as rung, suppress(TimeoutError):
            # After the body, all that can come is the news that the listener has hung up.
            hang_up = asyncio.ensure_future(request.receive())
            hang_up.add_done_callback(lambda _: rung.set())
            try:
                async with asyncio.timeout(poll.wait_s):
                    while not (hang_up.done() or self._mailboxes.is_closed):
                        rung.clear()
                        if commands := self._mailboxes.fetch(offer, poll.has):
                            return commands
                        await rung.wait()
            finally:
                hang_up.cancel()
        return []

    def _answer(self, request: Request, body: bytes) -> Row:
        said = read_body(_Answer, body)
        return {"taken": self._mailboxes.answer(_key(request, said), said.id, said.ok, said.result)}

    def _withdraw(self, request: Request, body: bytes) -> Row:
        self._mailboxes.withdraw(_key(request, read_body(_Named, body)))
        return {}


def _offer(request: Request, poll: _Poll) -> Registration:
    for instance in poll.instances:
        check_scope(request, instance)
    return Registration(
        listener=_key(request, poll),
        names=poll.instances,
        # A worker's own name is no pattern, whatever it holds.
        patterns=poll.instances if scope_of(request) is None else (),
        kinds=frozenset(kind for kind in CommandKind if kind in poll.kinds),
    )


def _key(request: Request, named: _Named) -> str:
    """So that a worker cannot answer for, or withdraw, the handlers of another."""
    return f"{named.listener}\n{scope_of(request) or ''}"
