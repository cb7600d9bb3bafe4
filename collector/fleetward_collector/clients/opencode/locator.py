"""Finds the session of a running OpenCode. Its process names none, so its screen is matched."""

from collections.abc import Iterable
from pathlib import Path

from fleetward_collector.clients.opencode.database import sessions_in
from fleetward_collector.transcripts.locator import (
    Listing,
    TranscriptLocator,
)


class OpenCodeLocator(TranscriptLocator):
    def files_of(self, conversation: str) -> Iterable[Path]:
        return (session for session in self._sessions() if session.name == conversation)

    def files_here(self, listing: Listing) -> Iterable[Path]:
        return self._recent(self._sessions())

    def written_at(self, transcript: Path) -> float:
        return self._sessions().get(transcript, 0)

    def _sessions(self) -> dict[Path, float]:
        data = self._root("XDG_DATA_HOME", ".local/share")
        return sessions_in(data / "opencode/opencode.db", self.folder)
