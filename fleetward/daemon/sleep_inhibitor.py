"""Keeps the machine from idle sleep while agents work, where the system has a way to."""

import logging
import shutil
import subprocess

_HOLDERS = (
    ("caffeinate", "-i"),
    ("systemd-inhibit", "--what=idle:sleep", "--who=fleetward", "--why=Agents are at work"),
)

log = logging.getLogger(__name__)


class SleepInhibitor:
    def __init__(self, wanted: bool) -> None:
        found = (holder for holder in _HOLDERS if wanted and shutil.which(holder[0]))
        self._holder = next(found, None)
        self._process: subprocess.Popen[bytes] | None = None

    def hold(self, at_work: bool) -> None:
        if self._process and self._process.poll() is not None:
            log.info("this system does not let fleetward keep it awake")
            self._holder, at_work = None, False
        if at_work and self._holder and self._process is None:
            # `cat` ends with its input, so the hold ends even if we are killed.
            self._process = subprocess.Popen(
                [*self._holder, "cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        elif not at_work and self._process:
            with self._process:
                self._process.terminate()
            self._process = None
