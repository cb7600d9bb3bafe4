"""The table that describes each kind of incident: the state it shows, and how it is answered."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from fleetward_core.vocabulary import (
    COMPACTION_LOOP,
    FULL_CONTEXT,
    LOST_TURN,
    UNTIL,
    Action,
    IncidentKind,
    State,
)

# The ladders that are named after neither a kind of incident nor a detector.
CONSULT = "consult"  # follows another ladder, if there is a supervisor agent
REPLACE = "replace"  # `fleetward tasks replace`
OPERATOR = "operator"  # `fleetward send` and `fleetward answer`

_GENERAL = (Action.INTERVENE, Action.INTERRUPT, Action.RESTART, Action.TERMINATE, Action.PAUSE)


class OpenedBy(Enum):
    DETECTOR = auto()
    BOARD = auto()
    REQUEST = auto()


class Episode(Enum):
    """What a fault lasts for. A fault that shows again in a later episode is a new incident."""

    TURN = auto()
    STOP = auto()  # until the agent does anything at all


@dataclass(frozen=True, kw_only=True)
class LadderSpec:
    """The rules for one ladder: a series of remedies, each tried if the last did not work."""

    priority: int  # 1 is the most urgent
    allowed_steps: tuple[Action, ...] = ()  # what its setting in `act.ladders` may hold
    message: str | None = None  # for the agent; it may use {subject} and {instance}
    later_message: str | None = None  # in its place, once the agent has been told
    subagent_fault: str | None = None  # what a parent is told of its sub-agent; may use {subject}
    why_escalated: str | None = None  # when it has no step, if "no remedy is left" would mislead
    first_after_s: float = 0
    then_after_s: float | None = None  # None is the cool-down
    longest_s: float = 0  # up to this, each wait is twice the one before
    spends_budget: bool = True  # the others are bounded by their back-off, or by a task's rounds
    cools_down: bool = True  # it waits for the cool-down after any other action on the instance
    continues_on_relapse: bool = True  # a fault that is soon back does not start at step 1 again
    waits_for_provider: bool = False  # no step while the provider's limit or error may still pass
    is_staggered: bool = False  # across the fleet, one agent at a time is brought back
    involves_peer: bool = False  # the finding's subject is another instance
    routine_step: Action | None = None  # the normal flow of work, which spares the hourly cap
    is_ordered: bool = False  # a person's command: it is sent at once or refused, and never waits


@dataclass(frozen=True, kw_only=True)
class KindSpec:
    """One row of `KINDS`."""

    ladder: LadderSpec
    opened_by: OpenedBy = OpenedBy.DETECTOR
    state: State | None = None  # what the instance shows while the incident stands
    consults_agent: bool = False  # the supervisor agent gets it before a person does
    is_no_progress: bool = False  # such kinds often hold together, and are then one incident
    episode: Episode | None = None
    holds_while_paused: bool = False  # it is detected in an agent that a handler has paused
    is_slow: bool = False  # it takes minutes to show, so the target for detection time omits it


def _on_board(ladder: LadderSpec) -> KindSpec:
    return KindSpec(ladder=ladder, opened_by=OpenedBy.BOARD, is_slow=True)


_TASK = LadderSpec(priority=3, spends_budget=False, continues_on_relapse=False)

# An instance with several incidents shows the state of the kind that comes first here.
KINDS: dict[IncidentKind, KindSpec] = {
    IncidentKind.CRASHED: KindSpec(
        state=State.DEAD,
        consults_agent=True,
        episode=Episode.STOP,
        holds_while_paused=True,
        ladder=LadderSpec(
            priority=1,
            allowed_steps=(Action.RESTART,),
            then_after_s=30,
            longest_s=600,
            spends_budget=False,
            cools_down=False,
            is_staggered=True,
        ),
    ),
    IncidentKind.NEEDS_INPUT: KindSpec(
        state=State.BLOCKED,
        episode=Episode.STOP,
        holds_while_paused=True,
        ladder=LadderSpec(priority=1, why_escalated="only a person may answer"),
    ),
    IncidentKind.UNFINISHED: KindSpec(
        episode=Episode.STOP,
        is_slow=True,
        ladder=LadderSpec(
            priority=3,
            allowed_steps=(Action.INTERVENE,),
            message="You stopped before your task was done. Carry on with it, or say what blocks "
            "you.",
            why_escalated="it will not go on by itself",
        ),
    ),
    IncidentKind.RATE_LIMITED: KindSpec(
        state=State.RATE_LIMITED,
        ladder=LadderSpec(
            priority=3,
            allowed_steps=_GENERAL,
            first_after_s=60,
            then_after_s=120,
            longest_s=1800,
            spends_budget=False,
            waits_for_provider=True,
            is_staggered=True,
            message="The usage limit should have passed. Carry on with your task.",
            subagent_fault="is held up by a usage limit",
        ),
    ),
    IncidentKind.DEADLOCK: KindSpec(
        state=State.DEADLOCKED,
        consults_agent=True,
        ladder=LadderSpec(
            priority=2,
            allowed_steps=(*_GENERAL, Action.COORDINATE),
            then_after_s=120,
            involves_peer=True,
            message="You are waiting for {subject}, which cannot answer. Give anyone who waits for "
            "you an interim answer from what you have, then carry on without waiting.",
        ),
    ),
    IncidentKind.ERROR_LOOP: KindSpec(
        state=State.ERROR_LOOP,
        consults_agent=True,
        is_no_progress=True,
        episode=Episode.TURN,
        ladder=LadderSpec(
            priority=2,
            allowed_steps=(*_GENERAL, Action.SPAWN_HELPER),
            message="Your call to {subject} keeps failing in the same way. Find the cause before "
            "you try it again and carry on with your task, or say what blocks you.",
            later_message="Your call to {subject} still fails as it did before you were told. Do "
            "not make it again. List what you have ruled out, then take a different approach, or "
            "stop and say what blocks you.",
            subagent_fault="keeps getting the same failure from {subject}",
        ),
    ),
    IncidentKind.LOOP: KindSpec(
        state=State.LOOPING,
        consults_agent=True,
        is_no_progress=True,
        episode=Episode.TURN,
        ladder=LadderSpec(
            priority=2,
            allowed_steps=_GENERAL,
            message="You keep repeating the same steps and getting nothing new. Carry on with your "
            "task in a different way, or say what blocks you.",
            later_message="You are still repeating yourself after being told. Do not take those "
            "steps again. List what you have ruled out, then take a different approach, or stop "
            "and say what blocks you.",
            subagent_fault="keeps repeating the same steps",
        ),
    ),
    IncidentKind.STUCK: KindSpec(
        state=State.STUCK,
        consults_agent=True,
        is_no_progress=True,
        episode=Episode.TURN,
        ladder=LadderSpec(
            priority=2,
            allowed_steps=_GENERAL,
            message="Nothing has happened for too long. Say in one line where you are, then carry "
            "on with your task. If a command did not return, give it a timeout or find another "
            "way.",
            later_message="You have stalled again. Do not repeat the step that you were waiting "
            "for. Split it into smaller ones or run it in the background, then carry on with your "
            "task.",
            subagent_fault="has done nothing for too long",
        ),
    ),
    IncidentKind.DEGRADED: KindSpec(
        state=State.DEGRADED,
        consults_agent=True,
        is_no_progress=True,
        is_slow=True,
        ladder=LadderSpec(
            priority=4,
            allowed_steps=_GENERAL,
            then_after_s=600,
            message="You are making much less progress than usual. Check that what you are doing "
            "still serves your task, then carry on with it.",
            later_message="You are still making little progress. List what is left of your task "
            "and take the shortest way to finish it, or stop and say what blocks you.",
            subagent_fault="is making much less progress than usual",
        ),
    ),
    IncidentKind.WAITING: KindSpec(
        consults_agent=True,
        is_slow=True,
        ladder=LadderSpec(
            priority=4,
            allowed_steps=(*_GENERAL, Action.REASSIGN),
            spends_budget=False,
            involves_peer=True,
            message="You have queued work. Take the next item.",
        ),
    ),
    IncidentKind.IMBALANCE: KindSpec(
        consults_agent=True,
        is_slow=True,
        ladder=LadderSpec(
            priority=5,
            allowed_steps=(Action.REBALANCE,),
            then_after_s=300,
            involves_peer=True,
            message="{instance} is busy and has work queued, while {subject} is idle. Hand some of "
            "the work that is not started yet over to {subject}.",
        ),
    ),
    IncidentKind.OVERSPEND: KindSpec(
        holds_while_paused=True,
        ladder=LadderSpec(
            priority=1, allowed_steps=(Action.INTERRUPT, Action.TERMINATE, Action.PAUSE)
        ),
    ),
    IncidentKind.OUTAGE: KindSpec(ladder=LadderSpec(priority=2, first_after_s=600)),
    IncidentKind.SILENT_HOST: KindSpec(ladder=LadderSpec(priority=1)),
    IncidentKind.REQUEST: KindSpec(opened_by=OpenedBy.REQUEST, ladder=LadderSpec(priority=3)),
    IncidentKind.TASK_UNREADABLE: _on_board(_TASK),
    IncidentKind.TASK_NO_PROGRESS: _on_board(_TASK),
    IncidentKind.TASK_REGRESSED: _on_board(_TASK),
    IncidentKind.TASK_UNBLOCKED: _on_board(replace(_TASK, routine_step=Action.COORDINATE)),
    IncidentKind.TASK_UNASSIGNED: _on_board(replace(_TASK, routine_step=Action.REASSIGN)),
    IncidentKind.TASK_STALLED: _on_board(LadderSpec(priority=3, then_after_s=120)),
    IncidentKind.TASK_ORPHANED: _on_board(_TASK),
    IncidentKind.TASK_IDLE_AGENT: _on_board(LadderSpec(priority=4, then_after_s=120)),
    IncidentKind.TASK_FLAPPING: _on_board(_TASK),
    IncidentKind.TASK_MISSING_DEPENDENCY: _on_board(_TASK),
    IncidentKind.TASK_MISSING_TOOL: _on_board(_TASK),
    IncidentKind.TASK_CYCLE: _on_board(_TASK),
    IncidentKind.TASK_DISAGREEMENT: _on_board(LadderSpec(priority=4, continues_on_relapse=False)),
    IncidentKind.TASK_TWO_TEAMS: _on_board(LadderSpec(priority=1, continues_on_relapse=False)),
    IncidentKind.TASK_RUNNER_GONE: _on_board(
        LadderSpec(priority=1, then_after_s=30, longest_s=600)
    ),
    IncidentKind.TASK_FALSE_COMPLETION: _on_board(_TASK),
    IncidentKind.TASK_OUTSIDE_ARTIFACT: _on_board(_TASK),
}

# By the name that a decision stores in `ladder`.
LADDERS: dict[str, LadderSpec] = {
    **{kind: spec.ladder for kind, spec in KINDS.items()},
    LOST_TURN: LadderSpec(
        priority=3,
        allowed_steps=_GENERAL,
        first_after_s=30,
        then_after_s=60,
        longest_s=600,
        waits_for_provider=True,
        is_staggered=True,
        message="Your last turn was cut short. If your task is not finished, carry on with it.",
        subagent_fault="had its turn cut short",
    ),
    FULL_CONTEXT: LadderSpec(priority=2, allowed_steps=(Action.COMPACT,)),
    COMPACTION_LOOP: LadderSpec(priority=1),
    UNTIL: LadderSpec(
        priority=3,
        then_after_s=10,
        spends_budget=False,
        cools_down=False,
        continues_on_relapse=False,
        routine_step=Action.INTERVENE,
        why_escalated="it was sent on as often as act.until_rounds allows",
    ),
    CONSULT: LadderSpec(priority=2, spends_budget=False),
    REPLACE: LadderSpec(
        priority=1,
        spends_budget=False,
        cools_down=False,
        continues_on_relapse=False,
        is_ordered=True,
    ),
    OPERATOR: LadderSpec(
        priority=1,
        spends_budget=False,
        cools_down=False,
        continues_on_relapse=False,
        is_ordered=True,
    ),
}

DETECTOR_LADDERS = (LOST_TURN, FULL_CONTEXT, COMPACTION_LOOP, UNTIL)
NO_PROGRESS = tuple(kind for kind, spec in KINDS.items() if spec.is_no_progress)
TASK_KINDS = frozenset(kind for kind, spec in KINDS.items() if spec.opened_by == OpenedBy.BOARD)
STATE_OF_KIND = {kind: spec.state for kind, spec in KINDS.items() if spec.state}
