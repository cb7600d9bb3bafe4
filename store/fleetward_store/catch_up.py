"""Chooses the events from which a starting daemon rebuilds its states, within a fixed budget.

Usually that is all recent events. If those are too many, most instances that have ended are left
out, and the others share the budget. What came before an instance's share is summed up by its last
event of each kind, since a question, a wait or a queue can stand all night.
"""

from collections.abc import Iterable, Sequence

from fleetward_core.events import EventKind, Origin, Phase
from fleetward_store.database import Database
from fleetward_store.queries import IS_LIVE, EventBatch, in_seconds

_MOST_EVENTS = 30_000
_MOST_ENDED = 500  # instances, for the usual figures of peers and services
_MOST_UNFINISHED = 1000  # runs
# Their `name` is one of a few states, and an event of one state says nothing of another.
_KINDS_WITH_STATES = (EventKind.ACTIVITY, EventKind.CHECKPOINT, EventKind.DELIVERY)

_IS_RECENT = f"{IS_LIVE} AND received_at >= to_timestamp($since)"
_IS_MID_TURN = f"parent_run IS NULL AND phase IN ('{Phase.MODEL}', '{Phase.TOOL}')"

# The last event of each run that says what it waits for. A run's children end when it does.
_LAST_STEPS = f"""
    SELECT instance, run, parent_run, phase, seq, occurred_at FROM events WHERE seq IN (
        SELECT arg_max(seq, (occurred_at, seq)) FROM events
        WHERE {_IS_RECENT} AND phase IS NOT NULL AND parent_run IS NULL GROUP BY instance, run
    )
"""
_INSTANCES = f"""
    WITH ended AS (
        SELECT instance, max(seq) AS seq FROM last_steps GROUP BY instance
        HAVING arg_max(phase = '{Phase.ENDED}', (occurred_at, seq))
            AND (arg_max(run IS NULL, (occurred_at, seq)) OR NOT bool_or({_IS_MID_TURN}))
    ), left_out AS (FROM ended ORDER BY seq DESC OFFSET $most_ended)
    SELECT instance, count(*) AS events FROM events WHERE {_IS_RECENT} GROUP BY instance
    HAVING instance NOT IN (SELECT instance FROM left_out) OR bool_or(origin = '{Origin.PANE}')
        OR instance IN (SELECT instance FROM incidents WHERE closed_at IS NULL)
"""
_CHOSEN = f"""
    WITH shares AS (  -- `max` reserves room for a whole share, so only those over it take part
        SELECT instance,
            coalesce(list_min(max(seq, $share) FILTER (instances.events > $share)), 0) AS first_seq
        FROM events JOIN instances USING (instance) WHERE {_IS_RECENT} GROUP BY instance
    ), own AS NOT MATERIALIZED (
        SELECT *, seq < first_seq OR received_at < to_timestamp($since) AS is_past
        FROM events JOIN shares USING (instance) WHERE {IS_LIVE}
    ), latest AS (
        SELECT instance, max(seq) AS seq, arg_max_null(run, seq) AS run FROM own WHERE is_past
        GROUP BY instance, kind, if(list_contains($with_states, kind), name, NULL)
    )
    SELECT seq FROM own WHERE NOT is_past
    UNION SELECT seq FROM latest
    -- Without its last turn's end, a run that is over would seem open.
    UNION SELECT max(seq) FROM own SEMI JOIN latest USING (instance, run)
        WHERE is_past AND kind = '{EventKind.TURN_ENDED}' GROUP BY instance, run
    -- A server's request can hang while thousands of later ones end.
    UNION (SELECT seq FROM last_steps WHERE {_IS_MID_TURN} AND instance IN (
        SELECT instance FROM shares) ORDER BY seq DESC LIMIT {_MOST_UNFINISHED})
"""


def starting_events(database: Database, columns: Iterable[str], since: float) -> list[EventBatch]:
    """Returns these columns of the chosen events as one batch, or none if nothing is recent."""
    recent = {"since": since}
    with database.snapshot(whole=()) as cursor:
        counted = f"SELECT count(*), max(seq) FROM events WHERE {_IS_RECENT}"
        [(count, last_seq)] = cursor.execute(counted, recent).fetchall()
        if not count:
            return []
        cursor.register("last_steps", cursor.sql(_LAST_STEPS, params=recent).to_arrow_table())
        most_ended = {"most_ended": _MOST_ENDED if count > _MOST_EVENTS else count}
        instances = cursor.sql(_INSTANCES, params=recent | most_ended).to_arrow_table()
        cursor.register("instances", instances)
        options = {
            "share": _fair_share(instances["events"].to_pylist()),
            "with_states": [kind.value for kind in _KINDS_WITH_STATES],
        }
        chosen = f"SELECT {in_seconds(columns)} FROM events WHERE seq IN ({_CHOSEN}) ORDER BY seq"
        return [(last_seq, cursor.execute(chosen, recent | options).fetchall())]


def _fair_share(counts: Sequence[int]) -> int:
    """The most events that one instance may have. What a quiet one leaves goes to the others."""
    left = _MOST_EVENTS
    for served, count in enumerate(sorted(counts)):
        if count > (share := left // (len(counts) - served)):
            return max(share, 1)
        left -= count
    return _MOST_EVENTS
