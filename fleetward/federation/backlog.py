"""Finds the incidents and states that a child daemon has not yet reported to its parent.

They are read from the child's own store, and only a position is saved. So an outage of any length
takes no extra disk space, and what is sent is already redacted.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from fleetward.federation.protocol import IncidentRecord
from fleetward_core.incidents import Decision, StateInterval
from fleetward_core.vocabulary import Activity, State
from fleetward_store.database import Database
from fleetward_store.journal import Journal

_MAX_INCIDENTS, _MAX_STATES = 500, 20_000  # in one report
_SETTLED_S = 86_400  # this long after an incident closes, only a review can change it
_LATE_S = 120  # after the clock is set back, intervals this recent are sent again

_INCIDENT_HASHES = """
    SELECT id, hash(incidents, steps) AS hash, closed_at < to_timestamp($settled) AS is_settled
    FROM incidents LEFT JOIN (
        SELECT incident_id AS id, bit_xor(hash(decisions)) AS steps
        FROM decisions WHERE incident_id >= $first GROUP BY ALL
    ) USING (id)
    WHERE NOT imported AND host IS NULL AND (id >= $first OR verdict IS NOT NULL)
    ORDER BY id
"""
# The intervals of one tick share an end time, so a page must not split them.
_NEXT_STATES = f"""
    WHERE imported IS NOT TRUE AND ended_at > to_timestamp($after) AND ended_at <= (
        SELECT max(ended_at) FROM (
            FROM states WHERE imported IS NOT TRUE AND ended_at > to_timestamp($after)
            ORDER BY ended_at LIMIT {_MAX_STATES}
        )
    )
"""


class _Position(BaseModel):
    link: str  # identifies the parent and our name there; a new link starts from the beginning
    first_incident: int = 0  # earlier incidents are settled, and the parent has them
    states_to: float = 0


@dataclass(frozen=True)
class Page:
    """The rows for one report, and the position to save once the parent has stored them."""

    cases: list[IncidentRecord]
    states: list[StateInterval]
    hashes: dict[int, int]
    position: _Position

    @property
    def is_full(self) -> bool:
        return len(self.cases) >= _MAX_INCIDENTS or len(self.states) >= _MAX_STATES


class Backlog:
    """Reads the next page of unsent rows, and saves in `file` how far the parent has got."""

    def __init__(self, database: Database, file: Path, link: str) -> None:
        self._database = database
        self._journal = Journal(database)
        self._file = file
        self._hashes: dict[int, int] = {}  # a hash of each incident as the parent has it
        self._position = _Position(link=link)
        with suppress(OSError, ValueError):
            kept = _Position.model_validate_json(file.read_bytes())
            # A position past the last id means that the store was replaced.
            if kept.link == link and kept.first_incident <= self._journal.next_id("incidents"):
                self._position = kept

    def next_page(self, now: float) -> Page:
        first, after = self._position.first_incident, self._position.states_to
        # The hashes are read before the rows, so a change between the two is sent again.
        rows = self._database.read(
            _INCIDENT_HASHES, first=first, settled=now - _SETTLED_S
        ).to_pylist()
        changed = [row["id"] for row in rows if self._hashes.get(row["id"]) != row["hash"]]
        unsent = set(changed[_MAX_INCIDENTS:])
        unsettled = [row["id"] for row in rows if row["id"] in unsent or not row["is_settled"]]
        beyond = rows[-1]["id"] + 1 if rows else first
        # A tick's saved rows can be read a moment before its unsaved ones.
        complete_to = self._database.unsaved.observed_at
        states = self._states(min(after, now - _LATE_S) if after > now else after)
        position = _Position(
            link=self._position.link,
            first_incident=min((n for n in unsettled if n >= first), default=max(beyond, first)),
            states_to=min(max((state.ended_at for state in states), default=after), complete_to),
        )
        hashes = {row["id"]: row["hash"] for row in rows if row["id"] not in unsent}
        return Page(self._incident_records(changed[:_MAX_INCIDENTS]), states, hashes, position)

    def acknowledge(self, page: Page) -> None:
        self._hashes, self._position = page.hashes, page.position
        with suppress(OSError):  # at worst rows are sent again, which is harmless
            self._file.write_text(page.position.model_dump_json())

    def _incident_records(self, ids: list[int]) -> list[IncidentRecord]:
        if not ids:
            return []
        incidents = self._journal.incidents("WHERE id IN (SELECT unnest($ids))", ids=ids)
        decisions: dict[int, list[Decision]] = {}
        for decision in self._journal.decisions(incidents):
            decisions.setdefault(decision.incident_id, []).append(replace(decision, screen=None))
        return [
            IncidentRecord(incident=each, decisions=decisions.get(each.id, []))
            for each in incidents
        ]

    def _states(self, after: float) -> list[StateInterval]:
        return [
            StateInterval(
                **row | {"state": State(row["state"]), "activity": Activity(row["activity"])}
            )
            for row in self._database.select("states", _NEXT_STATES, after=after).to_pylist()
        ]
