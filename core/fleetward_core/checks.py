"""Runs an operator's check: a task's acceptance command, or the command of `--until`."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event

from fleetward_core.text import duration


def run_check(
    command: str, folder: Path, environment: Mapping[str, str], timeout_s: float, stopping: Event
) -> str | None:
    """Returns how the shell command failed, or None if it passed. It leaves no process behind."""
    try:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return f"did not start: {error}"
    deadline = time.monotonic() + timeout_s
    try:
        while (code := process.poll()) is None:
            if stopping.wait(0.02) or time.monotonic() > deadline:
                return f"did not end in {duration(timeout_s)}"
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return f"ended with status {code}" if code else None
