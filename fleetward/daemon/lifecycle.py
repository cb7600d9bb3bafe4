"""Starts the daemon and stops it."""

import gc
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from filelock import Timeout

from fleetward.daemon.banner import DaemonInfo
from fleetward.daemon.dashboard import Dashboard
from fleetward.daemon.ports import free_port, listen
from fleetward.daemon.remote_checks import check_remote
from fleetward.daemon.runtime_tuning import load_tuned_libraries
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import DaemonAddress, Home
from fleetward_core.settings import Settings
from fleetward_supervisor.agent.command import check_agent
from fleetward_supervisor.notifications.channels import channels
from fleetward_terminal import tmux

if TYPE_CHECKING:
    from fleetward.daemon.job import Job


@contextmanager
def running(
    home: Home, settings: Settings, clock: Callable[[], float] = time.time, job: "Job | None" = None
) -> Iterator[DaemonInfo]:
    """Runs the daemon for the length of the `with` block. `exec` gives it a `job`."""
    with ExitStack() as stack:
        try:
            # Wait briefly: other commands take the lock for an instant to see if a daemon runs.
            stack.enter_context(home.daemon_lock().acquire(timeout=1))
        except Timeout:
            raise FleetwardError(
                f"fleetward is up already for {home.path}; stop it, or set FLEETWARD_HOME"
            ) from None
        check_remote(home, settings)
        check_agent(settings.agent, has_tmux=settings.tmux and tmux.is_installed())
        notifiers = channels(settings.notify)
        shared = settings.receive.is_everywhere
        listener = stack.enter_context(listen(settings.port, "--port", shared=shared))
        port = listener.getsockname()[1]
        free_port(settings.grpc_port, "--grpc-port")
        dashboard = None
        if settings.dashboard:
            visitors = stack.enter_context(listen(settings.dashboard_port, "--dashboard-port"))
            dashboard = stack.enter_context(
                Dashboard(home, visitors, public_url=settings.dashboard_url)
            )
        socket = tmux.chosen_socket(settings) if settings.tmux and tmux.is_installed() else None

        # From here on, commands and exporters wait in the listener's queue instead of failing.
        home.announce(DaemonAddress(os.getpid(), port, str(socket) if socket else None))
        stack.callback(_withdraw, home, home.identity().lock)
        _load_parts()
        from fleetward.daemon.wiring import start_parts

        grpc_port = start_parts(
            stack, home, settings, listener, socket, notifiers, dashboard, clock, job
        )
        paused, names = (
            DaemonClient(port, home.token()).about()["paused"],
            [notifier.name for notifier in notifiers],
        )
        url = dashboard.url if dashboard else None
        yield DaemonInfo(home, settings, port, grpc_port, socket, url, names, paused)


@cache
def _load_parts() -> None:
    """Takes a second. What it makes lasts as long as the process, so no collection need see it."""
    gc.disable()
    try:
        load_tuned_libraries()
        import_module("fleetward.daemon.wiring")
    finally:
        gc.freeze()
        gc.enable()


def _withdraw(home: Home, lock_id: int | None) -> None:
    """Removes our address file, unless the folder was recreated and another daemon owns it."""
    if home.identity().lock == lock_id:
        home.withdraw()
