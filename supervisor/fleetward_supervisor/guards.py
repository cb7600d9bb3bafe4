"""Every reason not to act. The first guard that objects is recorded, by name, in the decision."""

from collections.abc import Callable
from dataclasses import dataclass

from fleetward_core.commands import CommandKind
from fleetward_core.settings import Act
from fleetward_core.vocabulary import Action, DecisionStatus, Mode
from fleetward_supervisor import coordinator
from fleetward_supervisor.actuators.base import Capabilities

RESTART_STORM_S = 900
STAGGER_S = 5

_RESTARTS_IN_A_STORM = 5
_DRASTIC = (Action.RESTART, Action.TERMINATE)


@dataclass(frozen=True, kw_only=True)
class Consent:
    """What people allow. They can change it at any moment, also between two ticks."""

    mode: Mode
    paused: bool
    approved: bool

    @property
    def is_observing(self) -> bool:
        return self.mode == Mode.OBSERVE

    @property
    def lacks_approval(self) -> bool:
        return self.mode == Mode.APPROVE and not self.approved


@dataclass(frozen=True, kw_only=True)
class GuardContext:
    limits: Act
    action: Action
    capabilities: Capabilities
    command: CommandKind | None  # what a handler would get; None leaves it to the pane
    consent: Consent
    unverified: bool  # all that speaks for the trouble was seen before a blind time
    unbound: bool
    rule_agrees: bool
    outage: bool
    awaits_person: bool  # a message would pass for the answer to its question
    parked: bool
    cooling: bool
    crowded: bool  # another agent was resumed or restarted just now
    over_budget: bool
    recent_restarts: int
    helpers: int  # at work or on their way, in the whole fleet
    acts_this_hour: int  # in the whole fleet


@dataclass(frozen=True)
class Guard:
    name: str
    objects: Callable[[GuardContext], bool]
    status: DecisionStatus  # what becomes of the decision
    reason: str
    defers: bool = False  # if it goes on objecting, a person is told
    lifts: bool = False  # once it stops objecting the ladder goes on, though a person was told


def _blocks(name: str, reason: str, objects: Callable[[GuardContext], bool]) -> Guard:
    return Guard(name, objects, DecisionStatus.BLOCKED, reason)


def _holds(
    name: str, reason: str, objects: Callable[[GuardContext], bool], defers: bool = False
) -> Guard:
    return Guard(name, objects, DecisionStatus.HELD, reason, defers)


# The keyboard makes this check again before every key.
UNSAFE_SCREEN = _holds(
    "unsafe_screen",
    "it is in mid-turn, or its pane shows a draft, a dialog or an unknown screen, or takes no keys",
    lambda s: not s.command and s.action not in s.capabilities.safe_now,
    defers=True,
)

_MODE = Guard(
    "mode",
    lambda s: s.consent.is_observing,
    DecisionStatus.OBSERVED,
    "the mode is observe",
    lifts=True,
)
_PAUSED = Guard(
    "paused",
    lambda s: s.consent.paused,
    DecisionStatus.HELD,
    "acting is paused",
    defers=True,
    lifts=True,
)
_APPROVAL = Guard(
    "approval",
    lambda s: s.consent.lacks_approval,
    DecisionStatus.PROPOSED,
    "it waits for a person's approval",
)

GUARDS = (
    Guard(
        "no_pane",
        lambda s: not (s.capabilities.has_pane or s.capabilities.commands),
        DecisionStatus.BLOCKED,
        "it is in no pane that can be typed into, and has no handler",
        lifts=True,  # its orchestrator may only have been restarting
    ),
    _blocks(
        "no_handler",
        "it has no handler for that",
        lambda s: not s.command and (s.action == Action.PAUSE or not s.capabilities.has_pane),
    ),
    _blocks("unbound_telemetry", "some of its telemetry could be anyone's", lambda s: s.unbound),
    _blocks(
        "no_rule_agrees",
        "only a learned score says that anything is wrong",
        lambda s: s.action in _DRASTIC and not s.rule_agrees,
    ),
    _blocks(
        "cannot_resume",
        "its command line or conversation is not known, or it shares a process with others",
        lambda s: s.action == Action.RESTART and not s.capabilities.can_resume,
    ),
    _blocks(
        "no_helper",
        "no further helper is allowed, or its command line is not known",
        lambda s: (
            s.action == Action.SPAWN_HELPER
            and not (s.capabilities.can_be_helped and s.helpers < s.limits.helpers)
        ),
    ),
    _blocks(
        "restart_storm",
        f"it was restarted {_RESTARTS_IN_A_STORM} times in {RESTART_STORM_S // 60} minutes",
        lambda s: s.action == Action.RESTART and s.recent_restarts >= _RESTARTS_IN_A_STORM,
    ),
    _blocks("budget", "its budget of interventions is spent", lambda s: s.over_budget),
    _MODE,
    _PAUSED,
    _holds("outage", "most of the fleet is down with it", lambda s: s.outage),
    _holds(
        "awaits_person", "it waits for a person's answer", lambda s: s.awaits_person, defers=True
    ),
    _holds("parked", "the provider's limit or error is given time to pass", lambda s: s.parked),
    _holds("cool_down", "the last step is given time to work", lambda s: s.cooling),
    _APPROVAL,
    Guard(
        "hourly_cap",
        lambda s: s.acts_this_hour >= s.limits.hourly_cap,
        DecisionStatus.BLOCKED,
        "the fleet's actions for this hour are spent",
        lifts=True,
    ),
    _holds("stagger", "agents are brought back one at a time", lambda s: s.crowded),
    _holds(
        "person_typing", "a person is typing in its pane", lambda s: s.capabilities.person_typing
    ),
    UNSAFE_SCREEN,
    _holds(
        "blind",
        "fleetward was blind for a while, and waits to see that the trouble is still there",
        lambda s: s.unverified,
    ),
)


def _shared(name: str, status: DecisionStatus, reason: str) -> Guard:
    return Guard(name, lambda _: False, status, reason, status == DecisionStatus.HELD, lifts=True)


# Redis names one of these. It is asked last, since asking takes the lease and spends the budget.
SHARED = {
    guard.name: guard
    for guard in (
        _shared(coordinator.REDIS_AWAY, DecisionStatus.HELD, "Redis cannot be used"),
        _shared(coordinator.LEASE, DecisionStatus.HELD, "another daemon is acting on it"),
        _shared(
            coordinator.SHARED_CAP, DecisionStatus.BLOCKED, "the hosts' actions this hour are spent"
        ),
        _shared(
            coordinator.SHARED_HELPERS, DecisionStatus.BLOCKED, "the hosts have helpers enough"
        ),
    )
}
LIFTING = {guard.name: guard for guard in GUARDS if guard.lifts} | SHARED


def withheld(consent: Consent) -> Guard | None:
    """The guard by which people forbid an action now."""
    if consent.is_observing:
        return _MODE
    if consent.paused:
        return _PAUSED
    return _APPROVAL if consent.lacks_approval else None


def objection(situation: GuardContext) -> Guard | None:
    return next((guard for guard in GUARDS if guard.objects(situation)), None)
