"""Finds the transcript of a running Copilot CLI."""

from collections.abc import Iterable
from pathlib import Path

import psutil

from fleetward_collector.transcripts.locator import (
    START_SLACK_S,
    Listing,
    TranscriptLocator,
    first_row,
    group_of,
    list_files,
    written_at,
)
from fleetward_collector.transcripts.reader import (
    part,
)


class CopilotLocator(TranscriptLocator):
    @classmethod
    def writes(cls, process: psutil.Process, transcript: Path, conversation: str) -> bool | None:
        locks = list_files(transcript.parent, "inuse.*.lock")
        own = (transcript.with_name(f"inuse.{one.pid}.lock") for one in group_of(process))
        started_at = process.create_time() - START_SLACK_S
        return any(locks.get(lock, 0) >= started_at for lock in own) if locks else None

    def own_conversation(self) -> str | None:
        """The program that the launcher starts keeps a lock file in its session's folder."""
        pids = [self.process.pid, *(child.pid for child in self.process.children())]
        files = (file for pid in pids for file in self._sessions.glob(f"*/inuse.{pid}.lock"))
        locks = self._recent({file: written_at(file) for file in files})
        latest = max(
            locks, key=lambda lock: written_at(lock.with_name("events.jsonl")), default=None
        )
        return latest.parent.name if latest else None

    def files_of(self, conversation: str) -> Iterable[Path]:
        return self._sessions.glob(f"{conversation}/events.jsonl")

    def files_here(self, listing: Listing) -> Iterable[Path]:
        recent = self._recent(listing(self._sessions, "*/events.jsonl"))
        return (
            f for f in recent if part(first_row(f), "data", "context").get("cwd") == self.folder
        )

    @property
    def _sessions(self) -> Path:
        return self._root("COPILOT_HOME", ".copilot") / "session-state"
