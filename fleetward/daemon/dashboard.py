"""Runs the dashboard as a child process, so that a heavy page never holds up a tick."""

import logging
import os
import selectors
import socket
import subprocess
import sys
import threading
import time
from http import HTTPStatus
from typing import Self

from fleetward_core.client import LOOPBACK
from fleetward_core.home import HOME_VARIABLE, Home
from fleetward_core.http_client import HttpClient, NoResponseError
from fleetward_core.problems import cause_of
from fleetward_core.urls import DASHBOARD_URL_VARIABLE

_IDLE_S = 900  # with no page open for this long, the process exits and frees its memory
_POLL_S = 1
_PROBE_TIMEOUT_S = 2
_HUNG_AFTER_S = 120
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 1, 300

log = logging.getLogger(__name__)


class Dashboard:
    """The dashboard's process. It is started by the first connection to its port.

    It is restarted, with backoff, if it fails or stops answering.
    """

    def __init__(
        self,
        home: Home,
        listener: socket.socket,
        history_port: int | None = None,
        public_url: str | None = None,
    ) -> None:
        self._listener, port = listener, listener.getsockname()[1]
        self.link_base = public_url or f"http://{LOOPBACK}:{port}"
        self._variables = {HOME_VARIABLE: str(home.path), DASHBOARD_URL_VARIABLE: public_url or ""}
        self.url = f"http://{LOOPBACK}:{port}/?token={home.token()}"
        self._home = home
        self._port = port
        self._history_port = history_port
        self._log_file = home.path / "dashboard.log"
        self._problems: list[str] = []
        self._child: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="dashboard", daemon=True)

    def __enter__(self) -> Self:
        if not self._history_port:  # otherwise the log may be a running daemon's
            self._log_file.write_bytes(b"")
        self._woken, self._wake = socket.socketpair()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._wake.close()
        if self._child:
            self._child.kill()  # it keeps no state
        self._thread.join()
        self._woken.close()

    def problems(self) -> list[str]:
        return self._problems

    def _start(self) -> subprocess.Popen[bytes]:
        """Starts the process. It exits when its stdin closes, so it ends even if we are killed."""
        descriptor = self._listener.fileno()
        arguments = [descriptor, _IDLE_S, *filter(None, [self._history_port])]
        with self._log_file.open("ab") as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "fleetward_dashboards", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[descriptor],
                cwd=self._home.path,  # away from any project's own Streamlit settings
                env=os.environ | self._variables,
                start_new_session=True,
            )

    def _supervise(self) -> None:
        while self._wait_for_visitor():
            self._serve()

    def _wait_for_visitor(self) -> bool:
        """The visitor waits in the listener's queue until the process accepts it."""
        with selectors.DefaultSelector() as selector:
            for each in (self._listener, self._woken):
                selector.register(each, selectors.EVENT_READ)
            selector.select()
        return not self._stopping.is_set()

    def _serve(self) -> None:
        backoff_s, started_at = _FIRST_BACKOFF_S, time.monotonic()
        while (why := self._run_process()) and not self._stopping.is_set():
            if time.monotonic() - started_at > _LONGEST_BACKOFF_S:
                backoff_s = _FIRST_BACKOFF_S
            self._problems = [f"the dashboard {why} (see {self._log_file}), and is being restarted"]
            log.error(
                "the dashboard %s (see %s); restarting in %d s", why, self._log_file, backoff_s
            )
            if self._stopping.wait(backoff_s):
                return
            backoff_s, started_at = min(2 * backoff_s, _LONGEST_BACKOFF_S), time.monotonic()

    def _run_process(self) -> str | None:
        """Returns how it failed, or None if it exited for lack of visitors."""
        try:
            self._child = self._start()
        except OSError as error:
            return f"cannot start: {cause_of(error)}"
        silent_s = 0  # counted in polls, so that a sleep of the machine adds nothing
        with self._child as child:
            while silent_s < _HUNG_AFTER_S and not self._stopping.wait(_POLL_S):
                if child.poll() is not None:
                    return f"ended with status {child.returncode}" if child.returncode else None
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
