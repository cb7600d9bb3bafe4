"""The queries with which the supervisor's loop reads events and spending from the store."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from fleetward_core.events import EventKind, Origin
from fleetward_store.database import Database

EventBatch = tuple[int, list[tuple[Any, ...]]]  # the last `seq` that it covers, and its rows

# Imported events must never lead to an action, and tasks' events have no features.
IS_LIVE = f"origin <> '{Origin.IMPORT}' AND kind <> '{EventKind.TASK}'"


def live_events(
    database: Database, columns: Iterable[str], after_seq: int, since: float, batch_size: int
) -> Iterator[EventBatch]:
    """Yields these columns of the live events after `after_seq`, in batches."""
    with database.cursor() as cursor:
        # DuckDB keeps the order of insertion. An ORDER BY would double a small read's cost.
        cursor.execute(
            f"""SELECT seq, {in_seconds(columns)} FROM events
                WHERE seq > {after_seq:d} AND events.received_at >= to_timestamp({since:f})
                    AND {IS_LIVE}"""
        )
        while rows := cursor.fetchmany(batch_size):
            yield max(row[0] for row in rows), [row[1:] for row in rows]


def in_seconds(columns: Iterable[str]) -> str:
    """SQL that selects these columns of `events`, with times as Unix seconds."""
    return ", ".join(f"epoch({c}) AS {c}" if c.endswith("_at") else c for c in columns)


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
