"""Whether the fleet is being watched, and what waits for a person."""

from fleetward.api.views.source import Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.vocabulary import DecisionStatus, Verdict

_LEFT_TO_A_PERSON = (DecisionStatus.PROPOSED, DecisionStatus.SENT)


def pulse(source: ViewContext, scope: Scope) -> Row:
    """For a running daemon. It reads nothing from the store, so it answers even if that is slow."""
    assert source.live
    late_s = scope.now - source.live.ticked_at
    is_stale = late_s > source.queries.settings.blind_after_s
    return {
        **source.live.about(),
        **source.queries.outline(),
        "host_modes": source.live.host_modes(),
        "is_live": True,
        "stale_s": late_s if is_stale else None,
    }


def headline(source: ViewContext, scope: Scope) -> Row:
    fleet = {"instances": source.queries.status(), "needs_you": needs_you(source)}
    return pulse(source, scope) | fleet


def needs_you(source: ViewContext) -> list[Row]:
    """The most urgent first. No filter applies, as none may hide these."""
    waiting = [
        row
        for row in source.queries.incidents_where("closed_at IS NULL AND acknowledged_at IS NULL")
        if row["verdict"] != Verdict.WRONG
        and row["decisions"]
        and row["decisions"][-1]["status"] in _LEFT_TO_A_PERSON
    ]
    return sorted(waiting, key=lambda row: row["decisions"][-1]["priority"])
