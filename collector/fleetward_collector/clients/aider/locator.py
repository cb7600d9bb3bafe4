"""Finds the chat history of a running Aider, and its session in that file."""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import psutil

from fleetward_collector.clients.aider.history import ChatHistory
from fleetward_collector.transcripts.locator import Listing, TranscriptLocator

_OPTION = "--chat-history-file"


class AiderLocator(TranscriptLocator):
    def __init__(self, process: psutil.Process) -> None:
        super().__init__(process)
        folder = Path(self.folder)
        root = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)
        words = [part for word in process.cmdline() for part in word.split("=", 1)]
        given = dict(pairwise(words)).get(_OPTION) or self.environment.get(
            "AIDER_CHAT_HISTORY_FILE"
        )
        self._file = folder / given if given else root / ".aider.chat.history.md"
        self._history = ChatHistory(self._file)

    def own_conversation(self) -> str | None:
        """The file's last session, if no other has begun since the process did."""
        deque(self._history.new_lines(), maxlen=0)
        is_alone = sum(at >= self.started_at for at in self._history.starts) == 1
        return self._history.conversation if is_alone else None

    def files_of(self, conversation: str) -> Iterable[Path]:
        return [self._file]

    def files_here(self, listing: Listing) -> Iterable[Path]:
        return ()
