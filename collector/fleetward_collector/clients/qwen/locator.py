"""Finds the transcript of a running Qwen Code."""

import re
from collections.abc import Iterable
from pathlib import Path

import psutil

from fleetward_collector.dialects.base import text
from fleetward_collector.transcripts.locator import (
    START_SLACK_S,
    Listing,
    TranscriptLocator,
    first_row,
    group_of,
    written_at,
)


class QwenLocator(TranscriptLocator):
    @classmethod
    def writes(cls, process: psutil.Process, transcript: Path, conversation: str) -> bool | None:
        file = transcript.with_suffix(".runtime.json")
        if written_at(file) < process.create_time() - START_SLACK_S:
            return None
        return first_row(file, whole=True).get("pid") in {one.pid for one in group_of(process)}

    def own_conversation(self) -> str | None:
        """A file beside each transcript names its process, which is a child of the launcher."""
        pids = {one.pid for one in group_of(self.process)}
        files = {file: written_at(file) for file in self._chats.glob("*.runtime.json")}
        recent = sorted(self._recent(files), key=written_at, reverse=True)
        rows = (first_row(file, whole=True) for file in recent)
        return next((text(row.get("session_id")) for row in rows if row.get("pid") in pids), None)

    def files_of(self, conversation: str) -> Iterable[Path]:
        return self._chats.glob(f"{conversation}.jsonl")

    def files_here(self, listing: Listing) -> Iterable[Path]:
        return self._recent(listing(self._chats, "*.jsonl"))

    @property
    def _chats(self) -> Path:
        variable = "QWEN_RUNTIME_DIR" if "QWEN_RUNTIME_DIR" in self.environment else "QWEN_HOME"
        project = re.sub(r"[^a-zA-Z0-9]", "-", self.folder)
        return self._root(variable, ".qwen") / "projects" / project / "chats"
