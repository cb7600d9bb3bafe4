"""What the reading commands and the dashboard show, as rows that are ready for JSON."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field

import pyarrow as pa

from fleetward_core.client import Row
from fleetward_core.incidents import Decision, Incident
from fleetward_core.settings import Settings
from fleetward_core.text import iso_time
from fleetward_core.vocabulary import Activity, Outcome, State
from fleetward_store.database import Database
from fleetward_store.instance_summary import InstanceSummary
from fleetward_store.journal import Journal
from fleetward_store.user_query import run_query


@dataclass(frozen=True)
class Queries:
    """Has the reading methods of `DaemonClient`, so a command can take either."""

    database: Database
    settings: Settings
    clock: Callable[[], float]
    instance_summary: InstanceSummary = field(default_factory=InstanceSummary)
    elsewhere: Callable[[], Iterable[Row]] = tuple  # the instances of child daemons

    def status(self, everything: bool = False) -> list[Row]:
        return [self.status_row(row) for row in self.instances() if everything or row["is_open"]]

    def instances(self) -> list[Row]:
        """The census, and whether each instance `is_over`, `is_open` and `is_elsewhere`."""
        troubled = {incident.instance for incident in Journal(self.database).open_incidents()}
        instance_summary = self.instance_summary.take(self.database)
        rows: list[Row] = instance_summary.to_pylist()
        for row in rows:
            exited = row["activity"] == Activity.EXITED if row["state"] else row["ended"]
            gone = self.clock() - (row["last_seen_at"] or 0) > self.settings.detect.forget_s
            row["is_over"] = bool(exited) and row["instance"] not in troubled
            row["is_open"] = not (row["is_over"] or gone or row["imported"])
            row["is_elsewhere"] = False
        blank = dict.fromkeys(
            instance_summary.column_names
        )  # a child of another version may lack a column
        return rows + [blank | row | {"is_elsewhere": True} for row in self.elsewhere()]

    def outline(self) -> Row:
        """How many instances, and which projects and hosts. It reads nothing from the store."""
        own: Row = self.instance_summary.outline()
        rows = list(self.elsewhere())
        places = {key: {*own[key], *(row.get(key) for row in rows)} for key in ("project", "host")}
        named = {key: sorted(filter(None, names)) for key, names in places.items()}
        return {"known": own["known"] + len(rows), **named}

    def incidents(self, limit: int | None = None) -> list[Row]:
        journal = Journal(self.database)
        incidents = journal.incidents() if limit is None else journal.latest_incidents(limit)
        return self._with_decisions(incidents)

    def incidents_where(self, clause: str, **parameters: object) -> list[Row]:
        return self._with_decisions(
            Journal(self.database).incidents(f"WHERE {clause}", **parameters)
        )

    def _with_decisions(self, incidents: list[Incident]) -> list[Row]:
        decisions: dict[int, list[Decision]] = {}
        for decision in Journal(self.database).decisions(incidents) if incidents else ():
            decisions.setdefault(decision.incident_id, []).append(decision)
        return [incident_row(incident, decisions.get(incident.id, ())) for incident in incidents]

    def incident(self, incident_id: int) -> Row:
        """With the screens that were saved, which a listing leaves out."""
        journal = Journal(self.database)
        incident = journal.incident(incident_id)
        decisions = journal.decisions([incident])
        row = incident_row(incident, decisions)
        for shown, decision in zip(row["decisions"], decisions, strict=True):
            shown["screen"] = decision.screen
        return row | {"history": journal.history(incident, decisions)}

    def kpis(self) -> list[Row]:
        import polars as pl

        from fleetward_analytics.kpis import compute_kpis

        tables = ("incidents", "decisions", "states")
        frames = [pl.DataFrame(self.database.select(table)) for table in tables]
        return [asdict(kpi) for kpi in compute_kpis(*frames)]

    def query(self, sql: str) -> bytes:
        table, sink = run_query(self.database, sql), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return bytes(sink.getvalue())

    def status_row(self, instance: Row) -> Row:
        # With no daemon at work, what was true at its last tick is not known any more.
        fresh = self.clock() - (instance["assessed_at"] or 0) <= self.settings.blind_after_s
        if instance["is_over"]:
            state, activity = instance["state"] or State.FINISHED, Activity.EXITED
        elif fresh:
            state, activity = instance["state"], instance["activity"]
        else:
            state, activity = State.UNKNOWN, Activity.UNKNOWN
        return {
            "instance": instance["instance"],
            "client": instance["client"],
            "project": instance["project"],
            "host": instance["host"],
            "task": instance["task"],
            "state": state,
            "state_since": iso_time(
                instance["state_since"] if state == instance["state"] else None
            ),
            "activity": activity,
            "score_drivers": instance["drivers"] if fresh else None,
            **{key: _rounded(instance[key]) if fresh else None for key in ("score", "busy_ratio")},
            **{
                key: instance[key] if instance["reports"] else None
                for key in ("tool_calls", "tool_failures")
            },
            **{key: instance[key] for key in ("input_tokens", "output_tokens", "cost_usd")},
            "last_seen_at": iso_time(instance["last_seen_at"]),
        }


def incident_row(incident: Incident, decisions: Iterable[Decision] = ()) -> Row:
    resolved = incident.outcome == Outcome.RESOLVED
    return {
        "id": incident.id,
        "instance": incident.instance,
        "kind": incident.kind,
        "detectors": incident.detectors,
        "evidence": incident.evidence,
        "confidence": incident.confidence,
        "onset_at": iso_time(incident.onset_at),
        "detected_at": iso_time(incident.detected_at),
        "resolved_at": iso_time(incident.closed_at if resolved else None),
        "closed_at": iso_time(incident.closed_at),
        "outcome": incident.outcome,
        "verdict": incident.verdict,
        "acknowledged_at": iso_time(incident.acknowledged_at),
        "imported": incident.imported,
        "decisions": [_decision_row(decision) for decision in decisions],
    }


def _decision_row(decision: Decision) -> Row:
    return {
        key: iso_time(value) if key.endswith("_at") else value
        for key, value in asdict(decision).items()
        if key not in ("incident_id", "screen")
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
