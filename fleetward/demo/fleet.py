"""Runs the demo: the real daemon, in a temporary home folder, supervising simulated agents."""

import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from fleetward.daemon.banner import DaemonInfo
from fleetward.daemon.lifecycle import running
from fleetward.daemon.logs import log_to_terminal
from fleetward.daemon.signals import StopRequest, stop_request
from fleetward_collector.clients import profiles
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import cells
from fleetward_core.home import HOME_VARIABLE, Home
from fleetward_core.settings import ActSettings, DetectSettings, Settings
from fleetward_core.settings.sources import SourcesSettings
from fleetward_core.views import parse
from fleetward_core.views.kpis import Kpi
from fleetward_core.views.status import InstanceStatus
from fleetward_core.vocabulary import Mode, Outcome
from fleetward_terminal import tmux
from fleetward_terminal.launch import launch

# Each agent's arguments. The daemon sees only their screens and spans.
_AGENTS = {
    "api": ["Add paging to the API"],
    "billing": ["Move billing to the new tax rules", "--fault", "hang", "--after", "4"],
    "deploy": ["Prepare the release", "--fault", "dialog", "--after", "10"],
    "docs": ["Bring the guides up to date", "--pace", "5"],
    "search": ["Make the search retry", "--fault", "loop", "--after", "3"],
}
_RECOVERABLE = {"billing", "search"}
_STUCK_S = 20
_TICK_S = 2
_GIVE_UP_S = 120

TableFormatter = Callable[[Sequence[cells.Cells]], Iterable[str]]


def run_demo(dashboard_port: int | None, once: bool, table_lines: TableFormatter) -> None:
    """With `once`, returns when the faulty agents have recovered; otherwise at Ctrl-C."""
    if not tmux.is_installed():
        raise FleetwardError("the demo needs tmux, which is not installed")
    stopping = stop_request()
    say = log_to_terminal()
    # A socket's path may be only about 100 bytes long, which rules out some temporary folders.
    with tempfile.TemporaryDirectory(prefix="fleetward-demo-", dir="/tmp") as scratch:
        home, server = Home(Path(scratch)), tmux.Tmux(Path(scratch) / "tmux", user_config=False)
        settings = Settings(
            mode=Mode.AUTO,
            port=0,
            grpc_port=0,
            dashboard=dashboard_port is not None,
            dashboard_port=dashboard_port or 0,
            tmux_socket=server.socket,
            tick_s=_TICK_S,
            sources=SourcesSettings(discover=False),
            act=ActSettings(keep_awake=False),
            detect=DetectSettings(stuck_in_pane_s=_STUCK_S),
        )
        try:
            with running(home, settings) as daemon:
                if not stopping.is_set():
                    _run_agents(daemon, server, stopping, say, once, table_lines)
        except tmux.TmuxError:
            if not stopping.is_set():  # Ctrl-C also kills the running tmux command
                raise
        finally:
            with suppress(tmux.TmuxError):
                server.run(["kill-server"])


def _run_agents(
    daemon: DaemonInfo,
    server: tmux.Tmux,
    stopping: StopRequest,
    say: Callable[[str], None],
    once: bool,
    table_lines: TableFormatter,
) -> None:
    for name, arguments in _AGENTS.items():
        command = [sys.executable, "-P", "-m", "fleetward.demo.agent", *arguments]
        launch(server, daemon.home, daemon.port, command, name, profiles=profiles())
    usual = Settings()
    say(
        f"{daemon.banner()}\n\n"
        f"{len(_AGENTS)} simulated agents are at work. One will hang, one will loop and one will "
        "stop at a dialog,\nwhich only a person may answer. Two thresholds are shortened for the "
        f"demo:\n  stuck_in_pane_s = {_STUCK_S} (default {usual.detect.stuck_in_pane_s:g}), "
        f"tick_s = {_TICK_S} (default {usual.tick_s:g})\n"
        f"In another terminal:\n  {server.attach_command('billing')}\n"
        f"  {HOME_VARIABLE}={shlex.quote(str(daemon.home.path))} fleetward status\n"
    )
    client = DaemonClient(daemon.port, daemon.home.token())
    for _ in range(_GIVE_UP_S):
        incidents = client.incidents()
        if {
            row["instance"] for row in incidents if row["outcome"] == Outcome.RESOLVED
        } >= _RECOVERABLE:
            break
        if stopping.wait(1):
            return
    else:
        raise FleetwardError(f"the agents were not mended within {_GIVE_UP_S} s")
    states = table_lines([cells.of_status(parse(InstanceStatus, row)) for row in client.status()])
    kpis = table_lines([cells.of_kpi(parse(Kpi, row)) for row in client.kpis()])
    say("\n".join(["", "The hang and the loop are mended.", "", *states, "", *kpis]))
    if not once:
        say("\nThe demo goes on until Ctrl-C.")
        stopping.wait()
