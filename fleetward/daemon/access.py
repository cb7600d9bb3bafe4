"""Keeps web pages, other users and other machines away from the daemon."""

import hmac
import re
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_LOCAL = r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?"
_LOCAL_HOST = re.compile(_LOCAL, re.IGNORECASE)
_LOCAL_ORIGIN = re.compile(f"https?://{_LOCAL}", re.IGNORECASE)


class LocalOnly:
    """A page in a browser can reach loopback, but cannot hide its Origin or its site's name."""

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
    def __init__(self, app: ASGIApp, token: str, file_name: str = "token") -> None:
        self._app = app
        self._expected = f"Bearer {token}".encode()
        self._hint = f"send the file `{file_name}` in fleetward's home folder as a bearer token"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given, app = Headers(scope=scope).get("authorization", ""), self._app
        if not hmac.compare_digest(given.encode(), self._expected):
            app = PlainTextResponse(
                self._hint,
                HTTPStatus.UNAUTHORIZED,
                {"WWW-Authenticate": "Bearer"},
            )
        await app(scope, receive, send)
