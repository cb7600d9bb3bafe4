"""The summary of a period that `fleetward report` prints. Its fields are public JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from fleetward_core.views import View
from fleetward_core.views.costs import CostsView
from fleetward_core.views.fleet import IncidentCount, Spending
from fleetward_core.views.kpis import Kpi
from fleetward_core.views.status import IncidentRow


@dataclass(frozen=True, kw_only=True)
class GapRow:
    """A period in which the daemon was failing, suspended or not running."""

    started_at: str
    ended_at: str | None
    length_s: float
    cause: str


@dataclass(frozen=True, kw_only=True)
class InstanceCost:
    instance: str
    cost_usd: float
    client: str | None = None
    role: str | None = None


@dataclass(frozen=True, kw_only=True)
class ReportView(View):
    NAME = "report"

    since: str
    until: str
    is_watching: bool
    # A daemon of an earlier release, still running after an upgrade, sends neither of these two.
    problems: Sequence[str] = ()
    gaps: Sequence[GapRow] = ()
    needs_you: list[IncidentRow]
    states: dict[str, int]
    incident_counts: list[IncidentCount]
    incidents: list[IncidentRow]
    spending: Spending
    costliest: list[InstanceCost]
    kpis: list[Kpi]
    costs: CostsView | None = None  # None from a daemon of an earlier release
