"""The seam between deciding and acting."""

from dataclasses import dataclass
from typing import Protocol

from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus, Mode


@dataclass(frozen=True, kw_only=True)
class Access:
    """What could be done to an instance, as at the last poll."""

    has_pane: bool = False
    mode: Mode | None = None  # the one that it was started with, if any
    safe_now: frozenset[Action] = frozenset()
    person_typing: bool = False
    can_resume: bool = False
    can_be_helped: bool = False
    helpers_at_work: int = 0  # in the whole fleet


@dataclass(frozen=True)
class Delivery:
    status: DecisionStatus  # confirmed, unconfirmed, or refused if nothing was touched
    result: str
    screen: str | None = None  # as it was just before


class Reach(Protocol):
    def access(self, instance: str) -> Access: ...

    def carry_out(self, decision: Decision) -> Delivery: ...


class NoReach:
    """For a daemon that watches no panes."""

    def access(self, instance: str) -> Access:
        return Access()

    def carry_out(self, decision: Decision) -> Delivery:
        return Delivery(DecisionStatus.REFUSED, "no panes are watched")
