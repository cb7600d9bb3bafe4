"""Saves and loads the supervisor's records: incidents, decisions, states and overrides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import orjson

from fleetward_core.client import Row
from fleetward_core.errors import FleetwardError
from fleetward_core.events import EventKind, Origin
from fleetward_core.incidents import Decision, Incident, Override, StateInterval
from fleetward_core.settings.intake import StoreSettings
from fleetward_core.stream import Change
from fleetward_core.text import iso_time
from fleetward_core.vocabulary import Action, DecisionStatus, IncidentKind, Mode, Outcome, Verdict
from fleetward_store.database import KEYS, Database, UnsavedRows
from fleetward_store.writer import rewrites

FALSE_ALARMS = f"(SELECT id FROM incidents WHERE verdict = '{Verdict.WRONG}')"

_CONFIRMING_S = 1  # confirming a delivery takes up to this long
_REPEATS_WITHIN_S = 1800  # repeating a call from up to this long before a fault is not new work


@dataclass(frozen=True)
class RemedyHistory:
    """The past decisions and incidents from which the remedies' success rates are computed."""

    decisions: list[Decision]  # this daemon's decisions that were rejected or have a known outcome
    false_alarms: set[int]  # incident ids
    reached_at: Callable[[Decision], float]
    first_work_at: Callable[[Incident], float]


class Journal:
    """Reads and writes the supervisor's tables as dataclasses."""

    def __init__(self, database: Database, settings: StoreSettings | None = None) -> None:
        self._database = database
        self._rewrites = rewrites(settings or StoreSettings())

    def save(
        self,
        incidents: Sequence[Incident] = (),
        decisions: Sequence[Decision] = (),
        states: Sequence[StateInterval] = (),
        overrides: Sequence[Override] = (),
        changes: Sequence[Change] = (),
    ) -> None:
        """Add new rows and replace changed ones, in one transaction."""
        with self._database.journal_lock, self._database.transaction() as cursor:
            if changes:
                staged = self._database.stage(cursor, "changes", changes, self._rewrites)
                cursor.execute(f"INSERT INTO changes BY NAME {staged}")
            for table, rows in (
                ("incidents", incidents),
                ("decisions", decisions),
                ("states", states),
                ("steers", overrides),
            ):
                if rows:
                    staged = self._database.stage(cursor, table, rows, self._rewrites)
                    cursor.execute(
                        f"""MERGE INTO {table}
                            USING ({staged}) USING ({KEYS[table]})
                            WHEN MATCHED THEN UPDATE BY NAME
                            WHEN NOT MATCHED THEN INSERT BY NAME"""
                    )

    def show_unsaved(
        self, incidents: Sequence[Incident], states: Sequence[StateInterval], observed_at: float
    ) -> None:
        """Lets this process's readers see these rows, in place of any shown before."""
        by_table: dict[str, Sequence[object]] = {"incidents": incidents, "states": states}
        self._database.unsaved = UnsavedRows(by_table, observed_at, self._rewrites)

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
        """Returns this daemon's own incidents that are open, or closed after `since`."""
        return self.incidents(
            "WHERE host IS NULL AND (closed_at IS NULL OR closed_at >= to_timestamp($since))",
            since=since,
        )

    def decisions(self, incidents: Sequence[Incident]) -> list[Decision]:
        """Returns the incidents' decisions. `worked` is None for those of a false alarm.

        The stored result stays, because a verdict can be taken back while no daemon runs.
        """
        ids = [incident.id for incident in incidents]
        wrong = {incident.id for incident in incidents if incident.verdict == Verdict.WRONG}
        found = self._decisions("WHERE incident_id IN (SELECT unnest($ids::BIGINT[]))", ids=ids)
        return [replace(d, worked=None) if d.incident_id in wrong else d for d in found]

    def remedy_history(self) -> RemedyHistory:
        decisions = self._decisions(
            f"""WHERE (worked IS NOT NULL OR status = '{DecisionStatus.REJECTED}')
                AND incident_id NOT IN (SELECT id FROM incidents WHERE host IS NOT NULL)"""
        )
        false_alarms = self._database.read(FALSE_ALARMS)["id"].to_pylist()
        return RemedyHistory(decisions, set(false_alarms), self.reached_at, self.first_work_at)

    def reached_at(self, act: Decision) -> float:
        """Returns when a remedy reached the agent, by its echo or by our record of delivery."""
        acted_at = act.acted_at or act.created_at
        [first] = self._database.read(
            f"""SELECT epoch(min(occurred_at) FILTER (kind = '{EventKind.NUDGE}')) AS echoed_at,
                    epoch(min(occurred_at) FILTER (kind = '{EventKind.DELIVERY}' AND name = $name))
                        - {_CONFIRMING_S} AS delivered_at
                FROM events WHERE instance = $instance
                    AND received_at >= to_timestamp($at) AND occurred_at >= to_timestamp($at)""",
            instance=act.instance,
            name=f"{act.action} {act.ladder}",
            at=acted_at,
        ).to_pylist()
        return max(acted_at, min(filter(None, first.values()), default=acted_at))

    def first_work_at(self, incident: Incident) -> float:
        """Returns when new work first followed a resolved incident.

        This can be before `closed_at`, which is the last of the new work that one tick brought.
        """
        closed_at = incident.closed_at or incident.held_at
        # With no call at `closed_at`, the sender's clock is not ours and its times do not compare.
        found = self._database.read(
            f"""SELECT min(first_at) FROM (
                    SELECT epoch(min(occurred_at)) AS first_at,
                        epoch(min(received_at)) AS seen_at
                    FROM events WHERE instance = $instance AND kind = '{EventKind.TOOL_CALL}' AND ok
                        AND received_at >= to_timestamp($onset_at - {_REPEATS_WITHIN_S})
                    GROUP BY call_shape, result_shape)
                WHERE seen_at > $held_at AND first_at > $onset_at
                HAVING bool_or(abs(first_at - $closed_at) < 0.001)""",
            instance=incident.instance,
            onset_at=incident.onset_at,
            held_at=incident.held_at,
            closed_at=closed_at,
        )
        return float(min([closed_at, *found[0].to_pylist()]))

    def history(self, incident: Incident, decisions: Sequence[Decision]) -> list[Row]:
        """The changes of an incident and of its decisions, oldest first, each with its time."""
        rows = self._database.read(
            """SELECT type, epoch(occurred_at) AS at, data FROM changes
               WHERE type IN ('incident', 'decision') AND occurred_at >= to_timestamp($since)
                   AND (data ->> 'incident') = $id
               ORDER BY seq""",
            since=incident.onset_at - 1,
            id=str(incident.id),
        ).to_pylist()
        acts, changes = {decision.id: decision for decision in decisions}, []
        for row in rows:
            data, at = orjson.loads(row["data"]), row["at"]
            # A result is stored by the next tick, which can be after the work that it brought.
            if (act := acts.get(data.get("decision"))) and act.acted_at:
                if data["status"] == DecisionStatus.CONFIRMED:
                    at = min(at, self.reached_at(act))
                elif data["status"] == DecisionStatus.ACTING:
                    at = min(at, act.acted_at)
            changes.append(data | {"type": row["type"], "at": iso_time(at)})
        return changes

    def _decisions(self, clause: str, **parameters: object) -> list[Decision]:
        rows = self._database.select("decisions", clause, **parameters).to_pylist()
        for row in rows:
            row["action"] = Action(row["action"])
            row["status"] = DecisionStatus(row["status"])
        return sorted((Decision(**row) for row in rows), key=lambda decision: decision.id)

    def overrides(self) -> list[Override]:
        rows = self._database.select("steers").to_pylist()
        return [Override(**row | {"mode": row["mode"] and Mode(row["mode"])}) for row in rows]

    def add_past(self, incidents: Sequence[Incident], ids: Iterator[int] | None = None) -> int:
        """Stores replayed incidents, and returns how many were new.

        One that an earlier import stored keeps its id and verdict, and is brought up to date. One
        that the daemon saw for itself is left out.
        """
        stored: dict[str | None, list[Incident]] = {}
        for incident in self.incidents():
            # A run that was watched is stored under its pane's name, and imported under its own.
            for key in {incident.instance, incident.run or incident.instance}:
                stored.setdefault(key, []).append(incident)
        ids = ids or count(self.next_id("incidents"))
        new, grown = list[Incident](), dict[int, Incident]()
        for incident in incidents:
            near = (*stored.get(incident.instance, ()), *stored.get(incident.run, ()))
            if not (same := [other for other in near if _is_same(incident, other)]):
                new.append(replace(incident, id=next(ids), imported=True))
                continue
            old = min(same, key=lambda other: abs(other.detected_at - incident.detected_at))
            if old.imported and old.id not in grown and incident.held_at >= old.held_at:
                kept = {"verdict": old.verdict, "acknowledged_at": old.acknowledged_at}
                grown[old.id] = replace(incident, id=old.id, imported=True, **kept)
        self.save([*new, *grown.values()])
        return len(new)

    def add_past_states(self, states: Sequence[StateInterval]) -> None:
        """Replaces imported instances' states for the time that these cover.

        An instance or a run that the daemon has watched keeps the states that it had then.
        """
        if not states:
            return
        with self._database.journal_lock, self._database.transaction() as cursor:
            staged = self._database.stage(cursor, "states", states, self._rewrites)
            cursor.execute(
                f"""CREATE OR REPLACE TEMP TABLE past AS
                    WITH watched AS (
                        SELECT DISTINCT instance, run FROM events WHERE origin <> '{Origin.IMPORT}'
                    )
                    SELECT * REPLACE (true AS imported) FROM ({staged}) AS replayed
                    WHERE NOT EXISTS (
                        FROM watched WHERE watched.instance = replayed.instance
                    ) AND NOT EXISTS (FROM watched WHERE watched.run = replayed.run);
                    CREATE OR REPLACE TEMP TABLE covered AS FROM (
                        SELECT instance AS owner, min(started_at) AS since, max(ended_at) AS until
                        FROM past GROUP BY instance
                    ) WHERE NOT EXISTS (  -- an older copy of a run must not cut its states short
                        FROM states
                        WHERE instance = owner AND started_at <= until AND ended_at > until
                    );
                    DELETE FROM states USING covered
                    WHERE instance = owner AND started_at < until AND ended_at > since;
                    INSERT INTO states BY NAME FROM past SEMI JOIN covered ON instance = owner;
                    DROP TABLE covered;
                    DROP TABLE past"""
            )

    def next_id(self, table: str) -> int:
        found = self._database.read(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")
        return int(found[0][0].as_py())


def _is_same(replayed: Incident, stored: Incident) -> bool:
    """Whether both are one fault. Its kind can change as more is seen of it."""
    if None not in (replayed.run, stored.run) and replayed.run != stored.run:
        return False
    return replayed.detected_at <= stored.held_at + 1 and stored.detected_at <= replayed.held_at + 1
