"""Reads an instance's prompts, answers and calls from its events, by their place in time."""

from fleetward_core.client import Row
from fleetward_core.events import EventKind, digest
from fleetward_store.database import Database
from fleetward_store.run_totals import RUN

_ENDS_A_TURN = (EventKind.TURN_ENDED, EventKind.PROMPT, EventKind.NUDGE)
_ALWAYS_SHOWN = (
    EventKind.PROMPT,
    EventKind.NUDGE,
    EventKind.CONTINUED,
    EventKind.TOOL_CALL,
    EventKind.TOOL_STARTED,
    EventKind.COMPACTION,
    EventKind.LOOP_REPORTED,
    EventKind.DELIVERY,
    EventKind.CHECKPOINT,
    EventKind.MESSAGE,
    EventKind.TURN_ENDED,
)
_SHOWN_WITH_TEXT = (EventKind.RUN_STARTED, EventKind.QUESTION, EventKind.STATUS)

# A call's start is a step only if it has no end. Some clients give the two no common id.
_STEPS = f"""
    WITH own AS (
        SELECT seq, kind, occurred_at, call_id, run, parent_run FROM events
        WHERE instance = $instance
            AND ($run IS NULL OR coalesce(run, $run) = $run OR parent_run = $run
                OR starts_with(run, $run || '/'))
            AND (kind IN $always OR (kind IN $with_text AND detail IS NOT NULL)
                OR (kind = '{EventKind.MODEL_CALL}' AND (NOT ok OR output_text IS NOT NULL)))
    ), placed AS (
        SELECT *, kind = '{EventKind.TOOL_STARTED}' AS is_start,
            last_value(if(kind IN $ends OR kind = '{EventKind.TOOL_CALL}', kind, NULL) IGNORE NULLS)
                OVER later AS next_end,
            coalesce(bool_or(kind IN $ends) OVER later, false) AS is_turn_over
        FROM own
        WINDOW later AS (PARTITION BY run ORDER BY occurred_at DESC, is_start, seq DESC)
    )
    SELECT seq, epoch(occurred_at) AS at, is_turn_over FROM placed
    WHERE NOT is_start OR if(
        call_id IS NULL,
        next_end IS DISTINCT FROM '{EventKind.TOOL_CALL}',
        call_id NOT IN (
            SELECT call_id FROM own WHERE kind = '{EventKind.TOOL_CALL}' AND call_id IS NOT NULL
        )
    )
    ORDER BY occurred_at, seq
"""
_RESULT = ("output_text", "error_line", "failure", "result_shape")
_CONTENT = f"""
    SELECT seq, id, kind, phase, name, ok, status_code, detail, input_text, command_line, file,
        call_id, call_exact, call_shape, {", ".join(_RESULT)}, {RUN} AS run, subagent,
        coalesce(parent_run, if(subagent IS NULL, NULL, conversation)) AS parent_run,
        epoch(occurred_at) AS at, epoch(occurred_at) - epoch(started_at) AS took_s
    FROM events
    WHERE instance = $instance AND seq >= $least AND (
        seq IN (SELECT unnest($wanted::BIGINT[]))
        OR (kind = '{EventKind.TOOL_RESULT}' AND epoch(occurred_at) BETWEEN $first AND $last)
    )
"""


class Conversation:
    """The order of all steps, and the content of those that are asked for."""

    def __init__(self, database: Database, instance: str, run: str | None = None) -> None:
        """With `run`, only that run and its sub-agents."""
        self._database, self._instance = database, instance
        self._order = database.read(
            _STEPS,
            instance=instance,
            run=run,
            always=[kind.value for kind in _ALWAYS_SHOWN],
            with_text=[kind.value for kind in _SHOWN_WITH_TEXT],
            ends=[kind.value for kind in _ENDS_A_TURN],
        )
        self.times: list[float] = self._order["at"].to_pylist()

    def steps(self, start: int, end: int) -> list[Row]:
        """Each row has its `position`. A result that came after its call is merged into that."""
        order = self._order.slice(start, max(end - start, 0)).to_pylist()
        if not order:
            return []
        wanted = [row["seq"] for row in order]
        rows = self._database.read(
            _CONTENT,
            instance=self._instance,
            wanted=wanted,
            least=min(wanted),
            first=order[0]["at"],
            last=order[-1]["at"],
        ).to_pylist()
        by_seq = {row["seq"]: row for row in rows}
        results = {row["id"]: row for row in rows if row["kind"] == EventKind.TOOL_RESULT}
        asked = self._arguments_of([row["call_id"] for row in rows if not row["input_text"]])
        steps = []
        for position, place in enumerate(order, start):
            if row := by_seq.get(place["seq"]):  # retention may have deleted it since
                row["input_text"] = row["input_text"] or asked.get(row["call_id"])
                late = results.get(digest(row["id"], "result"), row)
                steps.append(
                    row | place | {key: late[key] for key in _RESULT} | {"position": position}
                )
        return steps

    def _arguments_of(self, call_ids: list[int | None]) -> dict[int, str]:
        """Of a call that was declined, only the start has them."""
        if not (wanted := [each for each in call_ids if each is not None]):
            return {}
        starts = self._database.read(
            f"""SELECT call_id, input_text FROM events
                WHERE instance = $instance AND kind = '{EventKind.TOOL_STARTED}'
                    AND call_id IN (SELECT unnest($wanted::BIGINT[]))""",
            instance=self._instance,
            wanted=wanted,
        )
        return {row["call_id"]: row["input_text"] for row in starts.to_pylist()}
