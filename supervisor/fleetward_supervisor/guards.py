"""Every reason not to act. The first guard that objects is recorded, by name, in the decision."""

from collections.abc import Callable
from dataclasses import dataclass

from fleetward_core.settings import Act
from fleetward_core.vocabulary import DecisionStatus, Mode


@dataclass(frozen=True, kw_only=True)
class Situation:
    limits: Act
    mode: Mode
    has_pane: bool
    screen_is_safe: bool
    unbound: bool
    approved: bool
    budget_spent: int
    cooling: bool
    acts_this_hour: int  # in the whole fleet


@dataclass(frozen=True)
class Guard:
    name: str
    objects: Callable[[Situation], bool]
    status: DecisionStatus  # what becomes of the decision
    reason: str


# The keyboard makes this check again before every key.
UNSAFE_SCREEN = Guard(
    "unsafe_screen",
    lambda s: not s.screen_is_safe,
    DecisionStatus.HELD,
    "Escape is not safe: its pane shows a draft, a dialog or an unknown screen, or takes no keys",
)

GUARDS = (
    Guard(
        "no_pane",
        lambda s: not s.has_pane,
        DecisionStatus.BLOCKED,
        "it is not in a tmux pane that fleetward can type into",
    ),
    Guard(
        "unbound_telemetry",
        lambda s: s.unbound,
        DecisionStatus.BLOCKED,
        "some of its telemetry could have come from any process",
    ),
    Guard(
        "budget",
        lambda s: s.budget_spent >= s.limits.budget,
        DecisionStatus.BLOCKED,
        "its budget of interrupts is spent",
    ),
    Guard(
        "mode",
        lambda s: s.mode == Mode.OBSERVE,
        DecisionStatus.OBSERVED,
        "the mode is observe",
    ),
    Guard(
        "cool_down",
        lambda s: s.cooling,
        DecisionStatus.HELD,
        "it was interrupted a moment ago",
    ),
    Guard(
        "approval",
        lambda s: s.mode == Mode.APPROVE and not s.approved,
        DecisionStatus.PROPOSED,
        "it waits for a person's approval",
    ),
    Guard(
        "hourly_cap",
        lambda s: s.acts_this_hour >= s.limits.hourly_cap,
        DecisionStatus.BLOCKED,
        "the fleet's interrupts for this hour are spent",
    ),
    UNSAFE_SCREEN,
)


def objection(situation: Situation) -> Guard | None:
    return next((guard for guard in GUARDS if guard.objects(situation)), None)
