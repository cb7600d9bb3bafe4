"""Tails one transcript file, returning the steps added since the last read."""

import json
from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.importing.documents import loads
from fleetward_collector.steps import Step
from fleetward_collector.transcripts.lines import JsonLinesTail, read_problem
from fleetward_collector.transcripts.reader import TranscriptReader

_PAUSE_S = 1.5


class TranscriptTail:
    """Feeds a growing transcript file to its client's reader."""

    def __init__(
        self, file: Path, kind: type[TranscriptReader], conversation: str | None = None
    ) -> None:
        """`conversation` is for a file that has lost the row that names it."""
        self.file = file
        self.reader = kind(file, conversation)
        self.caught_up = False
        self.problem: str | None = None  # why the last read failed
        self._lines = JsonLinesTail(file)
        self._stamp: tuple[int, int, int] | None = None
        self._grew_at = 0.0

    @property
    def is_behind(self) -> bool:
        """Whether the last read left a part of a long file for the next."""
        return self._stamp is not None and not self.caught_up

    def steps(self, now: float) -> list[Step]:
        """Returns the new steps. A missing file has none."""
        self.problem = None
        try:
            if (fetched := self.reader.fetch()) is not None:
                self.caught_up = True
                return [step for step in self.reader.read(fetched) if step.at]
            status = self.file.stat()
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
            if stamp == self._stamp and self.caught_up:
                return list(self.reader.flush(False)) if now - self._grew_at >= _PAUSE_S else []
            found = list(self._read_document() if self.file.suffix == ".json" else self._read())
        except OSError as error:
            self.problem, self._stamp = read_problem(self.file, error), None
            return []
        self._stamp, self._grew_at = stamp, now
        return [step for step in found if step.at]

    def _read(self) -> Iterator[Step]:
        is_new, rows = self._lines.read()
        if is_new:  # what the new file repeats is stored only once
            self.reader = type(self.reader)(self.file, self.reader.conversation)
        self.caught_up = self._lines.caught_up
        for row in rows:
            yield from self.reader.read(row)

    def _read_document(self) -> Iterator[Step]:
        """Reads a file that is rewritten whole each time. The reader skips known messages."""
        self.caught_up = True
        try:
            document = loads(self.file.read_bytes())
        except json.JSONDecodeError:  # it is still being written
            return
        if isinstance(document, dict):
            yield from self.reader.read(document)
