"""Finds the transcript of a running pi. Its process names none, so its screen must be matched."""

import re
from collections.abc import Iterable
from pathlib import Path

from fleetward_collector.transcripts.locator import (
    Listing,
    TranscriptLocator,
)


class PiLocator(TranscriptLocator):
    def files_of(self, conversation: str) -> Iterable[Path]:
        return self._sessions.glob(f"*_{conversation}.jsonl")

    def files_here(self, listing: Listing) -> Iterable[Path]:
        return self._recent(listing(self._sessions, "*.jsonl"))

    @property
    def _sessions(self) -> Path:
        project = re.sub(r"[/\\:]", "-", self.folder.removeprefix("/"))
        return self._root("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions" / f"--{project}--"
