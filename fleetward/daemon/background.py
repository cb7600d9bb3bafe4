"""The daemon's threads. Each is named, and its failure is told and shows in `/healthz`."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from fleetward_core.errors import FleetwardError

_STALLED_S = 120
_RETRY_S = 10
_DRAIN_S = 10

log = logging.getLogger(__name__)


class Repeater:
    """Calls a function at an interval. A failure, such as a full disk, is not the end of it."""

    def __init__(self, name: str, interval_s: float, work: Callable[[], None]) -> None:
        self._name = name
        self._interval_s = interval_s
        self._work = work
        self._failure: str | None = None
        self._finished_at = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(_DRAIN_S)

    def problem(self) -> str | None:
        if time.monotonic() - self._finished_at > self._interval_s + _STALLED_S:
            return f"the {self._name} has not come round for over {_STALLED_S} s"
        return self._failure

    def _run(self) -> None:
        while not self._stopping.is_set():
            due = time.monotonic() + self._interval_s
            self._attempt()
            self._finished_at = time.monotonic()
            pause = max(due - self._finished_at, self._interval_s / 10)
            self._stopping.wait(min(pause, _RETRY_S) if self._failure else pause)

    def _attempt(self) -> None:
        try:
            self._work()
        except BaseException as error:  # a panic in polars is not an Exception
            failure = f"the {self._name} failed: {type(error).__name__}: {error}"
            if self._failure is None:
                log.error("%s; it will keep trying", failure)
            self._failure = failure
        else:
            if self._failure:
                log.info("the %s works again", self._name)
            self._failure = None


@contextmanager
def serve_http(
    app: ASGIApp, listener: socket.socket, tls: tuple[Path, Path] | None = None
) -> Iterator[None]:
    """On leaving, the requests that are under way are answered first."""
    certificate, key = tls or (None, None)
    server = uvicorn.Server(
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
            # Longer than a client keeps an idle connection, or it may send into one that we close.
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
        server.should_exit = True
        thread.join()
