"""Counts tokens, cost and incidents by project, client and model, for `/metrics`.

Counting starts with the daemon, and nothing is counted twice or moved, so no counter ever falls.
"""

from collections import defaultdict

import pyarrow as pa

from fleetward.api.queries import Queries
from fleetward_core.client import Row
from fleetward_core.events import EventKind, Origin
from fleetward_store.run_totals import RUN, TOLD_PROJECT

LABELS = ("project", "client", "model")
AMOUNTS = ("model_calls", "input_tokens", "output_tokens", "cost_usd")
MAX_LABEL_SETS = 200

_OTHER = ("(other)",) * len(LABELS)

_EVENTS = f"""
    SELECT *, {RUN} AS run_key, {TOLD_PROJECT} AS told_project,
        if(kind = '{EventKind.MODEL_CALL}', name, NULL) AS model
    FROM events WHERE origin <> '{Origin.IMPORT}'"""
# For rows with `instance` and `run_key`. An agent in a pane may not say what its project is.
_WITH_PROJECTS = """
    LEFT JOIN (
        SELECT instance, run AS run_key, project AS run_project FROM runs WHERE run IS NOT NULL
    ) USING (instance, run_key)
    LEFT JOIN (
        SELECT instance, arg_max(project, seq) AS last_project FROM runs GROUP BY instance
    ) USING (instance)"""
_PROJECT = "coalesce(told_project, run_project, last_project) AS project"
_NEW_INSTANCES = f"SELECT DISTINCT instance FROM ({_EVENTS} AND seq > $after AND seq <= $last)"
_NEW_USAGE = f"""
    SELECT {_PROJECT}, client, model,
        count(*) FILTER (kind = '{EventKind.MODEL_CALL}') AS model_calls,
        sum(input_tokens)::DOUBLE AS input_tokens, sum(output_tokens)::DOUBLE AS output_tokens,
        sum(cost_usd) AS cost_usd
    FROM ({_EVENTS} AND seq > $after AND seq <= $last) {_WITH_PROJECTS}
    WHERE model IS NOT NULL OR coalesce(input_tokens, output_tokens, cost_usd) IS NOT NULL
    GROUP BY ALL ORDER BY min(seq)"""
_NEW_INCIDENTS = """
    SELECT id, kind, instance, run, detected_at FROM incidents
    WHERE NOT imported AND id > $after AND id NOT IN (SELECT unnest($counted::BIGINT[]))"""
# The run's own latest events name an incident's labels, or else its instance's do.
_LABELLED_INCIDENTS = f"""
    WITH named AS (
        SELECT new.id, new.kind, instance, new.run AS run_key,
            arg_max(told_project, rank) FILTER (known.run_key = new.run) AS told_project,
            arg_max(client, rank) AS client, arg_max(model, rank) AS model
        FROM new LEFT JOIN ({_EVENTS} AND instance IN (SELECT instance FROM new)) AS known
            USING (instance),
            LATERAL (SELECT ((known.run_key = new.run) IS TRUE, received_at <= detected_at, seq)
                AS rank)
        GROUP BY ALL
    )
    SELECT id, kind, {_PROJECT}, client, model FROM named {_WITH_PROJECTS} ORDER BY id"""

Key = tuple[str, ...]


class Usage:
    """Label sets beyond the first MAX_LABEL_SETS share one. Use it from one thread."""

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._label_sets: set[Key] = set()
        self._counted_to = self._last("seq", "events")
        self._incidents_before = self._last("id", "incidents")
        self._counted_incidents: list[int] = []
        self.amounts = {name: defaultdict[Key, float](float) for name in AMOUNTS}
        self.incidents = defaultdict[Key, float](float)  # the last label is the kind

    def catch_up(self) -> None:
        last = self._last("seq", "events")
        if last > self._counted_to:
            bounds = {"after": self._counted_to, "last": last}
            active = self._queries.database.read(_NEW_INSTANCES, **bounds)
            for row in self._with_runs(_NEW_USAGE, active, **bounds):
                key = self._key(row)
                for name in AMOUNTS:
                    if row[name] is not None:
                        self.amounts[name][key] += row[name]
            self._counted_to = last
        new = self._queries.database.read(
            _NEW_INCIDENTS, after=self._incidents_before, counted=self._counted_incidents
        )
        for row in self._with_runs(_LABELLED_INCIDENTS, new, new=new) if len(new) else ():
            self.incidents[*self._key(row), row["kind"]] += 1
            self._counted_incidents.append(row["id"])

    def _with_runs(self, sql: str, instances: pa.Table, **parameters: object) -> list[Row]:
        database, names = self._queries.database, instances["instance"].to_pylist()
        runs = self._queries.instance_summary.totals(database, names).runs
        return list(database.read(sql, runs=runs, **parameters).to_pylist())

    def _key(self, row: Row) -> Key:
        key = tuple(row[label] or "" for label in LABELS)
        if len(self._label_sets) < MAX_LABEL_SETS:
            self._label_sets.add(key)
        return key if key in self._label_sets else _OTHER

    def _last(self, column: str, table: str) -> int:
        [row] = self._queries.database.read(f"SELECT max({column}) AS n FROM {table}").to_pylist()
        return int(row["n"] or 0)
