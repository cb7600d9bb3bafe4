"""Remembers which conversations were imported, so that the next import can skip them."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import polars as pl

from fleetward.store_access import open_queries
from fleetward_collector.importing.groups import FileGroup
from fleetward_core.files import replace_text
from fleetward_core.home import Home
from fleetward_core.version import __version__


@dataclass(frozen=True)
class _Entry:
    release: str
    files: int  # the group's `version`
    detection: int | None  # what its incidents were found with, if they were
    first_at: float | None  # of its stored events, which retention or a new store would change


class ImportedConversations:
    """A cache: without its file, everything is read again and stored once all the same."""

    def __init__(self, home: Home, config: Path | None, detection: int | None) -> None:
        self._file, self._config, self._detection = home.imported, config, detection
        self._entries: dict[str, _Entry] = {}
        with suppress(OSError, ValueError, TypeError, AttributeError):
            stored = json.loads(self._file.read_bytes())
            self._entries = {name: _Entry(**entry) for name, entry in stored.items()}

    def unchanged(self, groups: list[FileGroup]) -> list[FileGroup]:
        known = [group for group in groups if group.conversation in self._entries]
        first_at = self._first_times() if known else {}

        def is_unchanged(group: FileGroup) -> bool:
            name = str(group.conversation)
            entry = self._entries[name]
            detection = self._detection or entry.detection
            return entry == _Entry(__version__, group.version, detection, first_at.get(name))

        return list(filter(is_unchanged, known))

    def add(self, groups: list[FileGroup]) -> None:
        if named := {group.conversation: group for group in groups if group.conversation}:
            first_at = self._first_times()
            for name, group in named.items():
                self._entries[name] = _Entry(
                    __version__, group.version, self._detection, first_at.get(name)
                )
            entries = {name: asdict(entry) for name, entry in self._entries.items()}
            replace_text(self._file, json.dumps(entries))

    def _first_times(self) -> dict[str, float]:
        with open_queries(self._config) as queries:
            found = queries.query(
                "SELECT conversation, epoch(min(occurred_at)) FROM events GROUP BY conversation"
            )
        return dict(pl.read_ipc_stream(found).iter_rows())
