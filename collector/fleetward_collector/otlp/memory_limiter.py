"""A bound on the memory of the requests that are under way, however many senders there are."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fleetward_store.writer import OverloadedError

_ROOM_BYTES = 48 * 2**20
# Kept for ordinary requests, so that a few huge ones cannot shut the fleet out.
_RESERVE_BYTES = 16 * 2**20
_ORDINARY_BYTES = 2**20


class MemoryLimiter:
    def __init__(self) -> None:
        self.taken = 0
        self.lock = threading.Lock()

    @contextmanager
    def claim(self) -> Iterator["Reservation"]:
        claim = Reservation(self)
        try:
            yield claim
        finally:
            with self.lock:
                self.taken -= claim.size


class Reservation:
    """One request's share, from its first byte until its answer."""

    def __init__(self, room: MemoryLimiter) -> None:
        self._room = room
        self.size = 0

    def ask(self, size: int) -> None:
        with self._room.lock:
            reserve = _RESERVE_BYTES if self.size + size <= _ORDINARY_BYTES else 0
            if self._room.taken + size > _ROOM_BYTES + reserve:
                raise OverloadedError("too much is being received at once")
            self._room.taken += size
            self.size += size

    def note(self, size: int) -> None:
        """For memory that is in use already. It is those who ask next that are refused."""
        with self._room.lock:
            self._room.taken += size
            self.size += size
