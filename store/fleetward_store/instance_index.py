"""Lists every instance on record, with the few facts that say whether a question concerns it.

A row takes a small part of the time and memory that an instance's totals do.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fleetward_core.events import EventKind, Origin
from fleetward_core.vocabulary import Activity
from fleetward_store.database import Cursor, Database
from fleetward_store.run_totals import COUNTS, TOLD_PROJECT, amount, concatenated, is_among, merged

_EVENTS_AT_ONCE = 100_000  # bounds the memory of the first reading of a long history

_PROJECT = f"coalesce({TOLD_PROJECT}, if(kind = '{EventKind.ACTIVITY}', project, NULL))"
_FACTS = ("host", "imported", "last_seen_at", "occurred_at", "ended_at", "seq")
_NEW_ROWS = f"""
    SELECT instance, {", ".join(f"{amount(name)} AS {name}" for name in _FACTS)}, seq AS first_seq,
        {_PROJECT} AS min_project, {_PROJECT} AS max_project
    FROM events WHERE {{is_new}}
"""
_MERGED = f"""
    SELECT instance, {merged(*_FACTS)}, min(first_seq) AS first_seq,
        min(min_project) AS min_project, max(max_project) AS max_project
    FROM ({{rows}}) GROUP BY instance
"""
_LIVE_COUNTS = f"""
    SELECT {", ".join(f"coalesce(sum({amount(name)}), 0)" for name in COUNTS)}
    FROM events WHERE {{is_new}} AND origin <> '{Origin.IMPORT}'
"""
_OPEN = f"""
    WITH recent AS (FROM known WHERE NOT imported AND epoch(last_seen_at) >= $since)
    SELECT instance FROM recent LEFT JOIN (
        SELECT instance, arg_max(activity, started_at) = '{Activity.EXITED}' AS has_exited
        FROM states SEMI JOIN recent USING (instance) GROUP BY instance
    ) USING (instance)
    WHERE coalesce(has_exited, ended_at = occurred_at) IS NOT TRUE
        OR instance IN (SELECT instance FROM incidents WHERE closed_at IS NULL)
"""


@dataclass(frozen=True)
class InstanceIndex:
    """Covers the events up to `last_seq`."""

    rows: pa.Table
    last_seq: int
    live_counts: dict[str, float]  # the calls, tokens and cost of all that was not imported

    @classmethod
    def empty(cls, cursor: Cursor) -> "InstanceIndex":
        return cls(_rows(cursor, _NEW_ROWS.format(is_new="false")), 0, dict.fromkeys(COUNTS, 0))

    def with_new_events(self, cursor: Cursor) -> "InstanceIndex":
        """Needs a snapshot's cursor."""
        bounds = f"SELECT min(seq), max(seq) FROM events WHERE seq > {self.last_seq}"
        [(first, last)] = cursor.execute(bounds).fetchall()
        index = self
        for start in range(first, last + 1, _EVENTS_AT_ONCE) if first else ():
            index = index._with_events(cursor, start, min(start + _EVENTS_AT_ONCE - 1, last))
        return index

    def _with_events(self, cursor: Cursor, first: int, last: int) -> "InstanceIndex":
        is_new = f"seq BETWEEN {first} AND {last}"
        new, rows = _rows(cursor, _NEW_ROWS.format(is_new=is_new)), self.rows
        if len(earlier := rows.filter(has_changed := is_among(new["instance"]))):
            cursor.register("changed", pa.concat_tables([earlier, new]))
            new, rows = _rows(cursor, "FROM changed"), rows.filter(~has_changed)
        [added] = cursor.execute(_LIVE_COUNTS.format(is_new=is_new)).fetchall()
        counts = {name: self.live_counts[name] + n for name, n in zip(COUNTS, added, strict=True)}
        return InstanceIndex(concatenated([rows, new]), last, counts)

    def open_names(self, database: Database, since: float) -> list[str]:
        """The watched instances seen since then that have not exited, or have an open incident."""
        return list(database.read(_OPEN, known=self.rows, since=since)["instance"].to_pylist())

    def names_seen(self, since: float) -> list[str]:
        """The instances seen since then, the latest first."""
        is_recent = pc.field("last_seen_at").cast(pa.int64()) >= int(since * 1e6)
        recent = self.rows.select(["instance", "last_seen_at"]).filter(is_recent)
        ordered = recent.sort_by([("last_seen_at", "descending"), ("instance", "ascending")])
        return list(ordered["instance"].to_pylist())

    def count_seen(self) -> int:
        """Leaves out board tasks, which have only our own events."""
        return int(pc.count(self.rows["last_seen_at"]).as_py())


def _rows(cursor: Cursor, source: str) -> pa.Table:
    return cursor.sql(_MERGED.format(rows=source)).to_arrow_table()
