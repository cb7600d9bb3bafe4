"""The checks of `fleetward doctor`. If one fails, the others still run."""

from collections.abc import Iterator
from pathlib import Path

from fleetward.cli.checks import agents, detectors, machine, services
from fleetward.cli.checks.result import NOTE, OK, PROBLEM, CheckResult
from fleetward.config import load_settings
from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.formatting import pauses
from fleetward_core.home import Home
from fleetward_core.settings import Settings
from fleetward_core.text import duration
from fleetward_core.views import fetch
from fleetward_core.views.coverage import CoverageView
from fleetward_core.views.signals import SignalsView
from fleetward_core.views.status import DaemonStatus

__all__ = ["PROBLEM", "run_checks"]

_TIMEOUT_S = 5
_STORE_TIMEOUT_S = 30
_LAST_S = 3600


def run_checks(config: Path | None, notify: bool) -> Iterator[CheckResult]:
    home = Home.locate()
    try:
        settings = load_settings(home, config)
        yield CheckResult(OK, "the settings are valid")
    except FleetwardError as error:
        settings = Settings()
        yield CheckResult(
            PROBLEM, str(error), "Mend it; `fleetward config --default` lists them all."
        )
    client = DaemonClient.find(home)
    checks = [
        machine.tmux_server(home, settings),
        _daemon(client) if client else _no_daemon(settings),
        machine.store(home, settings, is_open=client is not None),
        machine.notices(settings, notify),
    ]
    for check in checks:
        try:
            yield from check
        except (FleetwardError, OSError) as error:
            yield CheckResult(PROBLEM, str(error))


def _no_daemon(settings: Settings) -> Iterator[CheckResult]:
    yield CheckResult(
        NOTE, "the daemon is not running, so no agent is watched", "Run `fleetward up`."
    )
    yield from machine.ports(settings)
    yield from detectors.check(settings)  # a running daemon reports on those that it has loaded


def _daemon(client: DaemonClient) -> Iterator[CheckResult]:
    status = fetch(client.within(_TIMEOUT_S), DaemonStatus)
    yield CheckResult(OK, f"the daemon is running on port {client.port}, in {status.mode} mode")
    for alert in (*status.problems, *status.warnings):
        yield CheckResult(PROBLEM, alert)
    if status.stale_s:
        remedy = "See the output of `up`. If the machine is overloaded, raise tick_s."
        yield CheckResult(NOTE, f"the last tick ended {duration(status.stale_s)} ago", remedy)
    for name in status.paused:
        yield CheckResult(NOTE, f"acting is {pauses.describe_pause(name)}")
    client = client.within(_STORE_TIMEOUT_S)
    signals = fetch(client, SignalsView, last_s=_LAST_S)
    yield from agents.check(signals, status.unread_screens)
    yield from services.check(fetch(client, CoverageView), signals.unmatched)
