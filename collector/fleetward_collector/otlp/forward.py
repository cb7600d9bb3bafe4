"""Forwards stored OTLP requests to another OTLP/HTTP endpoint, from a background thread."""

import logging
from http import HTTPStatus
from typing import Self

from fleetward_collector.otlp.outgoing import for_forwarding
from fleetward_collector.otlp.request import Body
from fleetward_core.http_client import PROTOBUF_CONTENT, HttpClient, NoResponseError
from fleetward_core.problems import FailureLog
from fleetward_core.retry import Backoff, RetryableError
from fleetward_core.sender import QUEUE_FULL, QueuedSender

MAX_WAITING_BYTES = 32 * 2**20

# https://opentelemetry.io/docs/specs/otlp/#retryable-response-codes
_RETRYABLE = (429, 502, 503, 504)
_UNSUPPORTED = (404, 405, 415, 501)  # from a tool that takes only some signals
_UNREADABLE, _REFUSED = "unreadable", "refused"  # reasons for dropping a request
_TIMEOUT_S = 10
_DRAIN_S = 5
_BACKOFF = Backoff(0.25, 30)
_OVERHEAD_BYTES = 1024  # the memory of a queued request, beside its content
_MAX_RESPONSE_BYTES = 65_536

log = logging.getLogger(__name__)


class Forwarder:
    """Sends a copy of the agents' telemetry to the user's other tool, without delaying intake."""

    def __init__(self, url: str, headers: dict[str, str], redact: bool = False) -> None:
        self._url = url
        self._redact = redact
        self._headers = headers | PROTOBUF_CONTENT
        self._http = HttpClient(
            url, _TIMEOUT_S, max_response_bytes=_MAX_RESPONSE_BYTES, keep_alive=True
        )
        self._failure_log = FailureLog(log)
        self._statuses: dict[str, int] = {}  # the last response to each signal
        self._sender = QueuedSender[Body](
            "forwarder",
            self._send,
            consequence="telemetry is not being forwarded",
            backoff=_BACKOFF,
            capacity=MAX_WAITING_BYTES,
            size_of=lambda body: _OVERHEAD_BYTES + len(body.content),
        )

    def __enter__(self) -> Self:
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._sender.stop()
        if not self._sender.join(_DRAIN_S):
            log.warning("stopping with telemetry not yet forwarded to %s", self._url)
        self._http.close()

    def put(self, body: Body) -> None:
        if self._sender.put(body):
            self._warn("it is too far behind, so the oldest requests are dropped")

    def queue_depth(self) -> int:
        return self._sender.queue_depth()

    def dropped(self) -> dict[str, int]:
        """How many requests were never forwarded, by reason."""
        return dict.fromkeys((QUEUE_FULL, _UNREADABLE, _REFUSED), 0) | self._sender.dropped()

    def problems(self) -> list[str]:
        statuses = self._statuses
        refused = {s: code for s, code in statuses.items() if code >= HTTPStatus.MULTIPLE_CHOICES}
        return self._sender.problems() or [
            f"{signal} are not being forwarded: the endpoint answers {status}"
            for signal, status in refused.items()
            if status not in _UNSUPPORTED or refused == statuses
        ]

    def _send(self, batch: list[Body]) -> None:
        [body] = batch
        try:
            content = for_forwarding(body, self._redact)
        except Exception as error:  # protobuf's parser is stricter than ours
            self._warn(f"a request was left out: {type(error).__name__}")
            self._sender.count_dropped(_UNREADABLE)
            return
        try:
            response = self._http.request("POST", f"/v1/{body.signal}", content, self._headers)
        except NoResponseError as error:
            self._warn(f"{error}; it will be tried again")
            raise RetryableError(str(error)) from error
        status = response.status
        self._statuses = self._statuses | {body.signal: status}
        if status in _RETRYABLE:
            self._warn(f"it answers {status} to {body.signal}, which are tried again")
            raise RetryableError(f"the endpoint answers {status}", response.retry_after_s)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            self._warn(f"it answers {status} to {body.signal}, which are dropped")
            self._sender.count_dropped(_REFUSED)

    def _warn(self, failure: str) -> None:
        """Logged once, since a tool that takes only traces refuses every log request."""
        self._failure_log.record_text(f"forwarding to {self._url}: {failure}")
