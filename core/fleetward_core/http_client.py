"""The HTTP client for every request that fleetward makes.

It follows no redirect, and uses a proxy only on request and never for loopback, so a token goes
only to the URL that it was meant for. Importing it is slow: code that `--help` loads does so late.
"""

import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPSConnection
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

JSON_CONTENT = {"Content-Type": "application/json"}
PROTOBUF_CONTENT = {"Content-Type": "application/x-protobuf"}

_WAIT_SLICE_S = 1


class NoResponseError(OSError):
    """A request got no HTTP response. The message has no part of the URL, which may be secret."""

    @property
    def is_timeout(self) -> bool:
        return isinstance(self.__cause__, TimeoutError)


@dataclass(frozen=True)
class HttpResponse:
    status: int
    reason: str
    headers: HTTPMessage
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @property
    def retry_after_s(self) -> int:
        """0 unless the server gave a number of seconds."""
        seconds = self.headers.get("Retry-After", "")[:6]
        return int(seconds) if seconds.isdecimal() else 0


class HttpClient:
    """Sends requests to one base URL. A login in the URL is sent as basic authentication.

    Content past `max_response_bytes` is cut off. Threads may share a client without `keep_alive`.
    """

    def __init__(
        self,
        url: str,
        timeout_s: float,
        *,
        max_response_bytes: int | None = None,
        keep_alive: bool = False,
        use_proxy: bool = False,
        ca_file: str | None = None,
    ) -> None:
        self._url = urlsplit(url)
        self._timeout_s = timeout_s
        self._max_response_bytes = max_response_bytes
        self._keep_alive = keep_alive
        self._idle: HTTPConnection | None = None
        self._proxy = _proxy_for(self._url) if use_proxy else None
        schemes = (self._url.scheme, self._proxy and self._proxy.scheme)
        # Made once, since loading the CA certificates takes longer than a request.
        self._tls = ssl.create_default_context(cafile=ca_file) if "https" in schemes else None

    def request(
        self,
        method: str,
        path: str = "",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        timeout_s: float | None = None,
        while_waiting: Callable[[], None] | None = None,
    ) -> HttpResponse:
        """Returns a response of any status, or raises `NoResponseError`.

        `while_waiting` is called each second until the response starts, and may raise to abort.
        """
        target, timeout_s = self._target(path), timeout_s or self._timeout_s
        sent_headers = {**self._login_headers(), **(headers or {})}
        while True:
            idle, self._idle = self._idle, None
            connection = None
            try:
                connection = idle or self._connect(timeout_s)
                connection.request(method, target, body, sent_headers)
                if while_waiting:
                    _wait_for_response(connection.sock, timeout_s, while_waiting)
                return self._read(connection)
            except (OSError, HTTPException, UnicodeError) as error:
                if idle is None:  # the server may have closed an idle connection, so try a new one
                    raise NoResponseError(_describe(error)) from error
            finally:
                if connection and connection is not self._idle:
                    connection.close()

    def close(self) -> None:
        """Closes the connection that `keep_alive` left open."""
        if idle := self._idle:
            idle.close()

    def _target(self, path: str) -> str:
        url = self._url
        if path:
            target = url.path.rstrip("/") + path
        else:
            target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        return f"http://{_address(url)}{target}" if self._proxy and url.scheme == "http" else target

    def _login_headers(self) -> dict[str, str]:
        headers = _basic_login("Authorization", self._url)
        if self._proxy and self._url.scheme == "http":  # for https, `_connect` sends it
            headers |= _basic_login("Proxy-Authorization", self._proxy)
        return headers

    def _connect(self, timeout_s: float) -> HTTPConnection:
        url, proxy = self._url, self._proxy
        if self._tls is None:
            return HTTPConnection(_address(proxy or url), timeout=timeout_s)
        connection = HTTPSConnection(_address(proxy or url), timeout=timeout_s, context=self._tls)
        if proxy and url.scheme == "https":
            connection.set_tunnel(_address(url), headers=_basic_login("Proxy-Authorization", proxy))
        return connection

    def _read(self, connection: HTTPConnection) -> HttpResponse:
        with connection.getresponse() as response:
            content = response.read(self._max_response_bytes)
        if self._keep_alive and connection.sock and len(content) != self._max_response_bytes:
            self._idle = connection
        return HttpResponse(response.status, response.reason, response.headers, content)


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".lower().rstrip(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _proxy_for(url: SplitResult) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass  # slow, and few callers use a proxy

    proxy = getproxies().get(url.scheme)
    if not proxy or is_loopback(url.hostname or "") or proxy_bypass(_address(url)):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _address(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _basic_login(header: str, url: SplitResult) -> dict[str, str]:
    login = url.netloc.rpartition("@")[0]
    return {header: f"Basic {b64encode(unquote_to_bytes(login)).decode()}"} if login else {}


def _wait_for_response(
    connection: socket.socket, timeout_s: float, while_waiting: Callable[[], None]
) -> None:
    deadline = time.monotonic() + timeout_s
    connection.settimeout(min(_WAIT_SLICE_S, timeout_s))
    while True:
        try:
            connection.recv(1, socket.MSG_PEEK)  # plain HTTP only: a TLS socket cannot peek
            break
        except TimeoutError:
            while_waiting()
            if time.monotonic() >= deadline:
                raise
    connection.settimeout(timeout_s)


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted: {error.verify_message.removesuffix('.')}; "
            "for a private one, set SSL_CERT_FILE and start again"
        )
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return type(error).__name__  # its message may quote the URL or the server's text
