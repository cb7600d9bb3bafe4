"""What a stage's child process does."""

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

# Those that this process is a stage of. A pipeline that it imports anew must not begin another.
enclosing_runs: Runs = {}


def serve(line: Connection) -> None:
    os.set_inheritable(line.fileno(), False)
    parcel = line.recv_bytes()
    threading.Thread(target=_end_with_parent, args=(line,), daemon=True).start()
    classes: list[type] = []
    answer: tuple[object, BaseException | None, str]
    try:
        (work, trace, runs), classes = unpack_work(parcel)
        enclosing_runs.update(runs)
        context.attach(propagate.extract(trace))
        line.send_bytes(b"")
        value = work()
        answer = (asyncio.run(value) if inspect.iscoroutine(value) else value), None, ""
    except BaseException as error:
        answer = None, error, traceback.format_exc()
    try:
        parcel = pack_outcome(answer, classes)
    except Exception as error:
        what = "result" if answer[1] is None else "exception"
        fault = StageError(f"the stage's {what} cannot leave its child process: {error}")
        parcel = pack_outcome((None, fault, answer[2] or traceback.format_exc()), classes)
    line.send_bytes(parcel)


def _end_with_parent(line: Connection) -> None:
    """Or the re-run of a pipeline that was killed would start the stage beside this one."""
    with suppress(OSError):
        os.read(line.fileno(), 1)
    os.killpg(0, signal.SIGKILL)
