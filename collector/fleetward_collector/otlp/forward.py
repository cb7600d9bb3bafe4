"""Passes what was stored on to another OTLP/HTTP endpoint, in a thread that nobody waits for."""

import logging
import threading
from collections import deque
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Self
from urllib.parse import urlsplit

from fleetward_collector.counters import Counters
from fleetward_collector.otlp.outgoing import for_forwarding
from fleetward_collector.otlp.request import Body

MAX_WAITING_BYTES = 32 * 2**20

# https://opentelemetry.io/docs/specs/otlp/#retryable-response-codes
_RETRYABLE = (429, 502, 503, 504)
_UNSUPPORTED = (404, 405, 415, 501)  # from a tool that takes only some signals
_TIMEOUT_S = 10
_DRAIN_S = 5
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30
_LEAST_BYTES = 1024  # what a waiting request costs, however small it is
_REPLY_BYTES = 65_536

log = logging.getLogger(__name__)


class Forwarder:
    def __init__(self, url: str, headers: dict[str, str], redact: bool = False) -> None:
        self._redact = redact
        self._url, parts = url, urlsplit(url)
        connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._connection = connect(parts.netloc, timeout=_TIMEOUT_S)
        self._path = parts.path.rstrip("/")
        self._headers = headers | {"Content-Type": "application/x-protobuf"}
        self._waiting: deque[Body] = deque()
        self._waiting_bytes = 0
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._told: set[str] = set()
        self._failure: str | None = None
        self._statuses: dict[str, int] = {}  # the last answer to each signal
        self.dropped = Counters("queue_full", "unreadable", "refused")  # requests
        self._thread = threading.Thread(target=self._run, name="forwarder", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._thread.join(_DRAIN_S)
        if self._waiting or self._thread.is_alive():
            log.warning("stopping with telemetry not yet forwarded to %s", self._url)

    def queue_depth(self) -> int:
        return len(self._waiting)

    def problems(self) -> list[str]:
        if failure := self._failure:
            return [f"telemetry is not being forwarded: {failure}"]
        statuses = self._statuses
        refused = {s: code for s, code in statuses.items() if code >= HTTPStatus.MULTIPLE_CHOICES}
        return [
            f"{signal} are not being forwarded: the endpoint answers {status}"
            for signal, status in refused.items()
            if status not in _UNSUPPORTED or refused == statuses
        ]

    def offer(self, body: Body) -> None:
        """Never waits. When the endpoint is too far behind, the oldest requests are dropped."""
        with self._changed:
            self._waiting.append(body)
            self._waiting_bytes += _LEAST_BYTES + len(body.content)
            while self._waiting_bytes > MAX_WAITING_BYTES:
                self._pop()
                self.dropped.add(queue_full=1)
                self._tell("it is too far behind, so the oldest requests are dropped")
            self._changed.notify()

    def _pop(self) -> Body:
        body = self._waiting.popleft()
        self._waiting_bytes -= _LEAST_BYTES + len(body.content)
        return body

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing.is_set())
                if not self._waiting:
                    break
                body = self._pop()
            try:
                content = for_forwarding(body, self._redact)
            except Exception as error:  # protobuf's parser is stricter than ours
                self._tell(f"a request was left out: {type(error).__name__}")
                self.dropped.add(unreadable=1)
                continue
            if not self._deliver(body.signal, content):
                with self._changed:
                    self._waiting.appendleft(body)
                break
        self._connection.close()

    def _deliver(self, signal: str, content: bytes) -> bool:
        """Try until the endpoint has answered for good. False if we stop before that."""
        pause = _FIRST_PAUSE_S
        while True:
            last_try = self._closing.is_set()
            reused = self._connection.sock is not None
            try:
                status, asked_s = self._post(signal, content)
            except (OSError, HTTPException, UnicodeError) as error:
                self._connection.close()
                if reused:  # the endpoint may only have closed an idle connection
                    continue
                self._failure = str(getattr(error, "strerror", None) or error)
                self._tell(f"{self._failure}; it will be tried again")
                asked_s = 0
            else:
                self._failure, self._statuses = None, self._statuses | {signal: status}
                if status >= HTTPStatus.MULTIPLE_CHOICES:
                    self.dropped.add(refused=status not in _RETRYABLE)
                    fate = "tried again" if status in _RETRYABLE else "dropped"
                    self._tell(f"it answers {status} to {signal}, which are {fate}")
                if status not in _RETRYABLE:
                    return True
            if last_try:
                return False
            self._closing.wait(min(max(pause, asked_s), _LONGEST_PAUSE_S))
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _post(self, signal: str, content: bytes) -> tuple[int, int]:
        """The status, and the seconds that the endpoint asks us to wait."""
        self._connection.request("POST", f"{self._path}/v1/{signal}", content, self._headers)
        response = self._connection.getresponse()
        if len(response.read(_REPLY_BYTES)) == _REPLY_BYTES:
            self._connection.close()
        response.close()
        wait = response.getheader("Retry-After", "")[:6]
        return response.status, int(wait) if wait.isdecimal() else 0

    def _tell(self, trouble: str) -> None:
        """Once for each: a tool that takes only traces refuses every log for ever."""
        if trouble not in self._told and len(self._told) < 100:
            self._told.add(trouble)
            log.warning("forwarding to %s: %s", self._url, trouble)
