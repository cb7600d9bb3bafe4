"""The entry point of a stage's child process: receives the stage, runs it, sends the result."""

import asyncio
import inspect
import os
import signal
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from opentelemetry import context, propagate

from fleetward_sdk.stages.errors import StageError
from fleetward_sdk.stages.pickling import pack_outcome, unpack_work

Runs = dict[str, tuple[str, bool]]  # by pipeline: the run's id, and whether it resumes

# The runs that this process is a stage of. A pipeline that is imported again here must join its run
# rather than start a new one.
enclosing_runs: Runs = {}


def serve(pipe: Connection) -> None:
    os.set_inheritable(pipe.fileno(), False)
    payload = pipe.recv_bytes()
    threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True).start()
    classes: list[type] = []
    answer: tuple[object, BaseException | None, str]
    try:
        (work, trace, runs), classes = unpack_work(payload)
        enclosing_runs.update(runs)
        context.attach(propagate.extract(trace))
        pipe.send_bytes(b"")
        value = work()
        answer = (asyncio.run(value) if inspect.iscoroutine(value) else value), None, ""
    except BaseException as error:
        answer = None, error, traceback.format_exc()
    try:
        payload = pack_outcome(answer, classes)
    except Exception as error:
        what = "result" if answer[1] is None else "exception"
        fault = StageError(f"the stage's {what} cannot leave its child process: {error}")
        payload = pack_outcome((None, fault, answer[2] or traceback.format_exc()), classes)
    pipe.send_bytes(payload)


def _end_with_parent(pipe: Connection) -> None:
    """Kills this process group when the parent dies, so a re-run never runs the stage twice."""
    with suppress(OSError):
        os.read(pipe.fileno(), 1)
    os.killpg(0, signal.SIGKILL)
