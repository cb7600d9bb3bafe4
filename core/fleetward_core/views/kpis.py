"""A key performance indicator, and the KPIs page's view."""

from dataclasses import dataclass, field

from fleetward_core.views import View


@dataclass(frozen=True)
class Kpi:
    """One row of `kpis --json`. With no data, its value is None."""

    name: str
    label: str
    value: float | None
    unit: str  # "seconds" or "share"
    target: float | None
    lower_is_better: bool
    samples: int
    basis: str  # what the figure is based on, in words
    kind: str | None = None  # set in the rows that split a KPI by kind of incident
    median: float | None = None  # these two are set where the value is a mean of times
    p90: float | None = None
    met: bool | None = None  # counts the incidents that `value` leaves out; None if not known
    unrecovered: int | None = None  # for MTTR: open, or closed with no new work


@dataclass(frozen=True, kw_only=True)
class KpiPoint:
    """A KPI's value in one part of the period."""

    at: float  # the middle of that part
    name: str
    value: float | None
    basis: str


@dataclass(frozen=True, kw_only=True)
class KpisView(View):
    NAME = "kpis"

    kpis: list[Kpi]
    trend: list[KpiPoint]
    by_kind: dict[str, list[Kpi]]
    by_instance: dict[str, list[Kpi]]  # the least productive instances only
    names: dict[str, str] = field(default_factory=dict)  # of those instances, for people
    agent_time_s: dict[str, float] = field(default_factory=dict)  # of those instances
    known: int = 0  # how many instances are on record
