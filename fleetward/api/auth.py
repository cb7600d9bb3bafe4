"""The API's authentication middleware: checks the Host and Origin headers, and bearer tokens."""

import hmac
import re
from http import HTTPStatus
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fleetward_core.errors import FleetwardError
from fleetward_core.tokens import INSTANCE_HEADER, OWN_ROUTES, instance_token

_LOCAL = r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?"
_LOCAL_HOST = re.compile(_LOCAL, re.IGNORECASE)
_LOCAL_ORIGIN = re.compile(f"https?://{_LOCAL}", re.IGNORECASE)


class LocalOnly:
    """Rejects a non-local Host or Origin, since any web page can send requests to loopback."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, app = Headers(scope=scope), self._app
        if not _LOCAL_HOST.fullmatch(headers.get("host", "")):
            app = PlainTextResponse("the Host header is not this machine", HTTPStatus.FORBIDDEN)
        elif not all(map(_LOCAL_ORIGIN.fullmatch, headers.getlist("origin"))):
            app = PlainTextResponse("requests from other sites are refused", HTTPStatus.FORBIDDEN)
        await app(scope, receive, send)


class TokenOnly:
    """Requires one bearer token."""

    def __init__(self, app: ASGIApp, token: str, file_name: str = "token", hint: str = "") -> None:
        self._app = app
        self._expected = f"Bearer {token}".encode()
        self._hint = (
            hint or f"send the file `{file_name}` in fleetward's home folder as a bearer token"
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given, app = Headers(scope=scope).get("authorization", ""), self._app
        if not hmac.compare_digest(given.encode(), self._expected):
            app = PlainTextResponse(
                self._hint,
                HTTPStatus.UNAUTHORIZED,
                {"WWW-Authenticate": "Bearer"},
            )
        await app(scope, receive, send)


class ScopedTokens:
    """Accepts the home folder's token on every route, and an instance's only under `/own/`."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        instance = scope_of(Request(scope))
        if instance is None:
            app: ASGIApp = TokenOnly(self._app, self._token)
        elif scope["path"].startswith(OWN_ROUTES):
            hint = f"that is not the token of {instance!r}; `fleetward token` prints it"
            app = TokenOnly(self._app, instance_token(self._token, instance), hint=hint)
        else:
            app = PlainTextResponse("an instance's token does not open this", HTTPStatus.FORBIDDEN)
        await app(scope, receive, send)


def scope_of(request: Request) -> str | None:
    """Returns the instance that the request's token is limited to, or None if it has no limit."""
    named = request.headers.get(INSTANCE_HEADER)
    return None if named is None else unquote(named)


def check_scope(request: Request, instance: str) -> None:
    """Every route under `/own/` calls this for each instance that a request is about."""
    if (own := scope_of(request)) not in (None, instance):
        raise FleetwardError(f"this token is for {own!r}, and cannot speak for {instance!r}")
