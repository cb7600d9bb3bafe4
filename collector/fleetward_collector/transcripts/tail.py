"""Reads the steps that a transcript has gained since the last look."""

import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.importing.documents import loads
from fleetward_collector.steps import Step
from fleetward_collector.transcripts.reader import Reader
from fleetward_core.text import inert

_BYTES_PER_LOOK = 4 * 2**20  # a long history is read over several polls
_SEAM_BYTES = 4096
_PAUSE_S = 1.5

log = logging.getLogger(__name__)


class Tail:
    def __init__(self, file: Path, kind: type[Reader], conversation: str | None = None) -> None:
        """`conversation` is for a file that has lost the row that names it."""
        self.file = file
        self.reader = kind(file, conversation)
        self.caught_up = False
        self._offset = self._line = 0
        self._seam = b""  # what lies just before the offset, if this is still the same file
        self._stamp: tuple[int, int, int] | None = None
        self._grew_at = 0.0

    def steps(self, now: float) -> list[Step]:
        """A file that is not there yet, or no longer, has none."""
        try:
            status = self.file.stat()
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
            if stamp == self._stamp and self.caught_up:
                return list(self.reader.rest(False)) if now - self._grew_at >= _PAUSE_S else []
            found = list(self._read_document() if self.file.suffix == ".json" else self._read())
        except OSError:
            return []
        self._stamp, self._grew_at = stamp, now
        return [step for step in found if step.at]

    def _read(self) -> Iterator[Step]:
        with self.file.open("rb") as stream:
            start = self._offset - len(self._seam)
            if os.pread(stream.fileno(), len(self._seam), start) != self._seam:
                # It was replaced or cut. What the new file repeats is stored only once.
                self.reader = type(self.reader)(self.file, self.reader.conversation)
                self._offset, self._line, self._seam = 0, 0, b""
            stream.seek(self._offset)
            lines = stream.readlines(_BYTES_PER_LOOK)
            self.caught_up = not stream.read(1)
        for line in lines:
            if not line.endswith(b"\n"):  # it is still being written
                return
            self._offset, self._line = self._offset + len(line), self._line + 1
            self._seam = line[-_SEAM_BYTES:]
            try:
                row = loads(line) if line.strip() else None
            except json.JSONDecodeError as error:
                log.warning("%s:%d is left out: %s", inert(str(self.file)), self._line, error.msg)
                continue
            if isinstance(row, dict):
                yield from self.reader.read(row)

    def _read_document(self) -> Iterator[Step]:
        """One that is written anew each time. Its reader knows which messages it has had."""
        self.caught_up = True
        try:
            document = loads(self.file.read_bytes())
        except json.JSONDecodeError:  # it is still being written
            return
        if isinstance(document, dict):
            yield from self.reader.read(document)
