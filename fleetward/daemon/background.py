"""Runs the daemon's background threads: periodic tasks and the HTTP server."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from fleetward_core.errors import FleetwardError
from fleetward_core.problems import FailureLog, Problem, cause_of

_STALLED_S = 55  # a round of work that takes longer is reported as stuck
_RETRY_S = 10  # the longest wait after a failed round
_DRAIN_S = 10  # how long a shutdown waits for work in progress

log = logging.getLogger(__name__)


class PeriodicTask:
    """Calls a function at an interval in a thread. Failures are logged, reported and retried."""

    def __init__(
        self, name: str, interval_s: float, work: Callable[[], None], stalled_s: float = _STALLED_S
    ) -> None:
        self.name = name
        self._stalled_s = stalled_s
        self._interval_s = interval_s
        self._work = work
        self._failure: str | None = None
        self._failure_log = FailureLog(log)
        self._busy_since: float | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(_DRAIN_S)

    def problems(self) -> list[str | Problem]:
        found: list[str | Problem] = [failure] if (failure := self._failure) else []
        if (since := self._busy_since) and (busy_s := time.monotonic() - since) > self._stalled_s:
            found.append(Problem(f"the {self.name} is stuck in one round", busy_s))
        return found

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._busy_since = began_at = time.monotonic()
            self._attempt()
            self._busy_since = None
            pause = max(began_at + self._interval_s - time.monotonic(), self._interval_s / 10)
            self._stopping.wait(min(pause, _RETRY_S) if self._failure else pause)

    def _attempt(self) -> None:
        was_failing = self._failure is not None
        try:
            self._work()
        except BaseException as error:  # a panic in polars is not an Exception
            self._failure = f"the {self.name} failed: {cause_of(error)}"
            message = f"{self._failure}; it will keep trying"
            if not (self._failure_log.record(message, error) or was_failing):
                log.error("%s", message)
        else:
            self._failure = None
            if was_failing:
                log.info("the %s works again", self.name)


class _Server(uvicorn.Server):
    """Waits until it is stopped. uvicorn's own loop wakes ten times a second to check."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping: Future[None] = Future()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.stopping)


@contextmanager
def serve_http(
    app: ASGIApp, listener: socket.socket, tls: tuple[Path, Path] | None = None
) -> Iterator[None]:
    """Serves the app in a thread. On exit, it finishes the requests in progress."""
    certificate, key = tls or (None, None)
    server = _Server(
        uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            ssl_certfile=certificate,
            ssl_keyfile=key,
            proxy_headers=False,
            log_config=None,
            log_level="error",
            timeout_graceful_shutdown=_DRAIN_S,
            # Longer than clients keep idle connections, so that we never close one about to be
            # used.
            timeout_keep_alive=120,
        )
    )
    thread = threading.Thread(target=server.run, args=([listener],), name="http")
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise FleetwardError("the HTTP server did not start")
        yield
    finally:
        server.stopping.set_result(None)
        thread.join()
