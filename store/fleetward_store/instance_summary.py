"""Summarises each instance: its main run's task and totals, and its last assessed state.

Events are only ever added, and are committed in the order of `seq`. So an instance is added up when
it is first asked for, its totals are kept, and later calls read only the events that are new.
"""

import threading
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fleetward_store.database import Cursor, Database
from fleetward_store.instance_index import InstanceIndex
from fleetward_store.run_totals import COUNTS, RunTotals, add_up, is_among, joined, merged

_INSTANCES_AT_ONCE = 10_000  # bounds the memory of the first call on a long history

_OF_THE_INSTANCE = merged(
    *("client", "host", "reports", "imported", "has_pane", "has_requests", "word", "word_at"),
    *("job", "role", "first_seen_at", "last_seen_at", "occurred_at", "ended_at"),
    *("rested_at", "worked_at"),
)
_SUMMARY = f"""
    WITH by_state AS (
        SELECT instance, min(started_at) AS first_at, max(started_at) AS last_at,
            max(ended_at) AS left_at
        FROM states WHERE instance IN (SELECT instance FROM runs) GROUP BY instance, state
    ), current_state AS (  -- the present state began when the one before it was last left
        SELECT instance, max(last_at) AS started_at,
            coalesce(max(left_at, 2)[2], min(first_at)) AS since
        FROM by_state GROUP BY instance
    ), latest AS MATERIALIZED (
        SELECT * EXCLUDE (imported) FROM states JOIN current_state USING (instance, started_at)
    ), whole AS (
        SELECT instance, {_OF_THE_INSTANCE},
            arg_max(told_project, seq) AS told_project, list(DISTINCT project) AS projects
        FROM runs GROUP BY instance
    ), pane AS (
        SELECT instance, arg_max(folder, seq) AS folder,
            if(arg_max(has_exited, seq), NULL, max(since) FILTER (has_exited)) AS replaced_at
        FROM panes GROUP BY instance
    ), tops AS (
        SELECT *, began_at < max(last_call_at) OVER (
                PARTITION BY instance ORDER BY began_at, run ROWS UNBOUNDED PRECEDING EXCLUDE GROUP
            ) AS is_concurrent
        FROM runs WHERE depth = 0
    ), main AS (  -- the one that the last tick found, unless another has begun since
        SELECT instance, tops.run, project, began_at, stepped_at, count(*) OVER own = 1 AS is_alone,
            bool_or(is_concurrent) OVER own AS has_concurrent
        FROM tops LEFT JOIN latest USING (instance)
        WINDOW own AS (PARTITION BY instance)
        QUALIFY 1 = row_number() OVER (
            own ORDER BY (first_seen_at > latest.ended_at) IS TRUE DESC,
                (tops.run = latest.run) IS TRUE DESC, stepped_at DESC NULLS LAST, seq DESC
        )
    ), at_work AS (  -- in the chosen project, beside a later run of another
        SELECT DISTINCT instance, true AS is_at_work FROM runs AS own
        WHERE project = $project AND worked_at > coalesce(rested_at, '-infinity')
            AND last_call_at > (
                SELECT min(first_call_at) FROM runs AS other JOIN whole USING (instance)
                WHERE other.instance = own.instance AND other.told_project = whole.told_project
            )
    ), shown AS (
        SELECT whole.*, main.run AS main_run,
            main.run IS NULL OR (NOT has_pane AND (has_requests OR has_concurrent)) IS TRUE
                AS counts_all_runs,
            -- Its pane has another process now, which has not named its conversation yet.
            NOT counts_all_runs AND (replaced_at > stepped_at) IS TRUE AS is_fresh,
            CASE WHEN counts_all_runs AND is_at_work THEN $project
                WHEN counts_all_runs THEN coalesce(told_project, folder)
                WHEN is_fresh THEN folder ELSE main.project END AS project_now,
            $project::VARCHAR IS NOT NULL AND project_now IS DISTINCT FROM $project AS has_moved_on,
            -- The requests of a pane's earlier process, in another folder, are not this one's.
            coalesce($project, if(project_now = folder, folder, NULL)) AS counted_project,
            counts_all_runs OR NOT is_fresh AND (is_alone OR word_at >= began_at) AS keeps_word
        FROM whole LEFT JOIN main USING (instance) LEFT JOIN pane USING (instance)
            LEFT JOIN at_work USING (instance)
    ), counted AS (
        SELECT instance, {merged(*COUNTS)}, max(runs.last_seen_at) AS last_seen_at,
            arg_max(prompt, prompt_seq) FILTER (parent_run IS NULL OR run IS NULL) AS prompt,
            arg_min(first_prompt, runs.began_at) FILTER (parent_run IS NULL) AS first_prompt,
            arg_max(runs.job, seq) FILTER (parent_run IS NULL) AS job,
            arg_max(root, runs.occurred_at) FILTER (depth = 0) AS root
        FROM runs JOIN shown USING (instance)
        WHERE if(counts_all_runs OR has_moved_on,
            counted_project IS NULL OR project = counted_project, root = main_run AND NOT is_fresh)
        GROUP BY instance
    ), starts AS (
        SELECT instance, project, epoch(began_at) AS since FROM runs
        WHERE depth = 0 OR run IS NULL AND told_project IS NOT NULL
        UNION ALL
        SELECT instance, folder, epoch(since) FROM panes JOIN whole USING (instance)
        WHERE told_project IS NULL AND folder IS NOT NULL
    ), periods AS (
        SELECT instance, list({{'project': project, 'since': since}} ORDER BY since) AS periods
        FROM (
            FROM starts WINDOW own AS (PARTITION BY instance ORDER BY since, project)
            QUALIFY lag(since) OVER own IS NULL OR project IS DISTINCT FROM lag(project) OVER own
        ) GROUP BY instance
    )
    SELECT
        instance, client, host, if(has_moved_on, $project, project_now) AS project,
        coalesce(if(imported, first_prompt, prompt),
            if(keeps_word AND NOT has_moved_on, word, NULL), counted.job, shown.job) AS task,
        role, reports, imported, coalesce(tool_calls, 0) AS tool_calls,
        coalesce(tool_failures, 0) AS tool_failures, input_tokens, output_tokens, cost_usd,
        epoch(first_seen_at) AS first_seen_at,
        epoch(coalesce(if(has_moved_on, counted.last_seen_at, NULL), shown.last_seen_at))
            AS last_seen_at,
        shown.ended_at = occurred_at
            OR imported AND rested_at >= coalesce(worked_at, rested_at) AS ended,
        state, activity, score, busy_ratio, drivers, epoch(latest.ended_at) AS assessed_at,
        epoch(since) AS state_since, waiting_for, context_tokens, context_share, cost_per_hour,
        CASE WHEN has_moved_on THEN root WHEN counts_all_runs THEN coalesce(latest.run, main_run)
            WHEN NOT is_fresh THEN main_run END AS run,
        has_moved_on, counts_all_runs, counted_project, coalesce(periods, []) AS periods,
        list_sort(list_distinct(projects || [each.project FOR each IN coalesce(periods, [])]))
            AS projects
    FROM shown LEFT JOIN counted USING (instance) LEFT JOIN latest USING (instance)
        LEFT JOIN periods USING (instance)
    WHERE shown.last_seen_at IS NOT NULL  -- leaves out board tasks, which have only our own events
    ORDER BY instance
"""


class InstanceSummary:
    """Caches the totals of one store. Threads can share it."""

    def __init__(self) -> None:
        self._index: InstanceIndex | None = None
        self._totals: RunTotals | None = None
        self._counted_to = 0
        self._outline: dict[str, object] = {"known": 0, "project": [], "host": []}
        self._lock = threading.Lock()

    def take(
        self, database: Database, project: str | None = None, names: Sequence[str] | None = None
    ) -> pa.Table:
        """Returns one row for each of these instances, or of all, with its latest state.

        The totals are of its main run and that run's sub-agents; a server's are of all its runs.
        An instance that is not in `project` now has `has_moved_on`, and its totals there.
        """
        totals = self.totals(database, names)
        with database.snapshot(whole=["states"]) as cursor:
            cursor.register("runs", totals.runs)
            cursor.register("panes", totals.panes)
            return cursor.sql(_SUMMARY, params={"project": project}).to_arrow_table()

    def totals(self, database: Database, names: Sequence[str] | None = None) -> RunTotals:
        """Returns the present totals of these instances, or of all."""
        with self._lock, database.snapshot(whole=()) as cursor:
            index = self._catch_up(cursor)
            if names is None:
                return self._add_up(cursor, index, index.rows)
            totals = self._add_up(cursor, index, index.rows.filter(is_among(names)))
        return totals.where(is_among(names))

    def catch_up(self, database: Database) -> InstanceIndex:
        """Brings the index and the outline up to date."""
        with self._lock, database.snapshot(whole=()) as cursor:
            return self._catch_up(cursor)

    def refresh_outline(self, database: Database) -> None:
        """Never waits, since another thread may take seconds to add up a long history."""
        if self._lock.acquire(blocking=False):
            try:
                with database.snapshot(whole=()) as cursor:
                    self._catch_up(cursor)
            finally:
                self._lock.release()

    def outline(self) -> dict[str, object]:
        """Returns the instance count, projects and hosts as of the last other call."""
        return self._outline

    def _catch_up(self, cursor: Cursor) -> InstanceIndex:
        index = (self._index or InstanceIndex.empty(cursor)).with_new_events(cursor)
        if index is self._index:
            return index
        # Of several projects that an instance has named, only its totals say which have a run.
        has_one = pc.field("min_project") == pc.field("max_project")
        projects = set(index.rows.filter(has_one)["min_project"].unique().to_pylist())
        if len(others := index.rows.filter(~has_one)):
            runs = self._add_up(cursor, index, others).runs.select(["instance", "project"])
            projects.update(runs.filter(is_among(others["instance"]))["project"].to_pylist())
        self._index, self._outline = (
            index,
            {
                "known": len(index.rows),
                "project": sorted(filter(None, projects)),
                "host": sorted(filter(None, index.rows["host"].unique().to_pylist())),
            },
        )
        return index

    def _add_up(self, cursor: Cursor, index: InstanceIndex, wanted: pa.Table) -> RunTotals:
        """Adds new events to the totals that are kept, and adds up the wanted ones that are not."""
        earlier = self._totals = self._totals or add_up(cursor, "false", {})
        is_kept = is_among(earlier.totals["instance"])
        changed = index.rows.filter(pc.field("seq") > self._counted_to).filter(is_kept)
        missing = wanted.filter(~is_kept).sort_by("first_seq")
        parts = [earlier.where(~is_among(changed["instance"])) if len(changed) else earlier]
        for instances, after in ((changed, self._counted_to), (missing, 0)):
            for start in range(0, len(instances), _INSTANCES_AT_ONCE):
                cursor.register("wanted", some := instances.slice(start, _INSTANCES_AT_ONCE))
                first = max(pc.min(some["first_seq"]).as_py(), after + 1)
                condition = f"""seq BETWEEN {first} AND {pc.max(some["seq"])}
                    AND instance IN (SELECT instance FROM wanted)"""
                own = earlier.where(is_among(some["instance"]))
                parts.append(add_up(cursor, condition, {}, own))
        self._totals, self._counted_to = joined(parts), index.last_seq
        return self._totals
