"""Instances' states over time, as few enough bars to draw."""

from fleetward.api.views.source import AMONG_NAMES, SINCE, Scope, ViewContext
from fleetward_core.client import Row
from fleetward_core.formatting.state_symbols import RECORDED, TROUBLED
from fleetward_core.incident_kinds import STATE_OF_KIND

_SLOTS = 120


def timeline(source: ViewContext, scope: Scope, instances: list[Row]) -> list[Row]:
    """Bars with `instance`, `state`, `start` and `end`, given rows of the census."""
    watched = [row for row in instances if row["assessed_at"]]
    return _watched(source, scope, watched) + _recorded(
        source, scope, [row for row in instances if row["imported"]]
    )


def _watched(source: ViewContext, scope: Scope, instances: list[Row]) -> list[Row]:
    """Changes within a slot are too small to see, and trouble wins the slot so that it shows."""
    if not instances:
        return []
    since = max(scope.since, min(row["first_seen_at"] for row in instances))
    slot_s = max(max(row["assessed_at"] for row in instances) - since, 1) / _SLOTS
    pieces = source.rows(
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
        names=[row["instance"] for row in instances],
        troubled=[state.value for state in TROUBLED],
    )
    bars: list[Row] = []
    for piece in pieces:
        last = bars[-1] if bars else None
        is_same = last and (last["instance"], last["state"]) == (piece["instance"], piece["state"])
        if last and is_same and piece["start"] <= last["end"]:
            last["end"] = piece["end"]
        else:
            bars.append(piece)
    return bars


def _recorded(source: ViewContext, scope: Scope, instances: list[Row]) -> list[Row]:
    if not instances:
        return []
    runs = [
        {
            "instance": row["instance"],
            "state": RECORDED,
            "start": max(row["first_seen_at"], scope.since),
            "end": row["last_seen_at"],
        }
        for row in instances
    ]
    troubles = source.rows(
        f"""SELECT instance, kind AS state, greatest(epoch(onset_at), $since) AS start,
                epoch(coalesce(closed_at, held_at)) AS end
            FROM incidents WHERE held_at >= {SINCE} AND kind IN $kinds AND {AMONG_NAMES}""",
        since=scope.since,
        names=[row["instance"] for row in instances],
        kinds=[kind.value for kind in STATE_OF_KIND],
    )
    return runs + [row | {"state": STATE_OF_KIND[row["state"]]} for row in troubles]
