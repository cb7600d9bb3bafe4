"""Tails the files in Madrox's log folder, and stores their entries."""

import json
import os
from contextlib import suppress
from pathlib import Path

from fleetward.integrations.madrox import records
from fleetward_collector.importing.documents import loads
from fleetward_collector.ingest import Ingest
from fleetward_collector.transcripts.lines import JsonLinesTail, read_problem
from fleetward_collector.transcripts.reader import part
from fleetward_core.events import Origin
from fleetward_core.records import Batch, Log
from fleetward_core.text import inert

_LOGS = ("audit/audit_*.jsonl", "instances/*/communication.jsonl")
_STATE = "state/instances.json"
_FRESH_S = 20  # an older line is history, which the live loop never sees
_RECENT_S = 86_400  # a file that has not grown for longer is left to `import`
_LIST_EVERY_S = 5


class LogFollower:
    """Polls one Madrox log folder."""

    def __init__(self, folder: Path, ingest: Ingest) -> None:
        self._folder, self._ingest = folder, ingest
        self._files: dict[Path, JsonLinesTail] = {}
        self._unstored: list[Log] = []
        self._state_stamp: int | None = None
        self._listed_at = 0.0
        self._problems: list[str] = []

    def problems(self) -> list[str]:
        """One sentence for each log, or for their folder, that could not be read."""
        return self._problems

    def poll(self, now: float) -> None:
        """Stores the new entries. If the store fails, they are kept for the next poll."""
        if not self._unstored:
            self._read(now)
        for origin, is_fresh in ((Origin.IMPORT, False), (Origin.PANE, True)):
            due = [one for one in self._unstored if (now - one.occurred_at <= _FRESH_S) == is_fresh]
            if due:
                self._ingest.submit(Batch(logs=due), origin).result()
        self._unstored = []

    def _read(self, now: float) -> None:
        try:
            os.scandir(self._folder).close()  # `glob` would hide the error
        except OSError as error:
            problem = f"Madrox's log folder {self._folder} cannot be read: {error.strerror}"
            self._problems = [inert(problem)]
            return
        problems = []
        if abs(now - self._listed_at) >= _LIST_EVERY_S:
            found = (file for pattern in _LOGS for file in self._folder.glob(pattern))
            recent = [file for file in found if _has_grown_since(file, now - _RECENT_S)]
            self._files = {file: self._files.get(file) or JsonLinesTail(file) for file in recent}
            self._listed_at = now
        for file, lines in self._files.items():
            try:
                self._unstored += [
                    log for row in lines.read()[1] for log in records.read(row, file)
                ]
            except OSError as error:
                problems.append(read_problem(file, error))
        state = self._folder / _STATE
        try:
            if (stamp := state.stat().st_mtime_ns) != self._state_stamp:
                self._unstored += records.read(part(loads(state.read_bytes())), state)
                self._state_stamp = stamp
        except json.JSONDecodeError:
            pass  # it may be half written
        except OSError as error:
            problems.append(read_problem(state, error))
        self._problems = list(filter(None, problems))


def _has_grown_since(file: Path, moment: float) -> bool:
    with suppress(OSError):
        return file.stat().st_mtime > moment
    return False
