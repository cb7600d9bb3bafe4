"""Adds up events by run, and works out each run's project and top-level run.

Rows of schema version 1 name no run, so theirs is taken from `conversation` and `subagent`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fleetward_core.events import EventKind, Origin, Phase
from fleetward_core.vocabulary import REQUEST_RUN, Activity
from fleetward_store.database import Cursor

COUNTS = ("tool_calls", "tool_failures", "input_tokens", "output_tokens", "cost_usd")

_MOST_CHUNKS = 32
_SIGNALS = (
    EventKind.CHECKPOINT,
    EventKind.STATUS,
    EventKind.HEARTBEAT,
    EventKind.IDLE,
    EventKind.MESSAGE,
    EventKind.WAIT,
    EventKind.QUEUE,
)


def _when(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END"


def _is_kind(*kinds: EventKind) -> str:
    return "kind IN (" + ", ".join(f"'{kind}'" for kind in kinds) + ")"


def _in_phase(*phases: Phase) -> str:
    """The time of a top-level event that leaves its run in one of these phases."""
    listed = ", ".join(f"'{phase}'" for phase in phases)
    return _when(f"subagent IS NULL AND phase IN ({listed})", "occurred_at")


_IS_REPORTED = f"origin NOT IN ('{Origin.PANE}', '{Origin.SUPERVISOR}')"
_IS_CALL = _is_kind(EventKind.TOOL_CALL)
_IS_WORK = _is_kind(EventKind.TOOL_CALL, EventKind.MODEL_CALL)
_IS_WORD = _is_kind(EventKind.CHECKPOINT, EventKind.STATUS)
_CONVERSATION = _when(f"{_IS_REPORTED} AND NOT {_is_kind(*_SIGNALS)}", "conversation")

# SQL for these facts of a row of `events`.
RUN = f"coalesce(run, {_CONVERSATION} || coalesce('/' || subagent, ''))"
TOLD_PROJECT = _when(_IS_REPORTED, "project")
IS_REQUEST = f"regexp_matches({RUN}, '{REQUEST_RUN}')"

# For each total: what one event gives to it, and how two such amounts become one.
_LATEST, _SUM, _ANY = "arg_max({}, seq)", "sum({})::BIGINT", "bool_or({})"
_MIN, _MAX = "min({})", "max({})"
_TOTALS = {
    "parent_run": (
        f"if(run IS NULL, {_when('subagent IS NOT NULL', _CONVERSATION)}, parent_run)",
        _LATEST,
    ),
    "is_named": ("run IS NOT NULL", _ANY),
    "client": ("client", _LATEST),
    "host": ("host", _LATEST),
    "told_project": (TOLD_PROJECT, _LATEST),
    "prompt": (_when(_is_kind(EventKind.PROMPT), "detail"), _LATEST),
    "first_prompt": (_when(_is_kind(EventKind.PROMPT), "detail"), "arg_min({}, seq)"),
    "prompt_seq": (_when(f"{_is_kind(EventKind.PROMPT)} AND detail IS NOT NULL", "seq"), _MAX),
    "assignment": (_when(_is_kind(EventKind.RUN_STARTED), "detail"), _LATEST),
    "word": (_when(_IS_WORD, "detail"), _LATEST),
    "word_at": (_when(_IS_WORD, "occurred_at"), _MAX),
    "role": (_when("parent_run IS NULL AND subagent IS NULL", "role"), _LATEST),
    "job": ("coalesce(task_type, role)", _LATEST),
    # A pane alone cannot count calls, so without telemetry they are unknown.
    "reports": (_IS_REPORTED, _ANY),
    "has_pane": (f"origin = '{Origin.PANE}'", _ANY),
    "has_requests": (f"{IS_REQUEST} AND phase IS NOT NULL", _ANY),
    "imported": (f"origin = '{Origin.IMPORT}'", "bool_and({})"),
    "tool_calls": (f"({_IS_CALL})::INTEGER", _SUM),
    "tool_failures": (f"({_IS_CALL} AND ok IS FALSE)::INTEGER", _SUM),
    "input_tokens": ("input_tokens", _SUM),
    "output_tokens": ("output_tokens", _SUM),
    "cost_usd": ("cost_usd", "sum({})"),
    "first_seen_at": ("received_at", _MIN),
    "last_seen_at": (_when(f"origin <> '{Origin.SUPERVISOR}'", "received_at"), _MAX),
    "began_at": ("occurred_at", _MIN),
    "first_call_at": (_when(_IS_WORK, "occurred_at"), _MIN),
    "last_call_at": (_when(_IS_WORK, "occurred_at"), _MAX),
    "stepped_at": (
        _when(f"phase <> '{Phase.ENDED}' OR {_is_kind(EventKind.RUN_STARTED)}", "occurred_at"),
        _MAX,
    ),
    "rested_at": (_in_phase(Phase.PROMPT, Phase.ENDED), _MAX),
    "worked_at": (_in_phase(Phase.MODEL, Phase.TOOL), _MAX),
    "occurred_at": ("occurred_at", _MAX),
    "ended_at": (_when(f"phase = '{Phase.ENDED}'", "occurred_at"), _MAX),
    "seq": ("seq", _MAX),
}
_AMOUNTS = ", ".join(f"{given} AS {name}" for name, (given, _) in _TOTALS.items())

_PLACED = """
    WITH RECURSIVE marked AS (
        -- Once an instance's runs are named, a conversation without a run is a side call's.
        SELECT *, coalesce(run IS NOT NULL AND (is_named OR stepped_at IS NOT NULL AND began_at
                < coalesce(min(began_at) FILTER (is_named AND run IS NOT NULL) OVER own, 'infinity')
            ), false) AS is_run,
            arg_max(told_project, seq) FILTER (run IS NULL) OVER own AS own_project
        FROM totals WINDOW own AS (PARTITION BY instance)
    ), tops AS (
        SELECT instance, run AS root, began_at,
            coalesce(told_project, own_project, folder) AS project
        FROM marked ASOF LEFT JOIN (SELECT instance AS pane, folder, since FROM panes)
            ON instance = pane AND coalesce(last_call_at, occurred_at) >= since
        WHERE is_run AND parent_run IS NULL
    ), tree AS (
        SELECT instance, root AS run, root, 0 AS depth FROM tops
        UNION ALL
        SELECT tree.instance, marked.run, root, depth + 1
        FROM tree JOIN marked ON marked.instance = tree.instance AND parent_run = tree.run
    ), rooted AS (  -- what belongs to no run counts towards the one that was current
        SELECT marked.*, coalesce(tree.root, current.root) AS root, depth
        FROM marked LEFT JOIN tree USING (instance, run)
        ASOF LEFT JOIN (
            SELECT instance, root, if(began_at = min(began_at) OVER (PARTITION BY instance),
                '-infinity', began_at) AS since FROM tops
        ) AS current ON current.instance = marked.instance
            AND coalesce(marked.first_call_at, marked.began_at) >= current.since
    )
    SELECT rooted.* EXCLUDE (own_project),
        coalesce(told_project, tops.project, own_project, folder) AS project
    FROM rooted LEFT JOIN tops USING (instance, root)
    ASOF LEFT JOIN (SELECT instance AS pane, folder, since FROM panes)
        ON rooted.instance = pane AND coalesce(last_call_at, occurred_at) >= since
"""


@dataclass(frozen=True)
class RunTotals:
    """The totals of some events. A row whose `run` is None holds those that belong to no run."""

    totals: pa.Table
    panes: pa.Table  # each change of a pane's folder, and each exit and start of its agent
    runs: pa.Table  # the totals, with `project`, `root` (the top-level run) and `depth` below it

    def where(self, condition: pc.Expression) -> "RunTotals":
        return RunTotals(*(table.filter(condition) for table in vars(self).values()))


def joined(parts: Sequence[RunTotals]) -> RunTotals:
    """Puts the totals of different instances together."""
    return RunTotals(*map(concatenated, zip(*(vars(part).values() for part in parts), strict=True)))


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """Combining copies a table, so it waits until the pieces are many."""
    whole = pa.concat_tables(tables)
    return whole.combine_chunks() if whole[0].num_chunks > _MOST_CHUNKS else whole


def is_among(instances: Sequence[str] | pa.ChunkedArray) -> pc.Expression:
    return pc.field("instance").isin(instances if len(instances) else pa.nulls(0, pa.string()))


def amount(name: str) -> str:
    """SQL for what one event gives to this total."""
    return _TOTALS[name][0]


def merged(*names: str) -> str:
    """SQL that aggregates these totals over several rows."""
    return ", ".join(f"{_TOTALS[name][1].format(name)} AS {name}" for name in names)


def add_up(
    cursor: Cursor,
    condition: str,
    parameters: dict[str, object],
    earlier: RunTotals | None = None,
    *,
    lists_requests: bool = False,
) -> RunTotals:
    """Adds the events that meet the condition to the earlier totals. Needs a snapshot's cursor.

    A server's requests have no bound, so by default those of one project share a row with no run.
    """
    run = RUN if lists_requests else _when(f"NOT {IS_REQUEST}", RUN)
    rows = f"""SELECT instance, {run} AS run_key,
            {_when("run_key IS NULL", TOLD_PROJECT)} AS project_key, {_AMOUNTS}
        FROM events WHERE {condition}"""
    readings = f"""SELECT instance, project AS folder, name = '{Activity.EXITED}' AS has_exited,
            occurred_at AS since, seq
        FROM events WHERE {condition} AND {_is_kind(EventKind.ACTIVITY)}"""
    if earlier:
        cursor.register("earlier_totals", earlier.totals)
        cursor.register("earlier_panes", earlier.panes)
        rows += " UNION ALL BY NAME SELECT * RENAME (run AS run_key) FROM earlier_totals"
        readings += " UNION ALL BY NAME FROM earlier_panes"
    totals = cursor.sql(
        f"""SELECT instance, run_key AS run, project_key, {merged(*_TOTALS)}
            FROM ({rows}) GROUP BY instance, run_key, project_key""",
        params=parameters,
    ).to_arrow_table()
    # The first reading also stands for the time before it: a hook can come before the first look.
    panes = cursor.sql(
        f"""SELECT * REPLACE (if(lag(seq) OVER own IS NULL, to_timestamp(0), since) AS since)
            FROM (
                SELECT * REPLACE (last_value(folder IGNORE NULLS) OVER own AS folder)
                FROM ({readings}) WINDOW own AS (PARTITION BY instance ORDER BY seq)
            ) WINDOW own AS (PARTITION BY instance ORDER BY seq)
            QUALIFY (folder, has_exited) IS DISTINCT FROM lag((folder, has_exited)) OVER own""",
        params=parameters,
    ).to_arrow_table()
    cursor.register("totals", totals)
    cursor.register("panes", panes)
    return RunTotals(totals, panes, cursor.sql(_PLACED).to_arrow_table())
