"""Reads the public event stream from the `events` and `changes` tables, one page at a time.

A cursor is a position in both tables. No state is kept for a subscriber, so a slow one costs
nothing.
"""

import heapq
import json
import re
import time
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind as Kind
from fleetward_core.events import Origin
from fleetward_core.vocabulary import BOARD, TASK_PREFIX
from fleetward_store.database import Database

PAGE = 500

_Row = dict[str, Any]
_CURSOR = re.compile(r"1-(\d{1,18})-(\d{1,18})", re.ASCII)
_FRESH_S = 0.1  # however many subscribers ask, the store is asked for its end this often
_SOURCES = {
    Kind.TOOL_CALL: "tool",
    Kind.MODEL_CALL: "model",
    Kind.TURN_ENDED: "turn",
    Kind.HEARTBEAT: "exit",
}
_TYPE_OF_EVENT = f"""CASE
    WHEN kind IN ('{Kind.MESSAGE}', '{Kind.PROMPT}', '{Kind.NUDGE}') THEN 'message'
    WHEN kind IN ('{Kind.CHECKPOINT}', '{Kind.STATUS}') THEN 'progress'
    WHEN kind = '{Kind.IDLE}' THEN 'idle'
    WHEN kind = '{Kind.TASK}' AND instance <> '{BOARD}' THEN 'task'
    WHEN kind IN ({", ".join(f"'{kind}'" for kind in _SOURCES)}) AND NOT ok THEN 'error'
END"""
_LIVE_EVENTS = f"""(
    SELECT seq, {_TYPE_OF_EVENT} AS type, instance, received_at AS at_time,
        kind, name, amount, detail, status_code, run, parent_run
    FROM events WHERE origin <> '{Origin.IMPORT}'
)"""
_CHANGES = "(SELECT seq, type, instance, occurred_at AS at_time, data FROM changes)"


class _CursorPosition(NamedTuple):
    events: int
    changes: int

    def __str__(self) -> str:
        return f"1-{self.events}-{self.changes}"


class Stream:
    """Serves pages of the event stream to any number of subscribers."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._end, self._end_read_at = _CursorPosition(0, 0), -float("inf")

    def cursor_at(self, moment: float) -> str:
        sql = "SELECT coalesce(max(seq), 0) FROM {} WHERE at_time < to_timestamp($moment)"
        found = (
            self._database.read(sql.format(t), moment=moment) for t in (_LIVE_EVENTS, _CHANGES)
        )
        return str(_CursorPosition(*(table[0][0].as_py() for table in found)))

    def page(self, cursor: str, types: Collection[str], instance: str | None) -> _Row:
        """The events after a cursor, and the cursor to go on from."""
        position, end = self._bounds(cursor)
        from_events = self._rows(_LIVE_EVENTS, position.events, end.events, types, instance)
        from_changes = self._rows(_CHANGES, position.changes, end.changes, types, instance)
        events = []
        for row in islice(heapq.merge(from_events, from_changes, key=lambda row: row["at"]), PAGE):
            is_change = "data" in row
            position = position._replace(**{"changes" if is_change else "events": row["seq"]})
            shared = {key: row[key] for key in ("type", "at", "instance")}
            fields = json.loads(row["data"]) if is_change else _fields(row)
            fields = {key: row.get(key) for key in ("run", "parent_run")} | fields
            events.append({**shared, "cursor": str(position), **fields})
        return {"events": events, "cursor": str(position if len(events) == PAGE else end)}

    def _bounds(self, cursor: str) -> tuple[_CursorPosition, _CursorPosition]:
        if not (numbers := _CURSOR.fullmatch(cursor)):
            raise FleetwardError(f"{cursor[:60]!r} is not a cursor; take one from an event")
        position, end = _CursorPosition(*map(int, numbers.groups())), self._end
        if _is_past(position, end) or time.monotonic() - self._end_read_at > _FRESH_S:
            [last] = self._database.read(
                """SELECT (SELECT coalesce(max(seq), 0) FROM events WHERE seq >= $events) AS events,
                    (SELECT coalesce(max(seq), 0) FROM changes WHERE seq >= $changes) AS changes""",
                **end._asdict(),
            ).to_pylist()
            self._end, self._end_read_at = (end := _CursorPosition(**last)), time.monotonic()
        if _is_past(position, end):
            raise FleetwardError(f"the cursor {cursor} is past the end, so it is another store's")
        return position, end

    def _rows(
        self, source: str, after: int, last: int, types: Collection[str], instance: str | None
    ) -> Iterator[_Row]:
        if after < last:
            yield from self._database.read(
                f"""SELECT * EXCLUDE (at_time), epoch(at_time) AS "at" FROM {source}
                    WHERE seq > $after AND seq <= $last AND list_contains($types::VARCHAR[], type)
                        AND instance = coalesce($instance, instance)
                    ORDER BY seq LIMIT {PAGE}""",
                after=after,
                last=last,
                types=list(types),
                instance=instance,
            ).to_pylist()


def _is_past(position: _CursorPosition, end: _CursorPosition) -> bool:
    return position.events > end.events or position.changes > end.changes


def _fields(row: _Row) -> _Row:
    kind, name, text = row["kind"], row["name"], row["detail"]
    match row["type"]:
        case "message" if kind == Kind.MESSAGE:
            return {"sender": row["instance"], "recipient": name, "text": text}
        case "message":
            sender = "fleetward" if kind == Kind.NUDGE else None
            return {"sender": sender, "recipient": row["instance"], "text": text}
        case "progress":
            return {"checkpoint": name, "percent": row["amount"], "text": text}
        case "task":
            task = row["instance"].removeprefix(TASK_PREFIX)
            return {"task": task, "status": name, "percent": row["amount"], "text": text}
        case "idle":
            return {"reason": text}
    name = None if kind == Kind.HEARTBEAT else name
    return {"source": _SOURCES[kind], "name": name, "status_code": row["status_code"], "text": text}
