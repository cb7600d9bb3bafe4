"""Stores and loads what the supervisor concluded: incidents, decisions and states."""

from collections.abc import Sequence

from fleetward_core.incidents import Decision, Incident, StateInterval
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind, Outcome, Verdict
from fleetward_store.database import Database


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(
        self,
        incidents: Sequence[Incident] = (),
        decisions: Sequence[Decision] = (),
        states: Sequence[StateInterval] = (),
    ) -> None:
        """Add new rows and replace changed ones, in one transaction."""
        with self._database.transaction() as cursor:
            for table, rows, key in (
                ("incidents", incidents, "id"),
                ("decisions", decisions, "id"),
                ("states", states, "instance, started_at"),
            ):
                if rows:
                    cursor.execute(
                        f"""MERGE INTO {table}
                            USING ({self._database.stage(cursor, table, rows)}) USING ({key})
                            WHEN MATCHED THEN UPDATE BY NAME
                            WHEN NOT MATCHED THEN INSERT BY NAME"""
                    )

    def incidents(self, clause: str = "", **parameters: object) -> list[Incident]:
        rows = self._database.select("incidents", clause, **parameters).to_pylist()
        for row in rows:
            row["kind"] = IncidentKind(row["kind"])
            row["outcome"] = row["outcome"] and Outcome(row["outcome"])
            row["verdict"] = row["verdict"] and Verdict(row["verdict"])
        return sorted((Incident(**row) for row in rows), key=lambda incident: incident.id)

    def incident(self, incident_id: int) -> Incident | None:
        return next(iter(self.incidents("WHERE id = $id", id=incident_id)), None)

    def open_incidents(self) -> list[Incident]:
        return self.incidents("WHERE closed_at IS NULL")

    def incidents_since(self, since: float) -> list[Incident]:
        """Those that are open, or closed since then."""
        return self.incidents(
            "WHERE closed_at IS NULL OR closed_at >= to_timestamp($since)", since=since
        )

    def latest_incidents(self, limit: int) -> list[Incident]:
        """Open ones before closed ones, so that a limit never hides what needs a person."""
        return self.incidents("ORDER BY closed_at IS NOT NULL, id DESC LIMIT $limit", limit=limit)

    def decisions(self, incidents: Sequence[Incident]) -> list[Decision]:
        first = min((incident.id for incident in incidents), default=0)
        wanted = {incident.id for incident in incidents}
        table = self._database.select("decisions", "WHERE incident_id >= $first", first=first)
        rows = [row for row in table.to_pylist() if row["incident_id"] in wanted]
        for row in rows:
            row["action"] = Action(row["action"])
            row["status"] = DecisionStatus(row["status"])
        return sorted((Decision(**row) for row in rows), key=lambda decision: decision.id)

    def next_id(self, table: str) -> int:
        found = self._database.read(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")
        return int(found[0][0].as_py())
