"""Turns instances' state intervals into timeline bars, merged so that few need be drawn."""

from dataclasses import replace

from fleetward.api.queries import InstanceRecord
from fleetward.api.selection import AMONG_NAMES
from fleetward.api.views.context import SINCE, Scope, ViewContext
from fleetward_core.formatting.state_symbols import RECORDED, TROUBLED
from fleetward_core.incident_kinds import STATE_OF_KIND
from fleetward_core.views.fleet import TimelineBar
from fleetward_core.vocabulary import IncidentKind

_SLOTS = 120


def timeline(
    context: ViewContext, scope: Scope, instances: list[InstanceRecord]
) -> list[TimelineBar]:
    watched = [row for row in instances if row.assessed_at and not row.imported]
    return _watched(context, scope, watched) + _recorded(
        context, scope, [row for row in instances if row.imported]
    )


def _watched(
    context: ViewContext, scope: Scope, instances: list[InstanceRecord]
) -> list[TimelineBar]:
    """Merges short intervals into slots. A troubled state takes its slot, so that it is seen."""
    if not instances:
        return []
    since = max(scope.since, min(row.first_seen_at or 0 for row in instances))
    slot_s = max(max(row.assessed_at or 0 for row in instances) - since, 1) / _SLOTS
    pieces = context.rows(
        TimelineBar,
        f"""SELECT instance, arg_max(state, (state IN $troubled, stop - start)) AS state,
                min(start) AS start, max(stop) AS end
            FROM (
                SELECT instance, state, greatest(epoch(started_at), $since) AS start,
                    epoch(ended_at) AS stop
                FROM states WHERE ended_at >= {SINCE} AND {AMONG_NAMES}
            )
            GROUP BY instance, floor(start / $slot_s),
                CASE WHEN stop - start > $slot_s THEN start END
            ORDER BY instance, start""",
        since=since,
        slot_s=slot_s,
        names=[row.instance for row in instances],
        troubled=[state.value for state in TROUBLED],
    )
    bars: list[TimelineBar] = []
    for piece in pieces:
        last = bars[-1] if bars else None
        is_same = last and (last.instance, last.state) == (piece.instance, piece.state)
        if last and is_same and piece.start <= last.end:
            bars[-1] = replace(last, end=piece.end)
        else:
            bars.append(piece)
    return bars


def _recorded(
    context: ViewContext, scope: Scope, instances: list[InstanceRecord]
) -> list[TimelineBar]:
    """Draws an imported run as one bar, with its incidents on top."""
    if not instances:
        return []
    runs = [
        TimelineBar(
            instance=row.instance,
            state=RECORDED,
            start=max(row.first_seen_at or 0, scope.since),
            end=row.last_seen_at or 0,
        )
        for row in instances
    ]
    incidents = context.rows(
        TimelineBar,
        f"""SELECT instance, kind AS state, greatest(epoch(onset_at), $since) AS start,
                epoch(coalesce(closed_at, held_at)) AS end
            FROM incidents WHERE held_at >= {SINCE} AND kind IN $kinds AND {AMONG_NAMES}""",
        since=scope.since,
        names=[row.instance for row in instances],
        kinds=[kind.value for kind in STATE_OF_KIND],
    )
    return runs + [replace(bar, state=STATE_OF_KIND[IncidentKind(bar.state)]) for bar in incidents]
