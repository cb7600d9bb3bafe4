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
from fleetward_sdk.stages.in_process import in_new_thread
from fleetward_sdk.stages.pickling import pack_work, unpack_outcome

_START_UP_S = 60
_EXIT_S = 5  # time for its exit handlers, after it sends its result
_POLL_S = 0.05
_BOOT = (
    "import sys; sys.path[:] = filter(None, sys.path); "  # no module of the working folder yet
    "from multiprocessing.connection import Connection; "
    "line = Connection(int(sys.argv[1])); sys.path[:], sys.argv[:] = line.recv(); "
    "from fleetward_sdk.stages.child_main import serve; serve(line)"
)


class ChildTracebackError(Exception):
    """Attached as `__cause__` to a child process's exception, to show the child's traceback."""


class ChildAttempt:
    """One attempt of a stage in a new process, which is killed on timeout or cancellation."""

    def __init__(
        self, name: str, work: Callable[[], Any], limit_s: float | None, runs: Runs
    ) -> None:
        self._runs = runs
        self._name = name
        self._work = work
        self._limit_s = limit_s
        self._cancelled = threading.Event()

    def run(self) -> AttemptResult:
        try:
            propagate.inject(trace := dict[str, str]())
            payload, classes = pack_work((self._work, trace, self._runs))
        except Exception as error:
            return self._failure("or its arguments cannot be sent to a child process", error)
        pipe, child_end = Pipe()
        with pipe:
            with child_end:
                process = subprocess.Popen(
                    [sys.executable, "-c", _BOOT, str(child_end.fileno())],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[child_end.fileno()],
                    start_new_session=True,
                )
            try:
                answer = self._exchange(process, pipe, payload)
            except BaseException:
                _kill(process)
                raise
        return answer if isinstance(answer, AttemptResult) else self._unpack(answer, classes)

    async def run_async(self) -> AttemptResult:
        running = in_new_thread(self.run)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self._cancelled.set()
            await asyncio.wait([running])
            raise

    def _exchange(
        self, process: "subprocess.Popen[bytes]", pipe: Connection, payload: bytes
    ) -> bytes | AttemptResult:
        limit_s: float | None = max(self._limit_s or 0, _START_UP_S)
        try:
            pipe.send((sys.path, sys.argv))
            pipe.send_bytes(payload)
            # An empty message means that its imports are done, so the stage's timeout starts.
            if (answer := self._receive(process, pipe, limit_s)) == b"":
                answer = self._receive(process, pipe, limit_s := self._limit_s)
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_S)
            _kill(process)
            error = StageKilledError(
                f"the process of stage {self._name} {_describe_exit(process.returncode)}"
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
        self, process: "subprocess.Popen[bytes]", pipe: Connection, limit_s: float | None
    ) -> bytes | None:
        deadline = time.monotonic() + (limit_s or float("inf"))
        while not pipe.poll(_POLL_S):
            # A process that the child forked can keep the pipe open after the child dies.
            if process.poll() is not None and not pipe.poll():
                raise EOFError
            if time.monotonic() > deadline or self._cancelled.is_set():
                return None
        return pipe.recv_bytes()

    def _unpack(self, answer: bytes, classes: list[type]) -> AttemptResult:
        try:
            value, raised, trace = unpack_outcome(answer, classes)
        except Exception as error:
            return self._failure("ended, but its outcome cannot be read outside its process", error)
        if raised is None:
            return AttemptResult(StageState.COMPLETED, value)
        raised.__cause__ = ChildTracebackError(f"\n{trace}")
        return AttemptResult.raised(raised)

    def _failure(self, what: str, cause: Exception) -> AttemptResult:
        error = StageError(f"stage {self._name} {what}: {cause}")
        error.__cause__ = cause
        return AttemptResult.raised(error)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Kills the child's process group, and any descendants that left the group."""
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


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status} before it gave a result"
