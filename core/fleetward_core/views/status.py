"""The state of the daemon, its instances and its incidents, as `status` and the status bar show it.

`status --line` imports this module alone, so what it does not need belongs in another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fleetward_core.views import View


@dataclass(frozen=True, kw_only=True)
class InstanceStatus:
    """One row of `status --json`. Counts are of the main run, or of all a server's requests."""

    instance: str
    client: str | None
    project: str | None
    host: str | None
    task: str | None
    state: str
    state_since: str | None
    activity: str
    score_drivers: list[str] | None
    score: float | None
    busy_ratio: float | None
    tool_calls: int | None
    tool_failures: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    last_seen_at: str | None
    run: str | None = None  # its main run
    waiting_for: str | None = None
    context_tokens: int | None = None  # what the model read for its last answer
    context_share: float | None = None  # of the model's context window, if that is known
    cost_per_hour: float | None = None  # over the last 5 minutes, with its sub-agents
    branch: str | None = None  # of the folder in which an agent in a pane works
    role: str | None = None  # the agent's name


@dataclass(frozen=True, kw_only=True)
class DecisionRow:
    """A `Decision` as the API returns it, with ISO times and without its screen."""

    id: int
    instance: str
    ladder: str
    action: str
    trigger: str
    rationale: str
    priority: int
    confidence: float
    created_at: str
    status: str
    client: str | None
    message: str | None
    command: str | None
    peer: str | None
    items: int | None
    advice: str | None
    guard: str | None
    guards: list[str]
    result: str | None
    answered_at: str | None
    acted_at: str | None
    worked: bool | None
    run: str | None = None
    parent_run: str | None = None  # set if it is meant for a sub-agent alone
    question: str | None = None  # the id of the dialog or question that a person answered
    choice: int | None = None


@dataclass(frozen=True, kw_only=True)
class IncidentRow:
    """One row of `incidents --json`."""

    id: int
    instance: str
    kind: str
    detectors: list[str]
    evidence: str
    confidence: float
    onset_at: str
    detected_at: str
    resolved_at: str | None  # set only if new work ended it
    closed_at: str | None
    outcome: str | None
    verdict: str | None
    acknowledged_at: str | None
    imported: bool
    decisions: Sequence[DecisionRow]
    run: str | None = None
    parent_run: str | None = None  # set if the fault is a sub-agent's
    client: str | None = None  # for a framework, its service
    role: str | None = None  # the agent's name


@dataclass(frozen=True, kw_only=True)
class DaemonStatus(View):
    """Whether the fleet is being watched. The defaults are for stored history, with no daemon."""

    NAME = "pulse"

    is_live: bool
    port: int
    known: int  # how many instances are on record
    project: list[str]  # every project and host on record, for the filters
    host: list[str]
    mode: str | None = None
    host_modes: dict[str, str] = field(default_factory=dict)  # the mode of each child daemon
    paused: Sequence[str] = ()
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()
    unread_screens: Sequence[str] = ()  # instances whose screen matches no profile
    stale_s: float | None = None  # the time since the last tick, if that is too long
    changed_at: float | None = None  # with no daemon, when the store's file last changed
    models_changed_at: float | None = None  # when a model was last added or chosen


@dataclass(frozen=True, kw_only=True)
class FleetStatus(DaemonStatus):
    """The daemon's status, with the open instances and the incidents that wait for a person."""

    NAME = "headline"

    instances: list[InstanceStatus]
    needs_you: list[IncidentRow]
