"""Limits the total memory of the OTLP requests in progress, however many senders there are."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fleetward_store.writer import OverloadedError

_LIMIT_BYTES = 48 * 2**20
# Extra memory for small requests only, so that a few huge ones cannot block all telemetry.
_HEADROOM_BYTES = 16 * 2**20
_SMALL_REQUEST_BYTES = 2**20


class MemoryLimiter:
    """Counts the bytes that all requests in progress hold."""

    def __init__(self) -> None:
        self.reserved_bytes = 0
        self.lock = threading.Lock()

    @contextmanager
    def reservation(self) -> Iterator["Reservation"]:
        reservation = Reservation(self)
        try:
            yield reservation
        finally:
            with self.lock:
                self.reserved_bytes -= reservation.size


class Reservation:
    """The memory that one request holds, from its first byte until its response."""

    def __init__(self, limiter: MemoryLimiter) -> None:
        self._limiter = limiter
        self.size = 0

    def grow(self, size: int) -> None:
        """Reserves more memory, or raises `OverloadedError` if that would pass the limit."""
        with self._limiter.lock:
            headroom = _HEADROOM_BYTES if self.size + size <= _SMALL_REQUEST_BYTES else 0
            if self._limiter.reserved_bytes + size > _LIMIT_BYTES + headroom:
                raise OverloadedError("too much is being received at once")
            self._limiter.reserved_bytes += size
            self.size += size

    def force_grow(self, size: int) -> None:
        """Counts memory already in use. Never refuses; later reservations fail instead."""
        with self._limiter.lock:
            self._limiter.reserved_bytes += size
            self.size += size
