"""The queries with which the supervisor's loop reads events and spending from the store."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from fleetward_core.events import EventKind, Origin
from fleetward_store.database import Database

# Their `name` is one of a few states, and an event of one state says nothing of another.
_KINDS_WITH_STATES = (EventKind.ACTIVITY, EventKind.CHECKPOINT, EventKind.DELIVERY)


def live_events(
    database: Database, columns: Iterable[str], after_seq: int, since: float, batch_size: int
) -> Iterator[tuple[int, list[tuple[Any, ...]]]]:
    """Yields these columns of the events after `after_seq`, in batches, each with its last `seq`.

    Imported events are left out, so they never lead to an action. So are tasks' events, which
    have no features.
    """
    with database.cursor() as cursor:
        # DuckDB keeps the order of insertion. An ORDER BY would double a small read's cost.
        cursor.execute(
            f"""SELECT seq, {in_seconds(columns)} FROM events
                WHERE seq > {after_seq:d} AND events.received_at >= to_timestamp({since:f})
                    AND origin <> '{Origin.IMPORT}' AND kind <> '{EventKind.TASK}'"""
        )
        while rows := cursor.fetchmany(batch_size):
            yield max(row[0] for row in rows), [row[1:] for row in rows]


def in_seconds(columns: Iterable[str]) -> str:
    """SQL that selects these columns of `events`, with times as Unix seconds."""
    return ", ".join(f"epoch({c}) AS {c}" if c.endswith("_at") else c for c in columns)


def last_of_each_kind(database: Database, before: float) -> pa.Table:
    """Returns the last event of each kind before `before`, for instances active since then.

    The last turn's end of each run among them is added, or a run that is over would seem open.
    """
    return database.select(
        "events",
        """WHERE seq IN (
               WITH past AS NOT MATERIALIZED (
                   FROM events
                   WHERE instance IN (
                           SELECT instance FROM events WHERE received_at >= to_timestamp($before)
                       )
                       AND received_at < to_timestamp($before) AND origin <> $imported
               ), latest AS (
                   SELECT instance, max(seq) AS seq, arg_max_null(run, seq) AS run FROM past
                   GROUP BY instance, kind, if(list_contains($with_states, kind), name, NULL)
               )
               SELECT seq FROM latest
               UNION SELECT max(seq) FROM past SEMI JOIN latest USING (instance, run)
               WHERE kind = $turn_ended GROUP BY instance, run
           ) ORDER BY seq""",
        turn_ended=EventKind.TURN_ENDED.value,
        before=before,
        imported=Origin.IMPORT.value,
        with_states=[kind.value for kind in _KINDS_WITH_STATES],
    )


def spending(
    database: Database, instances: list[str], runs: list[str | None], last_seq: int
) -> pa.Table:
    """Returns the cost and tokens of one run of each instance, with those of its sub-agents."""
    return database.read(
        """SELECT own.instance, sum(cost_usd) AS cost_usd,
               sum(coalesce(input_tokens, 0) + output_tokens)::BIGINT AS tokens
           FROM (SELECT unnest($instances::VARCHAR[]), unnest($runs::VARCHAR[])) own(instance, name)
           LEFT JOIN (
               FROM events WHERE seq <= $last_seq AND coalesce(cost_usd, output_tokens) IS NOT NULL
                   AND instance IN (SELECT unnest($instances::VARCHAR[]))
           ) spent ON spent.instance = own.instance
               AND if(own.name IS NULL, run IS NULL, own.name IN (conversation, run, parent_run))
           GROUP BY own.instance""",
        instances=instances,
        runs=runs,
        last_seq=last_seq,
    )


def live_cost(database: Database, since: float) -> float:
    """Returns what all of this host's agents have cost since then. Imported runs are left out."""
    found = database.read(
        """SELECT coalesce(sum(cost_usd), 0) FROM events
           WHERE received_at > to_timestamp($since) AND origin <> $imported""",
        since=since,
        imported=Origin.IMPORT.value,
    )
    return float(found[0][0].as_py())
