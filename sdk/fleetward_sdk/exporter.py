"""Holds spans until the daemon takes them. Only its own thread ever waits for the daemon."""

import atexit
import logging
import multiprocessing.util
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from fleetward_core.home import Home
from fleetward_sdk.connection import AwayError, Connection, post
from fleetward_sdk.pending_spans import PendingSpan, encode

MOST_WAITING = 10_000

_BATCH = 500
_BATCH_BYTES = 4 * 2**20
_LARGEST_BYTES = 15 * 2**20  # the daemon hangs up on more, which would look like its absence
_GATHER_S = 0.2
_RETRY_S = 1
_AT_EXIT_S = 2
_PROTOBUF = {"Content-Type": "application/x-protobuf"}

log = logging.getLogger("fleetward")


class HeartbeatSource(Protocol):
    def beat_if_due(self, now: float) -> float:
        """Returns when it is next due."""

    def end_with_process(self) -> None: ...


class BatchExporter:
    def __init__(self, home: Home) -> None:
        self.living: set[HeartbeatSource] = set()
        self._home = home
        self._waiting: deque[PendingSpan | threading.Event] = deque(maxlen=MOST_WAITING)
        self._in_hand: list[PendingSpan] = []  # taken from `_waiting`, and not yet accepted
        self._flushes: list[threading.Event] = []  # those that wait for what is in hand
        self._failures = 0
        self._wanted, self._urgent = threading.Event(), threading.Event()
        self._told: set[str] = set()
        threading.Thread(target=self._run, name="fleetward-sender", daemon=True).start()

    def put(self, parcel: PendingSpan) -> None:
        """When it is full, the oldest is dropped."""
        self._waiting.append(parcel)
        self.wake()

    def wake(self) -> None:
        if not self._wanted.is_set():
            self._wanted.set()

    def flush(self, timeout_s: float) -> bool:
        """Whether all that was put so far is stored. It gives up as soon as the daemon is away."""
        done, failures = threading.Event(), self._failures
        deadline = time.monotonic() + timeout_s
        self._waiting.append(done)
        while time.monotonic() < deadline and self._failures < failures + 2:  # one may be older
            self._urgent.set()
            self._wanted.set()
            if done.wait(0.01):
                return True
        return False

    def _run(self) -> None:
        while True:
            now = time.monotonic()
            due = min((each.beat_if_due(now) for each in self.living.copy()), default=now + 3600)
            if self._wanted.wait(due - now):
                self._rest(_GATHER_S)
            self._wanted.clear()
            while not self._drain():  # no heartbeats meanwhile, or they would crowd out the work
                self._failures += 1
                self._rest(_RETRY_S)

    def _rest(self, seconds: float) -> None:
        self._urgent.wait(seconds)
        self._urgent.clear()

    def _drain(self) -> bool:
        """Sends what is waiting now. Later spans wait for the next round, as heartbeats must go."""
        for _ in range(1 + len(self._waiting) // _BATCH):
            while self._waiting and len(self._in_hand) < _BATCH:
                item = self._waiting.popleft()
                if isinstance(item, PendingSpan):
                    self._in_hand.append(item)
                else:
                    self._flushes = [*self._flushes[-MOST_WAITING:], item]
            try:
                if self._in_hand:
                    self._send(Connection(self._home).port(), self._in_hand)
            except AwayError as error:
                self._tell(logging.INFO, f"telemetry waits, as {error}")
                return False
            self._in_hand = []
            while self._flushes:
                self._flushes.pop().set()
        if self._waiting:
            self._wanted.set()
        return True

    def _send(self, port: int, parcels: Sequence[PendingSpan]) -> None:
        """A batch that cannot go is halved, so that one bad span costs no other."""
        try:
            body = encode(parcels, self._home)
            if len(body) > (_BATCH_BYTES if len(parcels) > 1 else _LARGEST_BYTES):
                raise ValueError("it is too large")
            post(port, "/v1/traces", body, _PROTOBUF)
        except AwayError:
            raise
        except Exception as error:
            if len(parcels) == 1:
                self._tell(logging.WARNING, f"a span was dropped: {error}")
                return
            self._send(port, parcels[: len(parcels) // 2])
            self._send(port, parcels[len(parcels) // 2 :])

    def _tell(self, level: int, trouble: str) -> None:
        if trouble not in self._told and len(self._told) < 20:
            self._told.add(trouble)
            log.log(level, "fleetward: %s", trouble)


_outboxes: dict[Home, BatchExporter] = {}
_opening = threading.Lock()


def outbox_of(home: Home) -> BatchExporter:
    """One for each process, since a thread does not survive a fork."""
    if exporter := _outboxes.get(home):
        return exporter
    with _opening:
        if not _outboxes and multiprocessing.parent_process():  # such a child skips atexit
            multiprocessing.util.Finalize(None, _finish, exitpriority=0)
        if home not in _outboxes:
            _outboxes[home] = BatchExporter(home)
        return _outboxes[home]


def _finish() -> None:
    for exporter in list(_outboxes.values()):
        for each in exporter.living.copy():
            each.end_with_process()
        exporter.flush(_AT_EXIT_S)


def _forget() -> None:
    global _opening
    _opening = threading.Lock()
    _outboxes.clear()


# The sender would import these on first use, and a child that is forked just then inherits the
# import's lock, so that its own sender waits for ever.
for _module in ("filelock", "encodings.idna", "encodings.utf_8_sig"):
    import_module(_module)

atexit.register(_finish)
os.register_at_fork(after_in_child=_forget)
