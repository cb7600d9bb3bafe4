"""The Instance page's views: one instance's recent work, and its screen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fleetward_core.views import View
from fleetward_core.views.fleet import ListedInstance, TimelineBar
from fleetward_core.views.kpis import Kpi
from fleetward_core.views.scores import ScoreBreakdown
from fleetward_core.views.status import IncidentRow


@dataclass(frozen=True, kw_only=True)
class EventRow:
    """A call or a message."""

    kind: str
    name: str | None
    ok: bool | None
    at: float


@dataclass(frozen=True, kw_only=True)
class RunRow:
    """A conversation, a request or a sub-agent's job. Its totals include its sub-agents'."""

    run: str
    parent_run: str | None
    depth: int
    project: str | None
    task: str | None
    state: str
    waiting_for: str | None
    tool_calls: int
    tool_failures: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    started_at: str
    last_seen_at: str | None
    context_tokens: int | None = None  # these three are known while it is open
    context_share: float | None = None
    cost_per_hour: float | None = None


@dataclass(frozen=True, kw_only=True)
class WorkLogEntry:
    """A status, checkpoint, wait or message that an instance reported."""

    at: str
    kind: str
    status: str | None
    percent: int | None
    peer: str | None
    text: str | None


@dataclass(frozen=True, kw_only=True)
class WaterfallSpan:
    id: str
    parent: str | None
    name: str
    ok: bool
    start: float
    end: float
    depth: int = 0


@dataclass(frozen=True, kw_only=True)
class InstanceView(View):
    """The defaults are for filters or a name that match no instance."""

    NAME = "instance"

    known: int  # how many instances are on record
    others: Sequence[str] = ()
    tasks: dict[str, str] = field(default_factory=dict)  # of past ones, whose names are often ids
    status: ListedInstance | None = None
    is_elsewhere: bool = False  # it belongs to a child daemon
    kpis: Sequence[Kpi] = ()
    timeline: Sequence[TimelineBar] = ()
    runs: Sequence[RunRow] = ()
    steps: Sequence[EventRow] = ()
    work_log: Sequence[WorkLogEntry] = ()
    spans: Sequence[WaterfallSpan] = ()
    scores: ScoreBreakdown = field(default_factory=ScoreBreakdown)
    incidents: Sequence[IncidentRow] = ()


@dataclass(frozen=True, kw_only=True)
class OpenQuestion:
    """A dialog, or the end of a turn, that a person can answer. The id is of this appearance."""

    id: str
    text: str
    choices: Sequence[str] = ()  # none if the answer is a message


@dataclass(frozen=True, kw_only=True)
class ScreenView(View):
    """All fields are None if the instance is in no watched pane."""

    NAME = "screen"

    screen: str | None = None
    pane: str | None = None
    question: OpenQuestion | None = None
    tmux_socket: str | None = None
