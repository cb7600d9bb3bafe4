"""The API's authentication middleware: checks the Host and Origin headers, and bearer tokens."""

import hmac
import re
from http import HTTPStatus
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fleetward_core.tokens import INSTANCE_HEADER, OWN_ROUTES, TokenScope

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
    """Accepts a worker's token on the paths that start with `worker_paths`.

    Any other request goes to `otherwise`, which checks a token of its own.
    """

    def __init__(
        self, app: ASGIApp, secret: str, otherwise: ASGIApp, worker_paths: tuple[str, ...]
    ) -> None:
        self._app, self._secret = app, secret
        self._otherwise, self._worker_paths = otherwise, worker_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        claimed = scope_of(Request(scope))
        if claimed is None:
            app = self._otherwise
        elif scope["path"].startswith(self._worker_paths):
            hint = f"that is not the token of {claimed.name!r}; `fleetward token` prints it"
            app = TokenOnly(self._app, claimed.token(self._secret), hint=hint)
        else:
            app = PlainTextResponse("an instance's token does not open this", HTTPStatus.FORBIDDEN)
        await app(scope, receive, send)


def api_tokens(app: ASGIApp, token: str) -> ASGIApp:
    """Accepts the home folder's token on every route, and a worker's only under `/own/`."""
    return ScopedTokens(app, token, TokenOnly(app, token), (OWN_ROUTES,))


def scope_of(request: Request) -> TokenScope | None:
    """Returns the instances that the request's token is limited to, or None if it has no limit."""
    named = request.headers.get(INSTANCE_HEADER)
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    return TokenScope.claimed(token, None if named is None else unquote(named))


def check_scope(request: Request, instance: str) -> None:
    """Every route under `/own/` calls this for each instance that a request is about."""
    if (own := scope_of(request)) and not own.covers(instance):
        raise own.refusal(instance)
