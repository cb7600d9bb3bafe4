"""The Fleet page's view, and the rows that other views share with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from fleetward_core.views import View
from fleetward_core.views.status import IncidentRow, InstanceStatus


@dataclass(frozen=True, kw_only=True)
class ListedInstance(InstanceStatus):
    """An instance's status, as the pages list it."""

    is_open: bool
    trend: Sequence[float] = ()  # its recent scores, on the Fleet page


@dataclass(frozen=True, kw_only=True)
class TimelineBar:
    """A period in which an instance was in one state."""

    instance: str
    state: str
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class IncidentCount:
    kind: str
    outcome: str  # an `Outcome`, or "open"
    count: int


@dataclass(frozen=True, kw_only=True)
class Spending:
    """Cost and tokens within a period. A call with no known price adds no cost."""

    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None
    is_estimated: bool
    unpriced_calls: int
    is_of_this_host_alone: bool  # instances on other hosts are in scope, but not counted


@dataclass(frozen=True, kw_only=True)
class FleetView(View):
    NAME = "fleet"

    needs_you: list[IncidentRow]
    problems: Sequence[str]
    known: int  # how many instances are on record
    matching: int  # how many match the filters; `instances` may list fewer
    instances: list[ListedInstance]
    timeline: list[TimelineBar]
    incidents: list[IncidentRow]
    incident_counts: list[IncidentCount]
    spending: Spending
