"""Reads instances, incidents and KPIs from the store, for the API's routes and for the CLI."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field

import pyarrow as pa

from fleetward.api.incident_rows import incident_row
from fleetward.api.selection import ProjectPeriod, Selection
from fleetward_analytics.state.totals import WINDOW_S
from fleetward_core.client import Row
from fleetward_core.formatting.state_symbols import TROUBLED
from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import Settings
from fleetward_core.text import iso_time
from fleetward_core.views import parse
from fleetward_core.views.status import IncidentRow, InstanceStatus
from fleetward_core.vocabulary import Activity, State
from fleetward_store.database import Database
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.journal import Journal
from fleetward_store.user_query import run_query

_FINISHED: Row = {
    "is_over": True,
    "is_open": False,
    **dict.fromkeys(("state", "state_since", "activity", "score", "busy_ratio", "drivers")),
    **dict.fromkeys(("context_tokens", "context_share")),
}
_SPENT = """
    SELECT instance, sum(cost_usd) AS cost_usd FROM events
    JOIN (SELECT unnest($names::VARCHAR[]) AS instance, unnest($projects::VARCHAR[]) AS counted)
        USING (instance)
    WHERE occurred_at > to_timestamp($since) AND cost_usd IS NOT NULL
        AND coalesce(project = counted, true)
    GROUP BY instance
"""


@dataclass(frozen=True, kw_only=True)
class InstanceRecord:
    """An instance's totals and its last assessment. Times are Unix seconds."""

    instance: str
    client: str | None
    host: str | None
    project: str | None
    task: str | None
    reports: bool | None  # it sends telemetry, without which calls cannot be counted
    imported: bool | None
    tool_calls: int | None
    tool_failures: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    first_seen_at: float | None
    last_seen_at: float | None
    state: str | None
    activity: str | None
    score: float | None
    busy_ratio: float | None
    drivers: list[str] | None
    assessed_at: float | None
    state_since: float | None
    run: str | None
    waiting_for: str | None
    context_tokens: int | None
    context_share: float | None
    cost_per_hour: float | None
    # A child daemon of the first release sends none of these three.
    role: str | None
    projects: list[str] | None  # all that it has worked in
    periods: list[ProjectPeriod] | None
    is_over: bool  # it has exited, and has no open incident
    is_open: bool  # it is not over, long gone or imported
    is_elsewhere: bool  # it belongs to a child daemon


@dataclass(frozen=True)
class Queries:
    """The read side of the store.

    `status`, `incidents`, `incident`, `kpis` and `query` return what `DaemonClient`'s methods of
    those names do, so a command can take either object. The views use the typed methods.
    """

    database: Database
    settings: Settings
    clock: Callable[[], float]
    instance_summary: InstanceSummary = field(default_factory=InstanceSummary)
    elsewhere: Callable[[], Iterable[Row]] = tuple  # the instances of child daemons
    branch_of: Callable[[str], str | None] | None = None  # known only while panes are watched

    def status(self, everything: bool = False, project: str | None = None) -> list[Row]:
        return [vars(status) for status in self.statuses(everything, project)]

    def incidents(self, limit: int | None = None, project: str | None = None) -> list[Row]:
        """Prefers open incidents to closed ones, so a limit never hides what needs a person."""
        chosen = self.selection(project)
        rows = self.incidents_where(
            f"{chosen.condition('incidents')} ORDER BY closed_at IS NOT NULL, id DESC LIMIT $limit",
            limit=limit,
            **chosen.parameters,
        )
        return [asdict(row) for row in rows]

    def incident(self, incident_id: int) -> Row:
        """Includes the history and the saved screens, which a listing leaves out."""
        journal = Journal(self.database)
        incident = journal.incident(incident_id)
        decisions = journal.decisions([incident])
        row = asdict(incident_row(incident, decisions))
        for shown, decision in zip(row["decisions"], decisions, strict=True):
            shown["screen"] = decision.screen
        return row | {"history": journal.history(incident, decisions)}

    def kpis(self, project: str | None = None) -> list[Row]:
        import polars as pl

        from fleetward_analytics.kpis import compute_kpis

        database, chosen = self.database, self.selection(project)
        times = "epoch(started_at) AS started_at, epoch(ended_at) AS ended_at"
        tables = (
            database.select(
                "incidents", f"WHERE {chosen.condition('incidents')}", **chosen.parameters
            ),
            database.select("decisions"),
            database.read(
                f"SELECT * REPLACE ({times}) FROM {chosen.rows('states')}", **chosen.parameters
            ),
        )
        return [asdict(kpi) for kpi in compute_kpis(*map(pl.DataFrame, tables))]

    def query(self, sql: str) -> bytes:
        table, sink = run_query(self.database, sql), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return bytes(sink.getvalue())

    def instances(self, project: str | None = None, names: list[str] | None = None) -> list[Row]:
        """This host's instances of these names, or all, and those of child daemons.

        One that has left `project` is shown as it was there: finished, with that project's totals.
        """
        troubled = {incident.instance for incident in Journal(self.database).open_incidents()}
        summary = self.instance_summary.take(self.database, project, names)
        rows: list[Row] = summary.to_pylist()
        self._set_rates([row for row in rows if row["counts_all_runs"]])
        for row in rows:
            del row["counts_all_runs"], row["counted_project"]
            if row["imported"]:
                row |= _as_recording_ended(row)
            exited = row["activity"] == Activity.EXITED if row["state"] else row["ended"]
            gone = (row["last_seen_at"] or 0) < self._forgotten_before()
            row["is_over"] = bool(exited) and row["instance"] not in troubled
            row["is_open"] = not (row["is_over"] or gone or row["imported"])
            row["is_elsewhere"] = False
            if row.pop("has_moved_on"):
                row |= _FINISHED if project in row["projects"] else {"project": None}
        blank = dict.fromkeys(summary.column_names)  # a child of another version may lack a column
        return rows + [blank | row | {"is_elsewhere": True} for row in self.elsewhere()]

    def recent_instances(self) -> list[Row]:
        """The instances that are not long gone, as a child daemon sends them to its parent."""
        index = self.instance_summary.catch_up(self.database)
        return self.instances(names=index.names_seen(self._forgotten_before()))

    def instance_records(
        self, project: str | None = None, names: list[str] | None = None
    ) -> list[InstanceRecord]:
        return parse(list[InstanceRecord], self.instances(project, names))

    def latest_records(self, since: float, most: int) -> tuple[list[InstanceRecord], int, int]:
        """Reads the open instances, and so many of the latest that were seen since then.

        Also returns how many were left out: of those seen since then, and of all on record.
        """
        index = self.instance_summary.catch_up(self.database)
        seen = index.names_seen(since)
        names = {*index.open_names(self.database, self._forgotten_before()), *seen[:most]}
        records = self.instance_records(names=list(names))
        return records, len(set(seen) - names), index.count_seen() - len(names)

    def selection(
        self,
        project: str | None,
        host: str | None = None,
        known: list[InstanceRecord] | None = None,
    ) -> Selection:
        """What belongs to a project and a host. `known` saves reading the instances again."""
        if project is None and host is None:
            return Selection()
        known = self.instance_records() if known is None else known
        records = [record for record in known if host in (None, record.host)]
        if project is None:
            return Selection([record.instance for record in records])
        records = [each for each in records if project in (each.project, *(each.projects or ()))]
        shared = {
            each.instance: each.periods
            for each in records
            if each.periods and (len(each.periods) > 1 or each.projects != [project])
        }
        runs = self.instance_summary.totals(self.database, list(shared)).runs
        return Selection.of_project([each.instance for each in records], project, runs, shared)

    def remote_names(self) -> set[str]:
        """The names of the instances of child daemons."""
        return {row["instance"] for row in self.elsewhere()}

    def outline(self) -> Row:
        """The `known`, `project` and `host` fields of `DaemonStatus`, without reading the store."""
        own: Row = self.instance_summary.outline()
        rows = list(self.elsewhere())
        places = {key: {*own[key], *(row.get(key) for row in rows)} for key in ("project", "host")}
        named = {key: sorted(filter(None, names)) for key, names in places.items()}
        return {"known": own["known"] + len(rows), **named}

    def statuses(
        self, everything: bool = False, project: str | None = None
    ) -> list[InstanceStatus]:
        index = self.instance_summary.catch_up(self.database)
        names = None if everything else index.open_names(self.database, self._forgotten_before())
        known = self.instance_records(project, names)
        records = [each for each in known if project in (None, each.project)]
        return [self.status_of(record) for record in records if everything or record.is_open]

    def status_of(self, record: InstanceRecord) -> InstanceStatus:
        # An old assessment means that no daemon is ticking, so the present state is unknown.
        is_fresh = self.clock() - (record.assessed_at or 0) <= self.settings.blind_after_s
        state: str = State.UNKNOWN
        activity: str = Activity.UNKNOWN
        if record.is_over:
            state, activity = record.state or State.FINISHED, Activity.EXITED
        elif is_fresh:
            state, activity = record.state or state, record.activity or activity
        is_alive = state != State.DEAD and activity != Activity.EXITED
        return InstanceStatus(
            instance=record.instance,
            client=record.client,
            project=record.project,
            host=record.host,
            task=record.task,
            state=state,
            state_since=iso_time(record.state_since if state == record.state else None),
            activity=activity,
            score_drivers=record.drivers if is_fresh else None,
            score=_rounded(record.score) if is_fresh else None,
            busy_ratio=_rounded(record.busy_ratio) if is_fresh and is_alive else None,
            tool_calls=record.tool_calls if record.reports else None,
            tool_failures=record.tool_failures if record.reports else None,
            input_tokens=record.input_tokens,
            output_tokens=record.output_tokens,
            cost_usd=record.cost_usd,
            last_seen_at=iso_time(record.last_seen_at),
            run=record.run,
            role=record.role,
            waiting_for=record.waiting_for if is_fresh and is_alive else None,
            context_tokens=record.context_tokens,
            context_share=_rounded(record.context_share),
            cost_per_hour=_rounded(record.cost_per_hour) if is_fresh and is_alive else None,
            branch=self.branch_of(record.instance) if self.branch_of and record.is_open else None,
        )

    def incidents_where(self, clause: str, **parameters: object) -> list[IncidentRow]:
        return self._with_decisions(
            Journal(self.database).incidents(f"WHERE {clause}", **parameters)
        )

    def _set_rates(self, servers: list[Row]) -> None:
        """A tick gives the main run's spending rate, but a server's row is of all its requests."""
        since = self.clock() - WINDOW_S
        recent = {
            row["instance"]: row
            for row in servers
            if row["cost_usd"] is not None and (row["last_seen_at"] or 0) > since
        }
        if recent:
            projects = [row["counted_project"] for row in recent.values()]
            spent = self.database.read(_SPENT, names=list(recent), projects=projects, since=since)
            for each in spent.to_pylist():
                recent[each["instance"]]["cost_per_hour"] = each["cost_usd"] * 3600 / WINDOW_S

    def _forgotten_before(self) -> float:
        return self.clock() - self.settings.detect.forget_s

    def _with_decisions(self, incidents: list[Incident]) -> list[IncidentRow]:
        decisions: dict[int, list[Decision]] = {}
        for decision in Journal(self.database).decisions(incidents) if incidents else ():
            decisions.setdefault(decision.incident_id, []).append(decision)
        return [incident_row(incident, decisions.get(incident.id, ())) for incident in incidents]


def _as_recording_ended(row: Row) -> Row:
    """An imported run ends in its trouble, at rest, or in mid-turn with its state unknown."""
    is_current = (row["assessed_at"] or 0) >= (row["last_seen_at"] or 0)
    if is_current and row["state"] in TROUBLED:
        return {"activity": Activity.EXITED}
    return {"state": None, "activity": None}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
