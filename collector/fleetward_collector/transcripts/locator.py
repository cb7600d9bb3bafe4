"""Where each client keeps its transcripts, and what its own process gives away of which is its."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

import psutil

from fleetward_collector.transcripts.reader import Row, part, time_of

# A conversation's id goes into a file pattern, and into the command that resumes it.
CONVERSATION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
START_SLACK_S = 2  # a process's start time is only good to a second

# The files in a folder that fit a pattern, each with the time that it was last written.
Listing = Callable[[Path, str], dict[Path, float]]


class TranscriptLocator(ABC):
    """Made for one agent, from its environment. Raises psutil.Error or OSError if it is gone."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self.environment = process.environ()
        self.folder = process.cwd()
        self.started_at = process.create_time() - START_SLACK_S

    def own_conversation(self) -> str | None:
        """The one that the process itself names, if this client's does."""
        return None

    def says_busy(self) -> bool | None:
        """Whether the process itself says that a turn is running. None if it does not say."""
        return None

    def can_resume(self, transcript: Path) -> bool:
        return True

    @abstractmethod
    def files_of(self, conversation: str) -> Iterable[Path]: ...

    @abstractmethod
    def files_here(self, listing: Listing) -> Iterable[Path]:
        """The transcripts of conversations in the agent's folder that may be its own."""

    def _recent(self, files: dict[Path, float]) -> list[Path]:
        return [file for file, at in files.items() if at >= self.started_at]

    def _root(self, variable: str, usual: str = "") -> Path:
        home = Path(self.environment.get("HOME") or Path.home())
        return Path(self.folder, self.environment.get(variable) or home / usual)


class ClaudeLocator(TranscriptLocator):
    @property
    def _home(self) -> Path:
        return self._root("CLAUDE_CONFIG_DIR", ".claude")

    def own_conversation(self) -> str | None:
        return str(status.get("sessionId")) if (status := self._status()) else None

    def says_busy(self) -> bool | None:
        return {"idle": False, "busy": True, "waiting": True}.get(str(self._status().get("status")))

    def _status(self) -> Row:
        status = _first_row(self._home / "sessions" / f"{self.process.pid}.json", whole=True)
        # A killed process leaves its file behind, for another to inherit with its pid.
        is_ours = (time_of(status.get("startedAt")) or 0) >= self.started_at
        return status if is_ours else {}

    def files_of(self, conversation: str) -> Iterable[Path]:
        return self._home.glob(f"projects/*/{conversation}.jsonl")

    def files_here(self, listing: Listing) -> Iterable[Path]:
        project = self._home / "projects" / re.sub(r"[^A-Za-z0-9]", "-", self.folder)
        return self._recent(listing(project, "????????-*.jsonl"))


class CodexLocator(TranscriptLocator):
    @property
    def _sessions(self) -> Path:
        return self._root("CODEX_HOME", ".codex") / "sessions"

    def own_conversation(self) -> str | None:
        """It holds its rollout open, unless it leaves that to the daemon that sessions share."""
        group = os.getpgid(self.process.pid)
        held = [
            Path(file.path)
            for process in (self.process, *self._launched())
            if os.getpgid(process.pid) == group
            for file in process.open_files()
            if Path(file.path).match("rollout-*.jsonl")
        ]
        sessions = (_session(file) for file in sorted(held, key=written_at, reverse=True))
        return next((conversation for conversation, _ in sessions if conversation), None)

    def files_of(self, conversation: str) -> Iterable[Path]:
        return self._sessions.glob(f"*/*/*/rollout-*{conversation}.jsonl")

    def files_here(self, listing: Listing) -> Iterable[Path]:
        recent = self._recent(listing(self._sessions, "*/*/*/rollout-*.jsonl"))
        return (file for file in recent if _session(file)[1] == self.folder)

    def _launched(self) -> list[psutil.Process]:
        """Installed from npm, it is a script that starts the real program."""
        return [] if self.process.name().startswith("codex") else self.process.children()


class GeminiLocator(TranscriptLocator):
    def can_resume(self, transcript: Path) -> bool:
        """Any Gemini that starts deletes the chats of its folder that are still empty.

        Their owners go on in a new file with no heading, which can never be resumed.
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


PLACES: dict[str, type[TranscriptLocator]] = {
    "claude": ClaudeLocator,
    "codex": CodexLocator,
    "gemini": GeminiLocator,
}


def list_files(folder: Path, pattern: str) -> dict[Path, float]:
    return {file: written_at(file) for file in folder.glob(pattern)}


def written_at(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except OSError:
        return 0


def _session(rollout: Path) -> tuple[str | None, str | None]:
    """Its conversation and folder. A sub-agent's has neither."""
    return _session_as_at(rollout, min(rollout.stat().st_size, 2**16))


@lru_cache(maxsize=4096)
def _session_as_at(rollout: Path, _size: int) -> tuple[str | None, str | None]:
    session = part(_first_row(rollout), "payload")
    if not session or part(session, "source"):
        return None, None
    return str(session.get("id")), os.path.realpath(str(session.get("cwd")))


def _first_row(file: Path, whole: bool = False) -> Row:
    with suppress(OSError, ValueError), file.open("rb") as stream:
        return part(json.loads(stream.read(2**20) if whole else stream.readline(2**20)))
    return {}
