"""What the parent has not stored yet. The buffer on disk is the child's own store.

All that is kept beside it is how far the parent has got. So an absence of any length takes no
further room, and what is sent has been redacted as the store's rows are.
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

_CASES, _STATES = 500, 20_000  # in one report
_SETTLED_S = 86_400  # so long after it closed, only a review changes an incident
_LATE_S = 120  # after the clock is set back, what ends before the last that was sent is new too

_MARKS = """
    SELECT id, hash(incidents, steps) AS mark, closed_at < to_timestamp($settled) AS is_settled
    FROM incidents LEFT JOIN (
        SELECT incident_id AS id, bit_xor(hash(decisions)) AS steps
        FROM decisions WHERE incident_id >= $first GROUP BY ALL
    ) USING (id)
    WHERE NOT imported AND host IS NULL AND (id >= $first OR verdict IS NOT NULL)
    ORDER BY id
"""
# All of a tick's intervals end together, and go together.
_NEXT_STATES = f"""
    WHERE ended_at > to_timestamp($after) AND ended_at <= (
        SELECT max(ended_at) FROM (
            FROM states WHERE ended_at > to_timestamp($after) ORDER BY ended_at LIMIT {_STATES}
        )
    )
"""


class _Position(BaseModel):
    link: str  # another parent, or another name, begins at the beginning
    first_incident: int = 0  # those before it are settled, and stored there
    states_to: float = 0


@dataclass(frozen=True)
class Page:
    cases: list[IncidentRecord]
    states: list[StateInterval]
    marks: dict[int, int]
    position: _Position

    @property
    def is_full(self) -> bool:
        return len(self.cases) >= _CASES or len(self.states) >= _STATES


class Backlog:
    def __init__(self, database: Database, file: Path, link: str) -> None:
        self._database = database
        self._journal = Journal(database)
        self._file = file
        self._marks: dict[int, int] = {}  # a hash of each incident as the parent has it
        self._position = _Position(link=link)
        with suppress(OSError, ValueError):
            kept = _Position.model_validate_json(file.read_bytes())
            # Else the store was moved aside, and counts from 1 again.
            if kept.link == link and kept.first_incident <= self._journal.next_id("incidents"):
                self._position = kept

    def next_page(self, now: float) -> Page:
        first, after = self._position.first_incident, self._position.states_to
        # The marks are read before the rows, so a change between the two is sent again.
        rows = self._database.read(_MARKS, first=first, settled=now - _SETTLED_S).to_pylist()
        changed = [row["id"] for row in rows if self._marks.get(row["id"]) != row["mark"]]
        unsent = set(changed[_CASES:])
        unsettled = [row["id"] for row in rows if row["id"] in unsent or not row["is_settled"]]
        beyond = rows[-1]["id"] + 1 if rows else first
        states = self._states(min(after, now - _LATE_S) if after > now else after)
        position = _Position(
            link=self._position.link,
            first_incident=min((n for n in unsettled if n >= first), default=max(beyond, first)),
            states_to=max((state.ended_at for state in states), default=after),
        )
        marks = {row["id"]: row["mark"] for row in rows if row["id"] not in unsent}
        return Page(self._cases(changed[:_CASES]), states, marks, position)

    def stored(self, page: Page) -> None:
        self._marks, self._position = page.marks, page.position
        with suppress(OSError):  # the parent takes what it has already in its stride
            self._file.write_text(page.position.model_dump_json())

    def _cases(self, ids: list[int]) -> list[IncidentRecord]:
        if not ids:
            return []
        incidents = self._journal.incidents("WHERE id IN (SELECT unnest($ids))", ids=ids)
        steps: dict[int, list[Decision]] = {}
        for decision in self._journal.decisions(incidents):
            steps.setdefault(decision.incident_id, []).append(replace(decision, screen=None))
        return [
            IncidentRecord(incident=each, decisions=steps.get(each.id, [])) for each in incidents
        ]

    def _states(self, after: float) -> list[StateInterval]:
        return [
            StateInterval(
                **row | {"state": State(row["state"]), "activity": Activity(row["activity"])}
            )
            for row in self._database.select("states", _NEXT_STATES, after=after).to_pylist()
        ]
