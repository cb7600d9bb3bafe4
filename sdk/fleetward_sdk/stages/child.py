"""Runs one attempt in a child process, which can be stopped whatever it is doing.

The child is a fresh interpreter. A fork would inherit locks that other threads hold, and
multiprocessing's spawn would run the caller's script a second time.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import psutil
from opentelemetry import propagate

from fleetward_sdk.stages.attempt_result import AttemptResult, StageState
from fleetward_sdk.stages.child_main import Runs
from fleetward_sdk.stages.errors import StageError, StageKilledError
from fleetward_sdk.stages.in_process import aside
from fleetward_sdk.stages.pickling import pack_work, unpack_outcome

_START_UP_S = 60
_EXIT_S = 5  # for its exit handlers, once it has answered
_POLL_S = 0.05
_BOOT = (
    "import sys; from multiprocessing.connection import Connection; "
    "line = Connection(int(sys.argv[1])); sys.path[:], sys.argv[:] = line.recv(); "
    "from fleetward_sdk.stages.child_main import serve; serve(line)"
)


class ChildTracebackError(Exception):
    """The cause of an exception from a child process: where it was raised there."""


class ChildAttempt:
    def __init__(
        self, name: str, work: Callable[[], Any], limit_s: float | None, runs: Runs
    ) -> None:
        self._runs = runs
        self._name = name
        self._work = work
        self._limit_s = limit_s
        self._unwanted = threading.Event()

    def run(self) -> AttemptResult:
        try:
            propagate.inject(trace := dict[str, str]())
            parcel, classes = pack_work((self._work, trace, self._runs))
        except Exception as error:
            return self._fault("or its arguments cannot be sent to a child process", error)
        line, theirs = Pipe()
        with line:
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            try:
                answer = self._converse(process, line, parcel)
            except BaseException:
                _kill(process)
                raise
        return answer if isinstance(answer, AttemptResult) else self._open(answer, classes)

    async def run_async(self) -> AttemptResult:
        running = aside(self.run)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self._unwanted.set()
            await asyncio.wait([running])
            raise

    def _converse(
        self, process: "subprocess.Popen[bytes]", line: Connection, parcel: bytes
    ) -> bytes | AttemptResult:
        limit_s: float | None = max(self._limit_s or 0, _START_UP_S)
        try:
            line.send((sys.path, sys.argv))
            line.send_bytes(parcel)
            # An empty message says that its imports are done, and the stage's own time begins.
            if (answer := self._receive(process, line, limit_s)) == b"":
                answer = self._receive(process, line, limit_s := self._limit_s)
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_S)
            _kill(process)
            error = StageKilledError(
                f"the process of stage {self._name} {_end(process.returncode)}"
            )
            return AttemptResult(StageState.KILLED, error=error)
        if answer is None:
            _kill(process)
            return AttemptResult.timed_out(self._name, limit_s or 0, "Its processes were killed.")
        try:
            process.wait(_EXIT_S)
        except subprocess.TimeoutExpired:
            _kill(process)
        return answer

    def _receive(
        self, process: "subprocess.Popen[bytes]", line: Connection, limit_s: float | None
    ) -> bytes | None:
        deadline = time.monotonic() + (limit_s or float("inf"))
        while not line.poll(_POLL_S):
            # A process that it forked can hold the line open after its death.
            if process.poll() is not None and not line.poll():
                raise EOFError
            if time.monotonic() > deadline or self._unwanted.is_set():
                return None
        return line.recv_bytes()

    def _open(self, answer: bytes, classes: list[type]) -> AttemptResult:
        try:
            value, raised, trace = unpack_outcome(answer, classes)
        except Exception as error:
            return self._fault("ended, but its outcome cannot be read outside its process", error)
        if raised is None:
            return AttemptResult(StageState.COMPLETED, value)
        raised.__cause__ = ChildTracebackError(f"\n{trace}")
        return AttemptResult.raised(raised)

    def _fault(self, what: str, cause: Exception) -> AttemptResult:
        error = StageError(f"stage {self._name} {what}: {cause}")
        error.__cause__ = cause
        return AttemptResult.raised(error)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Its group holds the orphans, and its tree those that left the group."""
    tree = []
    if process.returncode is None:
        with suppress(psutil.Error):
            tree = psutil.Process(process.pid).children(recursive=True)
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for descendant in tree:
        with suppress(psutil.Error):
            descendant.kill()
    process.wait()


def _end(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status} before it gave a result"
