"""Runs the dashboard as a child process, so that a heavy page never holds up a tick."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Self

from fleetward_core.client import LOOPBACK
from fleetward_core.home import HOME_VARIABLE, Home
from fleetward_core.http_client import HttpClient, NoResponseError
from fleetward_core.problems import cause_of
from fleetward_core.urls import DASHBOARD_URL_VARIABLE

_POLL_S = 1
_PROBE_TIMEOUT_S = 2
_HUNG_AFTER_S = 120
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 1, 300

log = logging.getLogger(__name__)


class Dashboard:
    """The dashboard's process. It is restarted, with backoff, if it exits or stops answering."""

    def __init__(
        self, home: Home, port: int, history_port: int | None = None, public_url: str | None = None
    ) -> None:
        self.link_base = public_url or f"http://{LOOPBACK}:{port}"
        self._variables = {HOME_VARIABLE: str(home.path), DASHBOARD_URL_VARIABLE: public_url or ""}
        self.url = f"http://{LOOPBACK}:{port}/?token={home.token()}"
        self._home = home
        self._port = port
        self._history_port = history_port
        self._log_file = home.path / "dashboard.log"
        self._problems: list[str] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="dashboard", daemon=True)

    def __enter__(self) -> Self:
        self._child = self._start("ab" if self._history_port else "wb")
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._child.kill()  # it keeps no state
        self._thread.join()

    def problems(self) -> list[str]:
        return self._problems

    def _start(self, log_mode: str) -> subprocess.Popen[bytes]:
        """Starts the process. It exits when its stdin closes, so it ends even if we are killed."""
        ports = [str(each) for each in (self._port, self._history_port) if each]
        with self._log_file.open(log_mode) as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "fleetward_dashboards", *ports],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=self._home.path,  # away from any project's own Streamlit settings
                env=os.environ | self._variables,
                start_new_session=True,
            )

    def _supervise(self) -> None:
        backoff_s, started_at = _FIRST_BACKOFF_S, time.monotonic()
        why = self._wait_for_end()
        while not self._stopping.is_set():
            if time.monotonic() - started_at > _LONGEST_BACKOFF_S:
                backoff_s = _FIRST_BACKOFF_S
            self._problems = [f"the dashboard {why} (see {self._log_file}), and is being restarted"]
            log.error(
                "the dashboard %s (see %s); restarting in %d s", why, self._log_file, backoff_s
            )
            if self._stopping.wait(backoff_s):
                return
            backoff_s, started_at = min(2 * backoff_s, _LONGEST_BACKOFF_S), time.monotonic()
            try:
                self._child = self._start("ab")
            except OSError as error:
                why = f"cannot start: {cause_of(error)}"
            else:
                why = self._wait_for_end()

    def _wait_for_end(self) -> str:
        silent_s = 0  # counted in polls, so that a sleep of the machine adds nothing
        with self._child as child:
            while silent_s < _HUNG_AFTER_S and not self._stopping.wait(_POLL_S):
                if child.poll() is not None:
                    return f"ended with status {child.returncode}"
                try:
                    self._probe()
                except NoResponseError as error:
                    silent_s += _POLL_S + (_PROBE_TIMEOUT_S if error.is_timeout else 0)
                except OSError:
                    silent_s += _POLL_S
                else:
                    if self._problems:
                        log.info("the dashboard works again")
                    silent_s, self._problems = 0, []
            child.kill()
        return f"did not answer for {_HUNG_AFTER_S} s"

    def _probe(self) -> None:
        http = HttpClient(f"http://{LOOPBACK}:{self._port}", _PROBE_TIMEOUT_S)
        if (status := http.request("GET", "/_stcore/health").status) != HTTPStatus.OK:
            raise OSError(f"status {status}")


@contextmanager
def serve_dashboard(
    home: Home, port: int, history_port: int | None = None, public_url: str | None = None
) -> Iterator[str]:
    """Runs the dashboard, and yields its URL."""
    with Dashboard(home, port, history_port, public_url) as dashboard:
        yield dashboard.url
