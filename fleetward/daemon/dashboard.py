"""Runs the dashboard as a child process, so that a heavy page never holds up a tick."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fleetward_core.client import LOOPBACK
from fleetward_core.home import HOME_VARIABLE, Home

log = logging.getLogger(__name__)


@contextmanager
def serve_dashboard(home: Home, port: int, history_port: int | None = None) -> Iterator[str]:
    """Yields its address. It ends when its standard input does, so even if we are killed."""
    log_file = home.path / "dashboard.log"
    ports = [str(each) for each in (port, history_port) if each]
    leaving = threading.Event()
    with log_file.open("ab" if history_port else "wb") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "fleetward_dashboards", *ports],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=home.path,  # away from any project's own Streamlit settings
            env=os.environ | {HOME_VARIABLE: str(home.path)},
            start_new_session=True,
        )

    def watch() -> None:
        status = child.wait()
        if not leaving.is_set():
            log.error(
                "the dashboard ended with status %d (see %s); the rest goes on", status, log_file
            )

    threading.Thread(target=watch, name="dashboard", daemon=True).start()
    with child:
        try:
            yield f"http://{LOOPBACK}:{port}/?token={home.token()}"
        finally:
            leaving.set()
            child.kill()  # it keeps no state
