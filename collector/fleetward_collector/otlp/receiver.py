"""Decodes, stores and forwards an OTLP request, whether it came over HTTP or gRPC."""

import logging
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from google.protobuf.message import Message

from fleetward_collector.counters import Counters
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.complexity import check_json, check_protobuf
from fleetward_collector.otlp.forward import Forwarder
from fleetward_collector.otlp.from_json import decode_json, parse
from fleetward_collector.otlp.from_protobuf import REQUESTS, acknowledgement, decode_protobuf
from fleetward_collector.otlp.memory_limiter import MemoryLimiter, Reservation
from fleetward_collector.otlp.request import Body, DecodedRequest, TooLargeError, UndecodableError
from fleetward_core.problems import FailureLog, describe_bug
from fleetward_core.tokens import TokenScope

MAX_WEIGHT = 48 * 2**20
_DECODERS = 2  # more would be no faster, and each takes many times its body in memory
_WARN_EVERY_S = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Receipt:
    """A request that was decoded and queued for the store."""

    committed: Future[None]
    response: Message  # to be sent once it is committed


class Receiver:
    """Handles the bodies of both transports, and counts what is refused or dropped."""

    def __init__(self, ingest: Ingest, forwarder: Forwarder | None = None) -> None:
        self.memory_limiter = MemoryLimiter()
        self.dropped = Counters("invalid")  # records
        self.refused_requests = Counters("invalid", "unavailable", "error")
        self._ingest = ingest
        self._forwarder = forwarder
        self._decoding = threading.Semaphore(_DECODERS)
        self._warned_at = -float("inf")
        self._failure_log = FailureLog(log)

    def receive(
        self, body: Body, reservation: Reservation, scope: TokenScope | None = None
    ) -> Receipt:
        with self._decoding:
            reservation.grow(0)  # requests decoded meanwhile may have used up the memory
            try:
                request = _decode(body)
            except (UndecodableError, TooLargeError):
                self.refused_requests.add(invalid=1)
                raise
            self.dropped.add(invalid=request.rejected)
            reservation.force_grow(request.weight)

            def warn(warning: str) -> None:
                request.warning = warning

            committed = self._ingest.submit(
                request.batch, warn=warn, scope=scope, size=len(body.content)
            )
        if request.weight:
            committed.add_done_callback(partial(self._forward, body))
        return Receipt(committed, acknowledgement(body.signal, request))

    def refuse_for_now(self, error: Exception) -> str:
        """Counts a transient failure, logs it now and then, and returns the sender's reason."""
        self.refused_requests.add(unavailable=1)
        reason = str(error).partition("\n")[0]
        if time.monotonic() - self._warned_at > _WARN_EVERY_S:
            self._warned_at = time.monotonic()
            log.warning("cannot store telemetry now, so senders will try again: %s", reason)
        return reason

    def refuse_for_bug(self, transport: str, error: Exception) -> str:
        """Counts and logs an unexpected exception, and returns the reason to give the sender."""
        self.refused_requests.add(error=1)
        self._failure_log.record_bug(f"an {transport} request was not stored", error)
        return describe_bug(error)

    def _forward(self, body: Body, committed: Future[None]) -> None:
        # The sender retries a request that was not stored, so it would be forwarded twice.
        if self._forwarder and committed.exception() is None:
            self._forwarder.put(body)


def _decode(body: Body) -> DecodedRequest:
    if body.is_json:
        check_json(body.content)
        return decode_json(parse(body.content or b"{}"), MAX_WEIGHT)
    check_protobuf(body.content, REQUESTS[body.signal])
    return decode_protobuf(body.signal, body.content, MAX_WEIGHT)
