"""Finds the transcript of a running Claude Code, and reads the status file of its process."""

import re
from collections.abc import Iterable
from pathlib import Path

import psutil

from fleetward_collector.transcripts.locator import (
    START_SLACK_S,
    Listing,
    TranscriptLocator,
    first_row,
)
from fleetward_collector.transcripts.reader import Row, time_of


class ClaudeLocator(TranscriptLocator):
    @property
    def _home(self) -> Path:
        return self._root("CLAUDE_CONFIG_DIR", ".claude")

    @classmethod
    def writes(cls, process: psutil.Process, transcript: Path, conversation: str) -> bool | None:
        status = _status_of(process, transcript.parents[2], process.create_time() - START_SLACK_S)
        return status.get("sessionId") == conversation if status else None

    def own_conversation(self) -> str | None:
        return str(status.get("sessionId")) if (status := self._status()) else None

    def says_busy(self) -> bool | None:
        return {"idle": False, "busy": True, "waiting": True}.get(str(self._status().get("status")))

    def _status(self) -> Row:
        return _status_of(self.process, self._home, self.started_at)

    def files_of(self, conversation: str) -> Iterable[Path]:
        return self._home.glob(f"projects/*/{conversation}.jsonl")

    def files_here(self, listing: Listing) -> Iterable[Path]:
        project = self._home / "projects" / re.sub(r"[^A-Za-z0-9]", "-", self.folder)
        return self._recent(listing(project, "????????-*.jsonl"))


def _status_of(process: psutil.Process, home: Path, started_at: float) -> Row:
    status = first_row(home / "sessions" / f"{process.pid}.json", whole=True)
    # A killed process leaves its file behind, for another to inherit with its pid.
    return status if (time_of(status.get("startedAt")) or 0) >= started_at else {}
