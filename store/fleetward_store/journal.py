"""Stores and loads what the supervisor concluded: incidents, decisions and states."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from fleetward_core.errors import FleetwardError
from fleetward_core.incidents import Decision, Incident, StateInterval, Steer
from fleetward_core.settings.intake import Store
from fleetward_core.stream import Change
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind, Mode, Outcome, Verdict
from fleetward_store.database import Database
from fleetward_store.writer import rewrites


class Journal:
    def __init__(self, database: Database, settings: Store | None = None) -> None:
        self._database = database
        self._rewrites = rewrites(settings or Store())

    def save(
        self,
        incidents: Sequence[Incident] = (),
        decisions: Sequence[Decision] = (),
        states: Sequence[StateInterval] = (),
        steers: Sequence[Steer] = (),
        changes: Sequence[Change] = (),
    ) -> None:
        """Add new rows and replace changed ones, in one transaction."""
        with self._database.transaction() as cursor:
            if changes:
                staged = self._database.stage(cursor, "changes", changes, self._rewrites)
                cursor.execute(f"INSERT INTO changes BY NAME {staged}")
            for table, rows, key in (
                ("incidents", incidents, "id"),
                ("decisions", decisions, "id"),
                ("states", states, "instance, started_at"),
                ("steers", steers, "instance"),
            ):
                if rows:
                    staged = self._database.stage(cursor, table, rows, self._rewrites)
                    cursor.execute(
                        f"""MERGE INTO {table}
                            USING ({staged}) USING ({key})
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

    def incident(self, incident_id: int) -> Incident:
        for incident in self.incidents("WHERE id = $id", id=incident_id):
            return incident
        raise FleetwardError(f"there is no incident {incident_id}; see `fleetward incidents`")

    def open_incidents(self) -> list[Incident]:
        return self.incidents("WHERE closed_at IS NULL")

    def incidents_since(self, since: float) -> list[Incident]:
        """This daemon's own that are open, or closed since then."""
        return self.incidents(
            "WHERE host IS NULL AND (closed_at IS NULL OR closed_at >= to_timestamp($since))",
            since=since,
        )

    def latest_incidents(self, limit: int) -> list[Incident]:
        """Open ones before closed ones, so that a limit never hides what needs a person."""
        return self.incidents("ORDER BY closed_at IS NOT NULL, id DESC LIMIT $limit", limit=limit)

    def decisions(self, incidents: Sequence[Incident]) -> list[Decision]:
        ids = [incident.id for incident in incidents]
        return self._decisions("WHERE incident_id IN (SELECT unnest($ids::BIGINT[]))", ids=ids)

    def lessons(self) -> list[Decision]:
        """This daemon's decisions that were rejected, or whose outcome is known."""
        return self._decisions(
            f"""WHERE (worked IS NOT NULL OR status = '{DecisionStatus.REJECTED}')
                AND incident_id NOT IN (SELECT id FROM incidents WHERE host IS NOT NULL)"""
        )

    def _decisions(self, clause: str, **parameters: object) -> list[Decision]:
        rows = self._database.select("decisions", clause, **parameters).to_pylist()
        for row in rows:
            row["action"] = Action(row["action"])
            row["status"] = DecisionStatus(row["status"])
        return sorted((Decision(**row) for row in rows), key=lambda decision: decision.id)

    def steers(self) -> list[Steer]:
        rows = self._database.select("steers").to_pylist()
        return [Steer(**row | {"mode": row["mode"] and Mode(row["mode"])}) for row in rows]

    def add_past(self, incidents: Sequence[Incident], ids: Iterator[int] | None = None) -> int:
        """Returns how many are new. One that overlaps a stored one of its instance is not."""
        stored: dict[str, list[Incident]] = {}
        for incident in self.incidents():
            stored.setdefault(incident.instance, []).append(incident)
        ids = ids or count(self.next_id("incidents"))
        new = [
            replace(incident, id=next(ids), imported=True)
            for incident in incidents
            if not any(_overlap(incident, other) for other in stored.get(incident.instance, ()))
        ]
        self.save(new)
        return len(new)

    def next_id(self, table: str) -> int:
        found = self._database.read(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")
        return int(found[0][0].as_py())


def _overlap(one: Incident, other: Incident) -> bool:
    return one.detected_at <= other.held_at + 1 and other.detected_at <= one.held_at + 1
