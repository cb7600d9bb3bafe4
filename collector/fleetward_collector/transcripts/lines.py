"""Tails a JSON Lines file, returning the objects added since the last read."""

import json
import logging
import os
from pathlib import Path

from fleetward_collector.importing.documents import loads
from fleetward_collector.transcripts.reader import Row
from fleetward_core.text import inert

_BYTES_PER_READ = 4 * 2**20  # a long history is read over several polls
_LAST_BYTES = 4096

log = logging.getLogger(__name__)


def read_problem(file: Path, error: OSError) -> str | None:
    """Describes a failed read. A missing file is no problem: clients create and delete theirs."""
    if isinstance(error, FileNotFoundError):
        return None
    return inert(f"{file} cannot be read: {error.strerror}")


class JsonLinesTail:
    """Remembers a position in one file, and notices when the file is replaced or truncated."""

    def __init__(self, file: Path) -> None:
        self.caught_up = False
        self._file = file
        self._offset = self._line = 0
        self._last_bytes = b""  # the bytes just before the offset, to detect a replaced file

    def read(self) -> tuple[bool, list[Row]]:
        """Returns whether the file was replaced, and so read from its start, and the new rows."""
        with self._file.open("rb") as stream:
            start = self._offset - len(self._last_bytes)
            if (
                is_new := os.pread(stream.fileno(), len(self._last_bytes), start)
                != self._last_bytes
            ):
                self._offset, self._line, self._last_bytes = 0, 0, b""
            stream.seek(self._offset)
            lines = stream.readlines(_BYTES_PER_READ)
            self.caught_up = not stream.read(1)
        rows = []
        for line in lines:
            if not line.endswith(b"\n"):  # it is still being written
                break
            self._offset, self._line = self._offset + len(line), self._line + 1
            self._last_bytes = line[-_LAST_BYTES:]
            try:
                rows.append(loads(line) if line.strip() else None)
            except json.JSONDecodeError as error:
                log.warning("%s:%d is left out: %s", inert(str(self._file)), self._line, error.msg)
        return is_new, [row for row in rows if isinstance(row, dict)]
