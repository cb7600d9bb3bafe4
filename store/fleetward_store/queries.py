"""The queries with which the supervisor's loop reads events and spending from the store."""

import pyarrow as pa

from fleetward_core.events import EventKind, Origin
from fleetward_store.database import Database

# Their `name` is one of a few states, and an event of one state says nothing of another.
_KINDS_WITH_STATES = (EventKind.ACTIVITY, EventKind.CHECKPOINT, EventKind.DELIVERY)


def live_events(database: Database, after_seq: int, since: float, limit: int) -> pa.Table:
    """Returns the events after `after_seq`.

    Imported events are left out, so they never lead to an action. So are tasks' events, which
    have no features.
    """
    return database.select(
        "events",
        """WHERE seq > $after_seq AND received_at >= to_timestamp($since) AND origin <> $imported
               AND kind <> $task
           ORDER BY seq LIMIT $limit""",
        task=EventKind.TASK.value,
        limit=limit,
        after_seq=after_seq,
        since=since,
        imported=Origin.IMPORT.value,
    )


def last_of_each_kind(database: Database, before: float) -> pa.Table:
    """Returns the last event of each kind before `before`, for instances active since then."""
    return database.select(
        "events",
        """WHERE seq IN (
               SELECT max(seq) FROM events
               WHERE instance IN (
                       SELECT instance FROM events WHERE received_at >= to_timestamp($before)
                   )
                   AND received_at < to_timestamp($before) AND origin <> $imported
               GROUP BY instance, kind, if(list_contains($with_states, kind), name, NULL)
           ) ORDER BY seq""",
        before=before,
        imported=Origin.IMPORT.value,
        with_states=[kind.value for kind in _KINDS_WITH_STATES],
    )


def spending(database: Database, names: list[str], last_seq: int) -> pa.Table:
    """Returns these instances' total cost and tokens, up to the event `last_seq`."""
    return database.read(
        """SELECT instance, sum(cost_usd) AS cost_usd,
               sum(coalesce(input_tokens, 0) + output_tokens)::DOUBLE AS tokens
           FROM events WHERE instance IN (SELECT unnest($names::VARCHAR[])) AND seq <= $last_seq
           GROUP BY instance""",
        names=names,
        last_seq=last_seq,
    )
