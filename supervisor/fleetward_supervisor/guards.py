"""The guards: every reason not to act, in order. A decision records the first that objects."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fleetward_core.actions import ACTIONS
from fleetward_core.settings import ActSettings
from fleetward_core.vocabulary import Action, DecisionStatus, Mode
from fleetward_supervisor import coordinator
from fleetward_supervisor.policy.base import Target

RESTART_STORM_S = 900
STAGGER_S = 5

_RESTARTS_IN_A_STORM = 5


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
    """The facts about one decision that the guards judge it by."""

    limits: ActSettings
    action: Action
    target: Target | None  # None if nothing is sent to an instance, as for an edit of tasks.md
    consent: Consent
    unverified: bool  # the fault was last seen before a time in which fleetward was blind
    only_learned: bool  # a learned score found the fault, and no rule did
    outage: bool
    awaits_person: bool  # the agent would take a message for the answer to its question
    parked: bool  # the provider's limit or error may still pass by itself
    cooling: bool  # an earlier step is still being given time to work
    crowded: bool  # another agent was resumed or restarted just now
    over_budget: bool
    recent_restarts: int
    helpers: int  # running or starting, in the whole fleet
    acts_this_hour: int  # in the whole fleet
    by_operator: bool = False  # it is a person's own message or answer


@dataclass(frozen=True)
class Guard:
    """One named reason not to act. The name is stored in decisions, so it never changes."""

    name: str
    objects: Callable[[GuardContext], bool]
    status: DecisionStatus  # what the decision's status becomes
    reason: str
    defers: bool = False  # if it objects for `act.defer_s`, the decision is refused and escalated
    lifts: bool = False  # once it stops objecting, an escalated incident's ladder continues
    exhausts_remedies: bool = False  # the supervisor agent may still try, before a person is called
    spares_operator: bool = False  # it limits fleetward's own judgement, and not a person's words


def _exhausts(name: str, reason: str, objects: Callable[[GuardContext], bool]) -> Guard:
    return Guard(name, objects, DecisionStatus.BLOCKED, reason, exhausts_remedies=True)


def _holds(
    name: str, reason: str, objects: Callable[[GuardContext], bool], defers: bool = False
) -> Guard:
    return Guard(name, objects, DecisionStatus.HELD, reason, defers)


def _sparing(guard: Guard) -> Guard:
    return replace(guard, spares_operator=True)


def _on_instance(objects: Callable[[Target, GuardContext], bool]) -> Callable[[GuardContext], bool]:
    """Makes a check apply only to decisions that send something to an instance."""
    return lambda context: context.target is not None and objects(context.target, context)


# The keyboard makes this check again before every key.
UNSAFE_SCREEN = _holds(
    "unsafe_screen",
    "it is in mid-turn, or its pane shows a draft, a dialog or an unknown screen, or takes no keys",
    _on_instance(lambda t, _: not (t.command or t.by_hook or t.action in t.capabilities.safe_now)),
    defers=True,
)

_MODE = Guard(
    "mode",
    lambda c: c.consent.is_observing,
    DecisionStatus.OBSERVED,
    "the mode is observe",
    lifts=True,
)
_PAUSED = Guard(
    "paused",
    lambda c: c.consent.paused,
    DecisionStatus.HELD,
    "acting is paused",
    defers=True,
    lifts=True,
)
APPROVAL = Guard(
    "approval",
    lambda c: c.consent.lacks_approval,
    DecisionStatus.PROPOSED,
    "it waits for a person's approval",
)

GUARDS = (
    Guard(
        "person_only",
        lambda c: c.action == Action.ANSWER and not c.by_operator,
        DecisionStatus.BLOCKED,
        "only a person may answer a dialog",
    ),
    Guard(
        "further_server",
        _on_instance(lambda t, _: t.capabilities.is_only_watched and not t.command),
        DecisionStatus.BLOCKED,
        "it is on a further tmux server, which act.tmux_servers does not name",
    ),
    Guard(
        "no_pane",
        _on_instance(
            lambda t, _: not (t.capabilities.is_controlled or t.capabilities.commands or t.by_hook)
        ),
        DecisionStatus.BLOCKED,
        "it is in no pane that can be typed into, and has no handler, nor a hook that will call",
        lifts=True,  # its orchestrator may only have been restarting
    ),
    _exhausts(
        "no_handler",
        "it has no handler for that",
        _on_instance(lambda t, _: not (t.command or t.by_hook or t.capabilities.can_do(t.action))),
    ),
    Guard(
        "unbound_telemetry",
        _on_instance(lambda t, _: t.unbound),
        DecisionStatus.BLOCKED,
        "some of its telemetry could be anyone's",
        spares_operator=True,
    ),
    _exhausts(
        "no_rule_agrees",
        "only a learned score says that anything is wrong",
        _on_instance(lambda t, c: ACTIONS[t.action].is_drastic and c.only_learned),
    ),
    _exhausts(
        "cannot_resume",
        "its command line or conversation is not known, or it shares a process with others",
        _on_instance(lambda t, _: t.action == Action.RESTART and not t.capabilities.can_resume),
    ),
    _exhausts(
        "no_helper",
        "no further helper is allowed, or its command line is not known",
        _on_instance(
            lambda t, c: (
                t.action == Action.SPAWN_HELPER
                and not (t.capabilities.can_be_helped and c.helpers < c.limits.helpers)
            )
        ),
    ),
    _exhausts(
        "restart_storm",
        f"it was restarted {_RESTARTS_IN_A_STORM} times in {RESTART_STORM_S // 60} minutes",
        lambda c: c.action == Action.RESTART and c.recent_restarts >= _RESTARTS_IN_A_STORM,
    ),
    _exhausts("budget", "its budget of interventions is spent", lambda c: c.over_budget),
    _MODE,
    _PAUSED,
    _sparing(_holds("outage", "most of the fleet is down with it", lambda c: c.outage)),
    _sparing(
        _holds(
            "awaits_person",
            "it waits for a person's answer",
            lambda c: c.awaits_person,
            defers=True,
        )
    ),
    _holds("parked", "the provider's limit or error is given time to pass", lambda c: c.parked),
    _holds("cool_down", "the last step is given time to work", lambda c: c.cooling),
    APPROVAL,
    Guard(
        "hourly_cap",
        lambda c: c.acts_this_hour >= c.limits.hourly_cap,
        DecisionStatus.BLOCKED,
        "the fleet's actions for this hour are spent",
        lifts=True,
        spares_operator=True,
    ),
    _holds("stagger", "agents are brought back one at a time", lambda c: c.crowded),
    _holds(
        "person_typing",
        "a person is typing in its pane",
        _on_instance(lambda t, _: t.capabilities.person_typing),
    ),
    UNSAFE_SCREEN,
    _sparing(
        _holds(
            "blind",
            "fleetward was blind for a while, and waits to see that the trouble is still there",
            lambda c: c.unverified,
        )
    ),
)


def _shared(name: str, status: DecisionStatus, reason: str) -> Guard:
    return Guard(name, lambda _: False, status, reason, status == DecisionStatus.HELD, lifts=True)


# The coordinator returns the name of one of these. It is asked last,
# since asking takes the lease and spends the budget.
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


def consent_objection(consent: Consent) -> Guard | None:
    """Returns the guard for the mode, pause or missing approval that forbids acting, if any."""
    if consent.is_observing:
        return _MODE
    if consent.paused:
        return _PAUSED
    return APPROVAL if consent.lacks_approval else None


def first_objection(context: GuardContext) -> Guard | None:
    guards = (guard for guard in GUARDS if not (guard.spares_operator and context.by_operator))
    return next((guard for guard in guards if guard.objects(context)), None)
