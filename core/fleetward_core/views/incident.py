"""One incident in full, for `explain` and the Incident page."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fleetward_core.views import View
from fleetward_core.views.scores import ScoreBreakdown
from fleetward_core.views.status import DecisionRow, IncidentRow


@dataclass(frozen=True, kw_only=True)
class DecisionDetail(DecisionRow):
    screen: str | None  # as it was just before the action


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """A stored change to an incident, or to one of its decisions."""

    type: str  # "incident" or "decision"
    at: str
    # Set for a change to the incident.
    kind: str = ""
    evidence: str = ""
    detectors: Sequence[str] = ()
    # Set for a change to a decision.
    decision: int | None = None
    status: str = ""
    guard: str | None = None
    result: str | None = None


@dataclass(frozen=True, kw_only=True)
class IncidentDetail(IncidentRow):
    decisions: Sequence[DecisionDetail]
    history: Sequence[HistoryEntry] = ()  # empty for another host's incident, or an imported one


@dataclass(frozen=True, kw_only=True)
class IncidentLink:
    """Enough of an incident to offer it in a list."""

    id: int
    instance: str
    kind: str
    run: str | None = None
    parent_run: str | None = None
    client: str | None = None
    role: str | None = None


@dataclass(frozen=True, kw_only=True)
class IncidentView(View):
    """The defaults are for a period with no incident, or an unknown id."""

    NAME = "incident"

    others: Sequence[IncidentLink] = ()
    incident: IncidentDetail | None = None
    screen: str | None = None  # as it was at detection
    is_elsewhere: bool = False  # it belongs to a child daemon
    is_of_an_instance: bool = False  # and not of the fleet, a service or a task
    scores: ScoreBreakdown = field(default_factory=ScoreBreakdown)
