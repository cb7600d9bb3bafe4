"""The base class that finds a running client's transcript files, and helpers for subclasses."""

import json
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from fleetward_collector.importing.documents import opened
from fleetward_collector.transcripts.reader import Row, part

# A conversation's id goes into a file pattern, and into the command that resumes it.
CONVERSATION_ID = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z]{3}_[0-9A-Za-z]{26}"
)
START_SLACK_S = 2  # a process's start time is only good to a second

# The files in a folder that fit a pattern, each with the time that it was last written.
Listing = Callable[[Path, str], dict[Path, float]]


class TranscriptLocator(ABC):
    """Finds one agent's transcripts. Raises psutil.Error or OSError if its process is gone."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self.environment = process.environ()
        self.folder = process.cwd()
        self.started_at = process.create_time() - START_SLACK_S

    @classmethod
    def writes(cls, process: psutil.Process, transcript: Path, conversation: str) -> bool | None:
        """Whether this process of the client is in that conversation. None if it does not say."""
        return None

    def own_conversation(self) -> str | None:
        """The conversation that the process itself identifies, if this client has a way to."""
        return None

    def says_busy(self) -> bool | None:
        """Whether the client's own status shows a running turn. None if it keeps no status."""
        return None

    def can_resume(self, transcript: Path) -> bool:
        """Whether the client could resume the conversation in this file."""
        return True

    def written_at(self, transcript: Path) -> float:
        return written_at(transcript)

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


def group_of(process: psutil.Process) -> list[psutil.Process]:
    """A launcher, and the programs that it has started in its own process group."""
    group, members = os.getpgid(process.pid), [process]
    for child in process.children(recursive=True):
        with suppress(OSError):  # a tool's process may have just ended
            members += [child] * (os.getpgid(child.pid) == group)
    return members


def list_files(folder: Path, pattern: str) -> dict[Path, float]:
    return {file: written_at(file) for file in folder.glob(pattern)}


def written_at(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except OSError:
        return 0


def first_row(file: Path, whole: bool = False) -> Row:
    with suppress(OSError, EOFError, ValueError, zlib.error), opened(file) as stream:
        return part(json.loads(stream.read(2**20) if whole else stream.readline(2**20)))
    return {}
