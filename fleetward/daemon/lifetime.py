"""Starts the daemon, says what it will do, and stops it."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from fleetward.daemon.dashboard import serve_dashboard
from fleetward.daemon.ports import free_port, listen
from fleetward.daemon.remote import check_remote
from fleetward_collector.terminal import tmux
from fleetward_core.client import LOOPBACK
from fleetward_core.errors import FleetwardError
from fleetward_core.home import DaemonAddress, Home
from fleetward_core.settings import Settings
from fleetward_core.text import inert
from fleetward_core.vocabulary import Mode

_PROMISES = {
    Mode.OBSERVE: "records what it would do, and types nothing",
    Mode.APPROVE: "proposes each interrupt, and types nothing until you approve it",
    Mode.AUTO: "interrupts and nudges stuck agents by itself, up to {budget} times each",
}


@dataclass(frozen=True)
class Daemon:
    home: Home
    settings: Settings
    port: int
    grpc_port: int
    tmux_socket: Path | None
    dashboard_url: str | None

    def greeting(self) -> str:
        mode = self.settings.mode
        promise = _PROMISES[mode].format(budget=self.settings.act.budget)
        if self.tmux_socket:
            panes = f"watching the tmux server at {self.tmux_socket}"
        else:
            why = "tmux is not installed" if self.settings.tmux else "tmux is switched off"
            panes, promise = f"none, as {why}; OTLP is still served", "it has no pane to type into"
        facts = {
            "Mode": f"{mode}: {promise}",
            "Tells": "this terminal" + (" and the dashboard" if self.dashboard_url else ""),
            "Panes": panes,
            "OTLP": f"http://{LOOPBACK}:{self.port}, and gRPC on port {self.grpc_port}",
            **self._beyond_loopback(),
            "Dashboard": self.dashboard_url or "off",
            "Home": self.home.path,
        }
        lines = [f"  {label:<10} {fact}" for label, fact in facts.items()]
        return "\n".join(["fleetward is up. Ctrl-C stops it.", *lines])

    def _beyond_loopback(self) -> dict[str, str]:
        receive, facts = self.settings.receive, {}
        if receive.is_remote:
            url = f"{'https' if receive.tls_cert else 'http'}://{receive.address(self.port)}"
            facts["Remote"] = f"{url} and gRPC, with the token in {self.home.otlp_token_file}"
            if not receive.tls_cert:
                facts["Remote"] += "; NOT encrypted, as receive.tls_cert is not set"
        if receive.forward_to:
            facts["Forwards"] = f"to {receive.forward_to}, unredacted"
        return facts


@contextmanager
def running(
    home: Home, settings: Settings, clock: Callable[[], float] = time.time
) -> Iterator[Daemon]:
    with ExitStack() as stack:
        try:
            # Commands take the lock for an instant, to see whether we run.
            stack.enter_context(home.daemon_lock().acquire(timeout=1))
        except Timeout:
            raise FleetwardError(
                f"fleetward is up already for {home.path}; stop it, or set FLEETWARD_HOME"
            ) from None
        check_remote(home, settings)
        shared = settings.receive.is_everywhere
        listener = stack.enter_context(listen(settings.port, "--port", shared=shared))
        port = listener.getsockname()[1]
        free_port(settings.grpc_port, "--grpc-port")
        dashboard_url = None
        if settings.dashboard:
            dashboard_port = free_port(settings.dashboard_port, "--dashboard-port")
            dashboard_url = stack.enter_context(serve_dashboard(home, dashboard_port))
        socket = tmux.chosen_socket(settings) if settings.tmux and tmux.is_installed() else None

        # From here on, commands and exporters wait in the listener's queue instead of failing.
        home.announce(DaemonAddress(os.getpid(), port, str(socket) if socket else None))
        stack.callback(home.withdraw)
        from fleetward.daemon.parts import start_parts  # takes seconds to import

        grpc_port = start_parts(stack, home, settings, listener, socket, clock)
        yield Daemon(home, settings, port, grpc_port, socket, dashboard_url)


def stop_request() -> threading.Event:
    """Set by Ctrl-C or SIGTERM, or when the terminal closes."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stopping.set())
    return stopping


class _InertFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return inert(super().formatMessage(record))


def narrate_to_terminal() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_InertFormatter("%(asctime)s  %(message)s", "%H:%M:%S"))
    handler.addFilter(lambda r: r.levelno >= logging.WARNING or r.name.startswith("fleetward"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
