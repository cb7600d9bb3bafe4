"""The `doctor` checks of the machine: tmux, ports, the store and notification channels."""

import re
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path

from fleetward.cli.checks.result import NOTE, OK, PROBLEM, CheckResult
from fleetward.daemon.ports import free_port
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_core.text import counted
from fleetward_store.database import Database
from fleetward_supervisor.notifications.channels import channels
from fleetward_supervisor.notifications.notices import Notice
from fleetward_terminal import tmux

_OLDEST_TMUX = (3, 2)  # the first with synchronize-panes for a single pane
_LOW_DISK_GB = 1


def tmux_server(home: Home, settings: Settings) -> Iterator[CheckResult]:
    daemon = home.daemon()
    if not settings.tmux:
        yield CheckResult(OK, "tmux is switched off")
        return
    if not tmux.is_installed():
        remedy = "Install it (`apt install tmux`, `brew install tmux`), or set tmux = false."
        yield CheckResult(PROBLEM, "tmux is not installed, so no pane is watched", remedy)
        return
    version = subprocess.run(["tmux", "-V"], capture_output=True, text=True).stdout.strip()
    number = re.search(r"(\d+)\.(\d+)", version)
    if number and (int(number[1]), int(number[2])) < _OLDEST_TMUX:
        yield CheckResult(PROBLEM, f"{version} is too old", "Install tmux 3.2 or newer.")
    if daemon and not daemon.tmux_socket:
        yield CheckResult(
            NOTE, "the daemon watches no panes", "Start `up` again, without --no-tmux."
        )
        return
    here = tmux.chosen_socket(settings)
    socket = Path(daemon.tmux_socket) if daemon and daemon.tmux_socket else here
    yield CheckResult(
        OK, f"{version} has {counted(len(tmux.Tmux(socket).panes()), 'pane')} at {socket}"
    )
    if socket.resolve() != here.resolve() and tmux.Tmux(here).panes():
        remedy = f"To act on agents there, start `fleetward up --tmux-socket {here}`."
        yield CheckResult(NOTE, f"the daemon's own tmux server is not the one at {here}", remedy)


def ports(settings: Settings) -> Iterator[CheckResult]:
    wanted = {"--port": settings.port, "--grpc-port": settings.grpc_port}
    wanted |= {"--dashboard-port": settings.dashboard_port} if settings.dashboard else {}
    free = []
    for flag, port in wanted.items():
        try:
            free_port(port, flag)
            free += [str(port)] if port else []
        except FleetwardError as error:
            yield CheckResult(PROBLEM, str(error))
    if free:
        yield CheckResult(OK, f"ports that it needs are free: {', '.join(free)}")


def store(home: Home, settings: Settings, is_open: bool) -> Iterator[CheckResult]:
    home.create()
    if not home.database.exists():
        yield CheckResult(OK, f"there is no store yet; `up` or `import` makes it in {home.path}")
    else:
        if not is_open:
            with Database(home.database, read_only=True):
                pass
        files = home.path.glob(f"{home.database.name}*")  # with its write-ahead log
        size_mb = sum(file.stat().st_size for file in files) / 1e6
        yield CheckResult(OK, f"the store {home.database} opens, and takes {size_mb:,.1f} MB")
    if (free_gb := shutil.disk_usage(home.path).free / 1e9) < _LOW_DISK_GB:
        remedy = f"Free some space, or lower store.max_gb from {settings.store.max_gb:g}."
        yield CheckResult(PROBLEM, f"its disk has only {free_gb:.1f} GB free", remedy)


def notices(settings: Settings, send: bool) -> Iterator[CheckResult]:
    configured = channels(settings.notify)
    if not configured:
        finding = "nobody is told beyond the terminal and the dashboard"
        yield CheckResult(
            PROBLEM if send else NOTE, finding, "Set notify.urls; see docs/operating.md#notices."
        )
    test = Notice(f"test-{uuid.uuid4()}", "test", None, None, None, 5, "fleetward can reach you.")
    for channel in configured:
        try:
            if send:
                channel.send([test])
            yield CheckResult(OK, f"{channel.name} {'took the test' if send else 'is set up'}")
        except OSError as error:
            yield CheckResult(PROBLEM, f"{channel.name} did not take the test: {error}")
