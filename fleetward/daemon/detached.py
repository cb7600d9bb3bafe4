"""Starts the daemon in the background, and stops a daemon however it was started."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import psutil

from fleetward.daemon.banner import IS_UP
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home

_POLL_S = 0.1
_START_S = 300  # a large store may have to be migrated
_STOP_S = 120  # an action that is under way is finished first


def start_detached(home: Home, arguments: list[str]) -> str:
    """Runs `fleetward ARGUMENTS` in a session of its own. Returns its banner once it is up."""
    if home.daemon():
        raise FleetwardError(f"fleetward is up already for {home.path}; `fleetward down` stops it")
    home.create()
    with suppress(FileNotFoundError):
        home.log.replace(f"{home.log}.1")
    with home.log.open("ab") as log:
        daemon = subprocess.Popen(
            [sys.executable, "-P", "-m", "fleetward", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_S
    while time.monotonic() < deadline:
        time.sleep(_POLL_S)
        has_ended = daemon.poll() is not None
        lines = home.log.read_text(errors="replace").splitlines()
        if has_ended:
            cause = lines[-1].removeprefix("fleetward: ") if lines else "it ended at once"
            raise FleetwardError(f"it did not start: {cause}")
        for at, line in enumerate(lines):
            if line.startswith(IS_UP):
                facts = takewhile(lambda fact: fact.startswith("  "), lines[at + 1 :])
                first = f"{IS_UP} `fleetward down` stops it."
                shown = (fact.replace("this terminal", "its log") for fact in facts)
                return "\n".join([first, *shown, f"  {'Log':<10} {home.log}"])
    raise FleetwardError(f"it is still starting, as process {daemon.pid}; see {home.log}")


def stop_daemon(home: Home) -> bool:
    """Returns once the store is free. False means that no daemon was running."""
    address = home.daemon()
    if address is None:
        return False
    if not _has_open(address.pid, Path(home.daemon_lock().lock_file)):
        raise FleetwardError(
            f"process {address.pid} is not the daemon, which may be starting, stopping or in a "
            "container; try again, or stop it where it runs"
        )
    with suppress(ProcessLookupError):
        os.kill(address.pid, signal.SIGTERM)
        os.kill(address.pid, signal.SIGCONT)  # a suspended process would not handle it
    try:
        with home.daemon_lock().acquire(timeout=_STOP_S):
            return True
    except TimeoutError:
        raise FleetwardError(
            f"it has not stopped in {_STOP_S} s; `kill -9 {address.pid}` ends it"
        ) from None


def _has_open(pid: int, file: Path) -> bool:
    """The saved id may be that of a daemon that was killed, or be from another namespace."""
    with suppress(psutil.Error):
        return any(Path(each.path) == file.resolve() for each in psutil.Process(pid).open_files())
    return False
