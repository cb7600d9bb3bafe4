"""The records of supervision: findings, assessments, incidents and decisions, in Unix seconds."""

from dataclasses import dataclass, field

from fleetward_core.vocabulary import (
    Action,
    Activity,
    DecisionStatus,
    IncidentKind,
    Mode,
    Outcome,
    State,
    Verdict,
)


@dataclass(slots=True)  # not frozen, which would take four times as long to make
class Finding:
    """One detector's claim at one time."""

    detector: str
    kind: IncidentKind
    confidence: float
    evidence: str
    onset_at: float
    hold_s: float  # how long the claim must stand before it is an incident
    subject: str | None = None  # the tool, peer or notice that it is about
    lead: str | None = None
    queued: int | None = None
    # What a message to the agent may say of the fault.
    repeats: int | None = None
    program: str | None = None
    file: str | None = None


@dataclass(slots=True)  # likewise
class Assessment:
    """All that is known about one run of an instance at one tick."""

    instance: str
    at: float
    activity: Activity
    activity_since: float
    state: State  # without regard to its incidents
    work_at: float | None
    work_seen_at: float | None
    findings: tuple[Finding, ...]  # the most specific first
    run: str | None = None  # None if no source has named it
    parent_run: str | None = None
    is_main: bool = True  # each instance has one main run: the one that its pane or handler reaches
    others: tuple["Assessment", ...] = ()  # of a main run: the open others, and those just ended
    ended: Finding | None = None  # a loop that is over, which may have come and gone between ticks
    waiting_for: str | None = None  # such as "the model", "the tool Bash" or "a sub-agent"
    lone_tool: str | None = None  # the tool of its open call, if it has exactly one
    client: str | None = None
    role: str | None = None
    score: float = 0
    drivers: list[str] = field(default_factory=list)  # the features behind the score
    busy_ratio: float | None = None
    context_tokens: int | None = None  # what the model read for its last answer
    context_share: float | None = None  # of the model's context window, if that is known
    cost_per_hour: float | None = None  # over the last 5 minutes, with its sub-agents
    progressing: bool = False
    unbound: bool = True  # some of the telemetry could have come from anyone
    outage: bool = False
    is_group: bool = False  # the fleet or a service, which have incidents but no state
    catching_up: bool = False  # we were blind just now, and have not heard from it since
    was_interrupted: bool = False  # and has had no message since
    # When each of these last happened, or 0.
    moved_at: float = 0  # it did anything at all, new or not
    beat_at: float = 0  # it sent a heartbeat
    new_turn_at: float = 0
    delivered_at: float = 0  # an action of ours reached it
    replaced_at: float = 0  # an action of ours that can end a run, and so begin another
    blind_at: float = 0  # a time in which we were blind ended

    def of_run(self, run: str | None) -> "Assessment":
        """Returns the assessment of another of the instance's runs, or else this one."""
        return next((each for each in self.others if each.run == run), self)


@dataclass(frozen=True, slots=True)
class SubjectAssessment:
    """What is known at one tick about a subject that is not an instance, such as a task."""

    subject: str  # stored in an incident's `instance`
    at: float
    findings: tuple[Finding, ...]
    is_mended: bool  # its faults are known to be gone; a missing finding alone does not show that


@dataclass(slots=True, kw_only=True)
class Incident:
    """A fault from its detection to its end. A request is stored as one too."""

    id: int
    instance: str
    kind: IncidentKind
    detectors: list[str]
    evidence: str
    confidence: float
    onset_at: float
    detected_at: float
    held_at: float  # the last tick at which a finding stood
    closed_at: float | None = None
    outcome: Outcome | None = None
    verdict: Verdict | None = None
    acknowledged_at: float | None = None
    imported: bool = False  # found in past runs, so nothing was done about it
    host: str | None = None  # the child daemon that supervises it; this is a copy
    host_id: int | None = None  # its id there
    run: str | None = None  # None if no source has named it
    parent_run: str | None = None  # set if the fault is a sub-agent's
    client: str | None = None  # for a framework, its service
    role: str | None = None  # the agent's name

    @property
    def is_taken_over(self) -> bool:
        """Whether a person has acknowledged it or marked it wrong, so that nothing more is done."""
        return bool(self.acknowledged_at) or self.verdict == Verdict.WRONG


@dataclass(slots=True, kw_only=True)
class Decision:
    """One action for an incident: why it was proposed, what the guards said, how it went."""

    id: int
    incident_id: int
    instance: str  # what is acted on, which can differ from the incident's instance
    ladder: str
    action: Action
    trigger: str
    rationale: str
    priority: int  # 1 is the most urgent
    confidence: float
    created_at: float
    status: DecisionStatus = DecisionStatus.HELD
    client: str | None = None
    message: str | None = None
    command: str | None = None  # what a handler was sent, if one took it in place of a pane
    peer: str | None = None
    items: int | None = None  # of queued work, to be moved to the peer
    advice: str | None = None  # how the remedies for this have fared
    guard: str | None = None  # the guard that objects now
    guards: list[str] = field(default_factory=list)  # every guard that has objected
    result: str | None = None
    screen: str | None = None  # as it was just before we acted
    answered_at: float | None = None  # when a person approved or rejected it
    acted_at: float | None = None
    worked: bool | None = None
    run: str | None = None  # the incident's
    parent_run: str | None = None  # set if it is meant for a sub-agent alone
    question: str | None = None  # the id of the dialog or question that a person answered
    choice: int | None = None  # their choice in that dialog, counted from 1


@dataclass(frozen=True, slots=True)
class Override:
    """What a person has set for an instance, or for the fleet."""

    instance: str
    mode: Mode | None
    paused: bool


@dataclass(slots=True, kw_only=True)
class StateInterval:
    """A stretch of observed time in which an instance's condition did not change."""

    instance: str
    state: State
    activity: Activity
    progressing: bool
    started_at: float
    ended_at: float
    score: float  # this and what follows are as at `ended_at`
    busy_ratio: float | None
    drivers: list[str] = field(default_factory=list)
    run: str | None = None  # the instance's main run
    waiting_for: str | None = None
    context_tokens: int | None = None
    context_share: float | None = None
    cost_per_hour: float | None = None
    imported: bool | None = None  # found in past runs, so no daemon observed it
