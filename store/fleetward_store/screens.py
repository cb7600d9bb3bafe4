"""Keeps the screen that an instance showed when an incident was detected."""

from collections.abc import Callable
from dataclasses import dataclass

from fleetward_core.settings.intake import StoreSettings
from fleetward_store.database import Database
from fleetward_store.journal import Journal
from fleetward_store.writer import rewrites


@dataclass(frozen=True)
class _Screen:
    incident_id: int
    screen: str


class ScreenStore:
    """Saves one screen for each new incident, redacted like any other stored text."""

    def __init__(self, database: Database, settings: StoreSettings) -> None:
        self._database = database
        self._rewrites = rewrites(settings)
        self._next_id = Journal(database).next_id("incidents")

    def keep_for_new_incidents(self, screen_of: Callable[[str], str | None]) -> None:
        with self._database.cursor() as cursor:  # a new incident is never among the unsaved rows
            new = cursor.execute(
                "SELECT id, instance FROM incidents WHERE id >= ? AND NOT imported", [self._next_id]
            ).fetchall()
        shown = [_Screen(number, text) for number, name in new if (text := screen_of(name))]
        if shown:
            with self._database.transaction() as cursor:
                staged = self._database.stage(cursor, "screens", shown, self._rewrites)
                cursor.execute(f"INSERT INTO screens BY NAME {staged}")
        self._next_id = max((number + 1 for number, _ in new), default=self._next_id)
