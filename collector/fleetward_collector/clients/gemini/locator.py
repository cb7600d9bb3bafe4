"""Finds the transcript of a running Gemini CLI, which Gemini calls a chat."""

import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from fleetward_collector.transcripts.locator import (
    Listing,
    TranscriptLocator,
)


class GeminiLocator(TranscriptLocator):
    def can_resume(self, transcript: Path) -> bool:
        """When Gemini starts, it deletes the empty chats of other sessions in its folder.

        Those sessions go on in a new file with no first row, which can never be resumed.
        """
        with suppress(OSError), transcript.open("rb") as stream:
            return b'"sessionId"' in stream.read(64)
        return False

    def files_of(self, conversation: str) -> Iterable[Path]:
        return (
            file for chats in self._chats() for file in chats.glob(f"*-{conversation[:8]}.json*")
        )

    def files_here(self, listing: Listing) -> Iterable[Path]:
        for chats in self._chats():
            yield from self._recent(listing(chats, "session-*.json*"))

    def _chats(self) -> Iterable[Path]:
        projects = self._root("GEMINI_CLI_HOME") / ".gemini/tmp"
        yield projects / sha256(os.fsencode(self.folder)).hexdigest() / "chats"  # older versions
        for marker in projects.glob("*/.project_root"):
            with suppress(OSError):
                if os.fsdecode(marker.read_bytes()).strip() == self.folder:
                    yield marker.with_name("chats")
