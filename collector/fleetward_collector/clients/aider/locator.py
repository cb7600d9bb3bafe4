"""Finds the chat history of a running Aider, and its session in that file.

Sessions that run at once in one repository write into each other's parts, and so get none.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from fleetward_collector.clients.aider.history import ChatHistory
from fleetward_collector.transcripts.locator import Listing, TranscriptLocator
from fleetward_terminal.processes import AgentProcess, running_agents
from fleetward_terminal.profile import load_profile

PROFILE_FILE = Path(__file__).with_name("profile.toml")


class AiderLocator(TranscriptLocator):
    def __init__(self, process: psutil.Process) -> None:
        super().__init__(process)
        self._file = _history_file(process)
        self._history = ChatHistory(self._file)
        self._sharers = list(self._find_sharers())  # one that starts later shows in the file

    def own_conversation(self) -> str | None:
        deque(self._history.new_lines(), maxlen=0)
        is_shared = any(agent.is_alive() for agent in self._sharers)
        return self._history.conversation if self._is_last() and not is_shared else None

    def can_resume(self, transcript: Path) -> bool:
        """Aider restores the whole file, and would take a later session's task for its own."""
        return self._is_last()

    def files_of(self, conversation: str) -> Iterable[Path]:
        return [self._file]

    def files_here(self, listing: Listing) -> Iterable[Path]:
        return ()

    def _is_last(self) -> bool:
        return sum(at >= self.started_at for at in self._history.starts) == 1

    def _find_sharers(self) -> Iterator[AgentProcess]:
        for agent in running_agents([load_profile(PROFILE_FILE)]):
            with suppress(psutil.Error, OSError):
                if agent.process != self.process and _history_file(agent.process) == self._file:
                    yield agent


def _history_file(process: psutil.Process) -> Path:
    folder = Path(process.cwd())
    words = [part for word in process.cmdline() for part in word.split("=", 1)]
    given = dict(pairwise(words)).get("--chat-history-file")
    if given := given or process.environ().get("AIDER_CHAT_HISTORY_FILE"):
        return folder / given
    root = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)
    return root / ".aider.chat.history.md"
