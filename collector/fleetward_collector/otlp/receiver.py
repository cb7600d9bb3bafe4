"""What HTTP and gRPC both do with a body: decode it, store it and pass it on."""

import logging
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from google.protobuf.message import Message

from fleetward_collector.counters import Counters
from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.forward import Forwarder
from fleetward_collector.otlp.from_json import decode_json, parse
from fleetward_collector.otlp.from_protobuf import acknowledgement, decode_protobuf
from fleetward_collector.otlp.memory_limiter import MemoryLimiter, Reservation
from fleetward_collector.otlp.request import Body, DecodedRequest, TooLargeError, UndecodableError

MAX_WEIGHT = 48 * 2**20
_DECODERS = 2  # more would be no faster, and each takes many times its body in memory
_TELL_EVERY_S = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Receipt:
    committed: Future[None]
    answer: Message  # to be sent once it is committed


class Receiver:
    def __init__(self, ingest: Ingest, forwarder: Forwarder | None = None) -> None:
        self.room = MemoryLimiter()
        self.dropped = Counters("invalid")  # records
        self.refused_requests = Counters("invalid", "unavailable", "error")
        self._ingest = ingest
        self._forwarder = forwarder
        self._decoding = threading.Semaphore(_DECODERS)
        self._told_at = -float("inf")

    def take(self, body: Body, claim: Reservation) -> Receipt:
        with self._decoding:
            claim.ask(0)  # those that were decoded while this one waited may have used the room
            try:
                request = _decode(body)
            except (UndecodableError, TooLargeError):
                self.refused_requests.add(invalid=1)
                raise
            self.dropped.add(invalid=request.rejected)
            claim.note(request.weight)

            def warn(warning: str) -> None:
                request.warning = warning

            committed = self._ingest.submit(request.batch, warn=warn)
        if request.weight:
            committed.add_done_callback(partial(self._forward, body))
        return Receipt(committed, acknowledgement(body.signal, request))

    def excuse(self, error: Exception) -> str:
        """Why a sender has to try again. It goes into the log too, but not for every request."""
        self.refused_requests.add(unavailable=1)
        reason = str(error).partition("\n")[0]
        if time.monotonic() - self._told_at > _TELL_EVERY_S:
            self._told_at = time.monotonic()
            log.warning("cannot store telemetry now, so senders will try again: %s", reason)
        return reason

    def _forward(self, body: Body, committed: Future[None]) -> None:
        # A request that is refused comes again, and would be forwarded twice.
        if self._forwarder and committed.exception() is None:
            self._forwarder.offer(body)


def _decode(body: Body) -> DecodedRequest:
    if body.is_json:
        return decode_json(parse(body.content or b"{}"), MAX_WEIGHT)
    return decode_protobuf(body.signal, body.content, MAX_WEIGHT)
