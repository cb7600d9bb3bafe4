"""Finds the Madrox servers to poll: one at a set address, or those that its plugin has started."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

from fleetward.integrations.madrox.api import MadroxApi, MadroxError

# Each session of the plugin picks a free port, and writes it in a folder named by its process id.
_PORT_FILES = "[0-9]*/session_ports.env"
_PORT = re.compile(rb"^BE_PORT=(\d{1,5})$", re.MULTILINE)
_START_UP_S = 90
_CLOCK_SLACK_S = 2  # the start of a process is known only to a second


class PluginServers:
    """Called at every poll, as the plugin's servers come and go with their sessions."""

    def __init__(self, log_folder: Path) -> None:
        self._folder = log_folder
        self._known: dict[int, MadroxApi] = {}

    def __call__(self) -> list[MadroxApi]:
        known = {}
        for file in sorted(self._folder.glob(_PORT_FILES)):
            if port := _live_port(file):
                api = self._known.get(port) or MadroxApi(f"http://localhost:{port}")
                if port in self._known or not _is_starting(api, file):
                    known[port] = api
        self._known = known
        return list(known.values())


def _is_starting(api: MadroxApi, file: Path) -> bool:
    """The port is noted well before the server listens on it."""
    try:
        api.agents()
    except MadroxError:
        with suppress(OSError):
            return time.time() - file.stat().st_mtime < _START_UP_S
    return False


def _live_port(file: Path) -> int | None:
    """The file outlives its session, and anyone may write in the default folder under /tmp."""
    with suppress(OSError, ValueError, OverflowError, psutil.Error):
        status, writer = file.lstat(), psutil.Process(int(file.parent.name))
        is_ours = status.st_uid == writer.uids().real == os.getuid()
        is_live = writer.create_time() <= status.st_mtime + _CLOCK_SLACK_S
        if is_ours and is_live and (found := _PORT.search(file.read_bytes())):
            return int(found[1]) if int(found[1]) < 2**16 else None
    return None
