"""Whether the fleet is being watched, and what waits for a person."""

from fleetward.api.views.source import Scope, Source
from fleetward_core.client import Row
from fleetward_core.vocabulary import DecisionStatus, Verdict

_LEFT_TO_A_PERSON = (DecisionStatus.PROPOSED, DecisionStatus.SENT)


def pulse(source: Source, scope: Scope) -> Row:
    """For a running daemon. It reads nothing from the store, so it answers even if that is slow."""
    assert source.live
    late_s = scope.now - source.live.ticked_at
    is_stale = late_s > source.reports.settings.blind_after_s
    return {
        **source.live.about(),
        **source.reports.outline(),
        "host_modes": source.live.host_modes(),
        "is_live": True,
        "stale_s": late_s if is_stale else None,
    }


def headline(source: Source, scope: Scope) -> Row:
    fleet = {"instances": source.reports.status(), "needs_you": needs_you(source)}
    return pulse(source, scope) | fleet


def needs_you(source: Source) -> list[Row]:
    """The most urgent first. No filter applies, as none may hide these."""
    waiting = [
        row
        for row in source.reports.incidents_where("closed_at IS NULL AND acknowledged_at IS NULL")
        if row["verdict"] != Verdict.WRONG
        and row["decisions"]
        and row["decisions"][-1]["status"] in _LEFT_TO_A_PERSON
    ]
    return sorted(waiting, key=lambda row: row["decisions"][-1]["priority"])
