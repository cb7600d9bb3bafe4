"""Keeps the machine awake while agents work, with caffeinate or systemd-inhibit."""

import logging
import shutil
import subprocess

_COMMANDS = (
    ("caffeinate", "-i"),
    ("systemd-inhibit", "--what=idle:sleep", "--who=fleetward", "--why=Agents are at work"),
)

log = logging.getLogger(__name__)


class SleepInhibitor:
    """Runs the system's inhibitor command while any agent is working."""

    def __init__(self, wanted: bool) -> None:
        found = (command for command in _COMMANDS if wanted and shutil.which(command[0]))
        self._command = next(found, None)
        self._process: subprocess.Popen[bytes] | None = None

    def hold(self, at_work: bool) -> None:
        if self._process and self._process.poll() is not None:
            log.info("this system does not let fleetward keep it awake")
            self._command, at_work = None, False
        if at_work and self._command and self._process is None:
            # `cat` exits when its stdin closes, so the inhibitor ends even if we are killed.
            self._process = subprocess.Popen(
                [*self._command, "cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        elif not at_work and self._process:
            with self._process:
                self._process.terminate()
            self._process = None
