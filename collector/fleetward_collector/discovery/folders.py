"""Tells which transcripts in the clients' folders have just been written."""

import logging
import time
from collections import deque
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from watchdog.events import (
    FileCreatedEvent,
    FileModifiedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from fleetward_collector.clients.base import HistoryFiles
from fleetward_collector.transcripts.locator import list_files
from fleetward_core.text import inert

_WRITES: list[type[FileSystemEvent]] = [FileCreatedEvent, FileModifiedEvent, FileMovedEvent]
_MAX_QUEUED = 10_000
# A listing finds what the system does not report, such as writes to a file that stays open on
# macOS. Each pair is the shortest pause between two, and the share of a core that they may take.
_LISTING_BESIDE_EVENTS = (60, 0.0002)
_LISTING_ALONE = (2, 0.002)
_SLACK_S = 2  # a file's time is coarse on some file systems

log = logging.getLogger(__name__)


class TranscriptFolder(FileSystemEventHandler):
    """Watches the folder that one client writes to. It need not exist yet."""

    def __init__(self, files: HistoryFiles, since: float) -> None:
        """The first call of `written` also gives the transcripts written after `since`."""
        parts = Path(files.live or files.conversations[0]).parts
        fixed = list(takewhile(lambda name: "*" not in name, parts[:-1]))
        self._files = files
        self._folder = files.root().joinpath(*fixed).resolve()
        self._pattern = Path(*parts[len(fixed) :])
        self._events: deque[str] = deque(maxlen=_MAX_QUEUED)
        self._observer: BaseObserver | None = None
        self._inode: int | None = None
        self._listed_at, self._list_at, self._asked_at = since, 0.0, since

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._events.append(str(event.dest_path or event.src_path))

    def written(self, now: float) -> set[Path]:
        """The transcripts that were written since the last call. Some may be given again."""
        if not self._watch():
            return set()
        # SQLite writes to a log beside its database.
        names = {self._events.popleft().removesuffix("-wal") for _ in range(len(self._events))}
        files, since = {file for file in map(Path, names) if self._fits(file)}, self._asked_at
        if now >= self._list_at:
            since = self._listed_at
            files |= self._list(now)
        self._asked_at = now
        if self._files.sessions is None:
            return files
        found: dict[Path, float] = {}
        for database in files:
            with suppress(OSError):  # the next write or listing brings it up again
                found |= self._files.sessions(database)
        return {session for session, at in found.items() if at >= since - _SLACK_S}

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
        self._observer = None

    def _fits(self, file: Path) -> bool:
        depth = len(file.parts) - len(self._folder.parts)
        return depth == len(self._pattern.parts) and file.match(str(self._pattern))

    def _list(self, now: float) -> set[Path]:
        began_s, files = time.thread_time(), dict[Path, float]()
        with suppress(OSError):
            files = list_files(self._folder, str(self._pattern))
        pause_s, share = _LISTING_BESIDE_EVENTS if self._observer else _LISTING_ALONE
        since, self._listed_at = self._listed_at - _SLACK_S, now
        self._list_at = now + max(pause_s, (time.thread_time() - began_s) / share)
        return {file for file, at in files.items() if at >= since or self._files.sessions}

    def _watch(self) -> bool:
        """Starts to watch the folder once it has been made, or made anew."""
        try:
            inode = self._folder.stat().st_ino
        except OSError:
            inode = None
        if inode != self._inode:
            self.close()
            self._inode, self._list_at = inode, 0
            self._observer = None if inode is None else self._start_observer()
        return inode is not None

    def _start_observer(self) -> BaseObserver | None:
        observer, is_deep = Observer(), len(self._pattern.parts) > 1
        try:
            observer.schedule(self, str(self._folder), recursive=is_deep, event_filter=_WRITES)
            observer.start()
        except OSError as error:  # as when editors have used up the system's watches
            folder = inert(str(self._folder))
            log.warning("agents are found later in %s, which cannot be watched: %s", folder, error)
            return None
        return observer
