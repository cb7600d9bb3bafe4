"""Exports the SDK's spans to the daemon in batches, from one background thread per process."""

import atexit
import logging
import multiprocessing.util
import os
import threading
import time
from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from fleetward_core.home import Home
from fleetward_core.http_client import PROTOBUF_CONTENT
from fleetward_core.problems import FailureLog
from fleetward_core.retry import Backoff, RetryableError
from fleetward_core.sender import QueuedSender
from fleetward_sdk.connection import (
    AccessError,
    Connection,
    DaemonUnavailableError,
    Headers,
    post,
    warn_of_access,
)
from fleetward_sdk.identity import Identity, remote_url
from fleetward_sdk.pending_spans import PendingSpan, encode

MOST_WAITING = 10_000

_BATCH_SIZE = 500
_BATCH_BYTES = 4 * 2**20
_MAX_SPAN_BYTES = 15 * 2**20  # the daemon disconnects on more, which would look like an outage
_LINGER_S = 0.2
_BACKOFF = Backoff(1, 1)  # constant, so that a daemon that has just started hears from us soon
_IDLE_S = 3600
_AT_EXIT_S = 2

log = logging.getLogger("fleetward")


class HeartbeatSource(Protocol):
    """An open instance, whose heartbeats the exporter's thread triggers."""

    def beat_if_due(self, now: float) -> float:
        """Returns the monotonic time of the next heartbeat."""

    def end_with_process(self) -> None: ...


class BatchExporter:
    """Queues spans until the daemon has stored them. Only its own thread waits for the daemon."""

    def __init__(self, home: Home) -> None:
        self.heartbeat_sources: set[HeartbeatSource] = set()
        self._home = home
        self._failure_log = FailureLog(log)
        self._was_denied = False  # since the last flush
        self._sender = QueuedSender[PendingSpan](
            "fleetward-sender",
            self._send,
            consequence="telemetry is not reaching the daemon",
            backoff=_BACKOFF,
            capacity=MOST_WAITING,
            batch_size=_BATCH_SIZE,
            linger_s=_LINGER_S,
            # So no heartbeats are queued during an outage, where they would push out real work.
            before_batch=self._queue_heartbeats,
        )
        self._sender.start()

    def put(self, span: PendingSpan) -> None:
        """When the queue is full, the oldest span is dropped."""
        self._sender.put(span)

    def wake(self) -> None:
        """Call this after adding a heartbeat source, so that its heartbeats are scheduled."""
        self._sender.wake()

    def flush(self, timeout_s: float) -> bool:
        """Returns whether the spans put so far are stored. Gives up early if the daemon is down."""
        is_sent = self._sender.flush(timeout_s)
        was_denied, self._was_denied = self._was_denied, False
        return is_sent and not was_denied

    def _queue_heartbeats(self) -> float:
        now = time.monotonic()
        return min(
            (each.beat_if_due(now) - now for each in self.heartbeat_sources.copy()), default=_IDLE_S
        )

    def _send(self, spans: Sequence[PendingSpan]) -> None:
        try:
            url = Connection(self._home).url()
            for group in self._by_owner(spans) if remote_url() else [spans]:
                self._post(url, group)
        except DaemonUnavailableError as error:
            self._failure_log.record_text(f"fleetward: telemetry waits, as {error}", logging.INFO)
            raise RetryableError(str(error)) from error

    def _post(self, url: str, spans: Sequence[PendingSpan]) -> None:
        """A batch that is refused or too large is halved, so one bad span loses no other."""
        try:
            body = encode(spans, self._home)
            if len(body) > (_BATCH_BYTES if len(spans) > 1 else _MAX_SPAN_BYTES):
                raise ValueError("it is too large")
            post(url, "/v1/traces", body, PROTOBUF_CONTENT | self._credentials(spans[0]))
        except DaemonUnavailableError:
            raise
        except AccessError as error:
            warn_of_access(error)
            self._was_denied = True
            self._sender.count_dropped("refused", len(spans))
        except Exception as error:
            if len(spans) == 1:
                self._failure_log.record_text(f"fleetward: a span was dropped: {error}")
                self._sender.count_dropped("refused")
                return
            self._post(url, spans[: len(spans) // 2])
            self._post(url, spans[len(spans) // 2 :])

    def _credentials(self, span: PendingSpan) -> Headers:
        """Loopback needs none, since each resource proves its own name."""
        return Connection(self._home, span.owner).credentials() if remote_url() else {}

    def _by_owner(self, spans: Sequence[PendingSpan]) -> list[list[PendingSpan]]:
        """Another host takes a request only for instances that its token opens."""
        groups: dict[Identity, list[PendingSpan]] = {}
        for span in spans:
            if span.owner:
                groups.setdefault(span.owner, []).append(span)
            else:
                self._failure_log.record_text(
                    "fleetward: spans outside any Instance are not sent to another host; "
                    "give one, as in SpanProcessor(instance)"
                )
        return list(groups.values())


_exporters: dict[Home, BatchExporter] = {}
_exporters_lock = threading.Lock()


def exporter_for(home: Home) -> BatchExporter:
    """This process's exporter for `home`. A fork gets a new one, since threads do not survive."""
    if exporter := _exporters.get(home):
        return exporter
    with _exporters_lock:
        if not _exporters and multiprocessing.parent_process():  # such a child skips atexit
            multiprocessing.util.Finalize(None, _flush_at_exit, exitpriority=0)
        if home not in _exporters:
            _exporters[home] = BatchExporter(home)
        return _exporters[home]


def _flush_at_exit() -> None:
    for exporter in list(_exporters.values()):
        for each in exporter.heartbeat_sources.copy():
            each.end_with_process()
        exporter.flush(_AT_EXIT_S)


def _reset_after_fork() -> None:
    global _exporters_lock
    _exporters_lock = threading.Lock()
    _exporters.clear()


# The sender's thread would import these on first use. A child forked during that import would
# inherit its lock, and the child's own sender would wait for ever.
for _module in ("filelock", "encodings.idna", "encodings.utf_8_sig"):
    import_module(_module)

atexit.register(_flush_at_exit)
os.register_at_fork(after_in_child=_reset_after_fork)
