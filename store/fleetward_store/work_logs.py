"""Queries about one instance's work: its work log, transcript, relations and spending."""

import re
from typing import Any

import orjson

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind, Origin
from fleetward_core.text import iso_time
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE
from fleetward_store.database import Database

_REPORTED = (EventKind.STATUS, EventKind.CHECKPOINT, EventKind.WAIT, EventKind.MESSAGE)
_FROM_FILES = "fleetward.transcript"
_STARTED = ".tool_started"
_RECORDS_PER_ENTRY = 10  # most records have no content
_LONGEST_VALUE = 600
# The attributes that hold what was said, in any client's words. Not those that repeat the history.
_CONTENT = re.compile(
    r"(^|[._])(prompt|message|arguments|args|result|error|tool_input|(tool|function)[._]name)$"
    r"|^(output|(in|out)put\.value|gen_ai\.output\.messages|fleetward\.text)$"
)

_RECORDS = """
    WITH latest AS MATERIALIZED (
        SELECT conversation, occurred_at FROM events
        WHERE instance = $instance AND origin NOT IN $ours ORDER BY occurred_at DESC LIMIT $most
    ), near AS (
        SELECT occurred_at, scope, name, attributes, resource, NULL AS trace_id, NULL AS error
        FROM logs
        UNION ALL
        SELECT occurred_at, scope, name, attributes, resource, trace_id, nullif(status_message, '')
        FROM spans
    ), own AS (
        FROM near
        WHERE occurred_at >= (SELECT min(occurred_at) FROM latest) AND (
            (resource ->> $named) = $instance OR EXISTS (
                FROM latest WHERE conversation = trace_id
                    OR contains(attributes, 'id":' || to_json(conversation))
            )
        )
    )
    SELECT epoch(occurred_at) AS at, scope, name, attributes, error FROM own
    WHERE name NOT LIKE 'fleetward.pane%' ORDER BY occurred_at DESC LIMIT $most
"""


def check_known(database: Database, instance: str) -> None:
    if not database.read("SELECT 1 FROM events WHERE instance = $name LIMIT 1", name=instance):
        raise FleetwardError(
            f"there is no instance {instance!r} on this host; see `fleetward status --all`"
        )


def work_log(database: Database, instance: str, limit: int) -> list[Row]:
    """Returns the latest statuses, checkpoints, waits and messages, oldest first."""
    rows = database.read(
        f"""SELECT epoch(occurred_at) AS at, kind,
                if(kind = '{EventKind.CHECKPOINT}', name, NULL) AS status,
                if(kind = '{EventKind.STATUS}', amount, NULL) AS percent,
                if(kind IN ('{EventKind.WAIT}', '{EventKind.MESSAGE}'), name, NULL) AS peer,
                detail AS text
            FROM events WHERE instance = $instance AND kind IN $kinds
            ORDER BY occurred_at DESC, seq DESC LIMIT $limit""",
        instance=instance,
        kinds=[kind.value for kind in _REPORTED],
        limit=limit,
    ).to_pylist()
    return [row | {"at": iso_time(row["at"])} for row in reversed(rows)]


def checked_work_log(database: Database, instance: str, limit: int) -> list[Row]:
    check_known(database, instance)
    return work_log(database, instance, limit)


def transcript(database: Database, instance: str, limit: int) -> list[Row]:
    """Returns the latest things that an instance said and did, oldest first.

    They come from the raw records, which also hold what no dialect reads.
    """
    records = database.read(
        _RECORDS,
        instance=instance,
        named=f'$."{INSTANCE_ATTRIBUTE}"',
        ours=[Origin.PANE.value, Origin.SUPERVISOR.value],
        most=limit * _RECORDS_PER_ENTRY,
    ).to_pylist()
    # A client's own transcript has all that its telemetry has, and the results too.
    records = [record for record in records if record["scope"] == _FROM_FILES] or records
    # A call's start matters only while it has no end.
    records[1:] = [record for record in records[1:] if not record["name"].endswith(_STARTED)]
    entries = [
        {"at": iso_time(record["at"]), "record": record["name"], "content": content}
        for record in records
        if (content := _content({"error": record["error"]} | orjson.loads(record["attributes"])))
    ]
    return entries[:limit][::-1]


def relations(database: Database, names: list[str]) -> dict[str, Row]:
    """Returns each instance's role, parent and sub-agents."""
    rows = database.read(
        """SELECT instance, arg_max(role, seq) AS role,
               arg_max(name, seq) FILTER (kind IN $naming_a_lead AND name <> instance) AS parent,
               list(DISTINCT subagent) FILTER (subagent IS NOT NULL)[:50] AS subagents
           FROM events WHERE instance IN (SELECT unnest($names::VARCHAR[])) GROUP BY instance""",
        names=names,
        naming_a_lead=[EventKind.HEARTBEAT.value, EventKind.QUEUE.value],
    ).to_pylist()
    # An instance of another host has no events here.
    unknown = [{"instance": name, "role": None, "parent": None} for name in names]
    return {
        row["instance"]: row | {"subagents": row.get("subagents") or []} for row in unknown + rows
    }


def spent_since(database: Database, instance: str, since: float) -> tuple[int, float]:
    """Returns tokens and dollars. Cached input tokens recur in every call, and are not counted."""
    [row] = database.read(
        """SELECT sum(coalesce(input_tokens, 0) - coalesce(cached_tokens, 0)
                   + coalesce(output_tokens, 0))::BIGINT AS tokens, sum(cost_usd) AS cost_usd
           FROM events WHERE instance = $instance AND received_at >= to_timestamp($since)""",
        instance=instance,
        since=since,
    ).to_pylist()
    return row["tokens"] or 0, row["cost_usd"] or 0.0


def _content(attributes: dict[str, Any]) -> dict[str, str]:
    return {key: _cut(value) for key, value in attributes.items() if value and _CONTENT.search(key)}


def _cut(value: object) -> str:
    """Shortens a value by cutting out its middle, since an error is often at the end."""
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    half = _LONGEST_VALUE // 2
    return text if len(text) <= _LONGEST_VALUE else f"{text[:half]} [...] {text[-half:]}"
