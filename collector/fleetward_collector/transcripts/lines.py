"""Reads the JSON objects that a file of lines has gained since the last look."""

import json
import logging
import os
from pathlib import Path

from fleetward_collector.importing.documents import loads
from fleetward_collector.transcripts.reader import Row
from fleetward_core.text import inert

_BYTES_PER_LOOK = 4 * 2**20  # a long history is read over several polls
_SEAM_BYTES = 4096

log = logging.getLogger(__name__)


def read_problem(file: Path, error: OSError) -> str | None:
    """None for a missing file: clients make theirs late, and delete them."""
    if isinstance(error, FileNotFoundError):
        return None
    return inert(f"{file} cannot be read: {error.strerror}")


class JsonLinesTail:
    def __init__(self, file: Path) -> None:
        self.caught_up = False
        self._file = file
        self._offset = self._line = 0
        self._seam = b""  # what lies just before the offset, if this is still the same file

    def read(self) -> tuple[bool, list[Row]]:
        """Whether the file was replaced or cut, and so is read from its start; and its new rows."""
        with self._file.open("rb") as stream:
            start = self._offset - len(self._seam)
            if is_new := os.pread(stream.fileno(), len(self._seam), start) != self._seam:
                self._offset, self._line, self._seam = 0, 0, b""
            stream.seek(self._offset)
            lines = stream.readlines(_BYTES_PER_LOOK)
            self.caught_up = not stream.read(1)
        rows = []
        for line in lines:
            if not line.endswith(b"\n"):  # it is still being written
                break
            self._offset, self._line = self._offset + len(line), self._line + 1
            self._seam = line[-_SEAM_BYTES:]
            try:
                rows.append(loads(line) if line.strip() else None)
            except json.JSONDecodeError as error:
                log.warning("%s:%d is left out: %s", inert(str(self._file)), self._line, error.msg)
        return is_new, [row for row in rows if isinstance(row, dict)]
