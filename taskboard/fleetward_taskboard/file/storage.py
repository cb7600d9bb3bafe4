"""Reads and writes tasks.md atomically, while other programs write it without locking."""

import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fleetward_core.errors import FleetwardError
from fleetward_taskboard.file.document import TaskDocument

_QUIET_S = 0.3  # a writer that pauses this long is assumed to have finished
_TIMEOUT_S = 10
_MAX_BYTES = 16 * 2**20

T = TypeVar("T")


class UnsettledError(FleetwardError):
    """The file is half written, or is being written."""


def named_file(folder: Path, name: str) -> Path:
    """Returns the path of `name` in the folder, ignoring case: TASKS.md matches tasks.md."""
    with suppress(OSError):
        if not (folder / name).exists():
            return next(
                (f for f in sorted(folder.iterdir()) if f.name.lower() == name), folder / name
            )
    return folder / name


def read_bytes(file: Path) -> bytes:
    try:
        found = file.stat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
            raise FleetwardError(f"cannot read {file}: it is not a file of at most 16 MB")
        return file.read_bytes()
    except OSError as error:
        raise FleetwardError(f"cannot read {file}: {error.strerror}") from error


class TaskFile:
    """A tasks.md on disk. Every edit keeps the previous version as a backup."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.backup = path.with_name(f"{path.name}.fleetward.bak")
        self._settled: bytes | None = None  # the last content written or found stable

    def read(self) -> bytes:
        """Returns the content, once no writer is changing it."""
        deadline = time.monotonic() + _TIMEOUT_S
        while (content := self.read_if_stable()) is None:
            if time.monotonic() > deadline:
                raise UnsettledError(f"{self.path} is being written all the time")
        return content

    def read_if_stable(self) -> bytes | None:
        content = read_bytes(self.path)
        if content != self._settled:
            if (age_s := abs(time.time() - self.touched_at())) < _QUIET_S:
                time.sleep(_QUIET_S - age_s)
            if read_bytes(self.path) != content:
                return None
            self._settled = content
        return content

    def touched_at(self) -> float:
        try:
            return self.path.stat().st_mtime
        except OSError as error:
            raise FleetwardError(f"cannot read {self.path}: {error.strerror}") from error

    def edit(self, change: Callable[[TaskDocument], T]) -> T:
        """Applies `change` and saves. If someone else wrote meanwhile, retries on the new text."""
        deadline = time.monotonic() + _TIMEOUT_S
        try:
            with _locked(self.path.parent):
                while time.monotonic() < deadline:
                    document = TaskDocument(before := self.read())
                    if damage := document.damage:
                        raise UnsettledError(f"{self.path}:{damage.line}: {damage.message}")
                    result = change(document)
                    if document.content() == before or self._swap(before, document.content()):
                        return result
        except OSError as error:
            raise FleetwardError(f"cannot write {self.path}: {error.strerror}") from error
        raise UnsettledError(f"{self.path} is being written all the time")

    def _swap(self, before: bytes, after: bytes) -> bool:
        target = self.path.resolve()  # so that a symlink is not replaced by a file
        with target.open("rb") as old:
            found = os.fstat(old.fileno())
            if not found.st_mode & 0o222:
                raise FleetwardError(f"cannot write {self.path}: it is read-only")
            with (
                _temporary_file(self.backup, before, found) as copy,
                _temporary_file(target, after, found) as draft,
            ):
                if target.read_bytes() != before:
                    return False
                draft.replace(target)
                copy.replace(self.backup)
            # A write between the comparison and the rename went to the old file, so restore it.
            if (theirs := old.read()) != before:
                time.sleep(_QUIET_S)
                with _temporary_file(target, theirs + old.read(), found) as draft:
                    draft.replace(target)
                return False
        self._settled = after
        return True


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Excludes other fleetward processes. Locks the folder, so no lock file is left in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no such lock
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _temporary_file(beside: Path, content: bytes, like: os.stat_result) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(dir=beside.parent, prefix=".fleetward-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            with suppress(PermissionError):
                os.fchown(descriptor, like.st_uid, like.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(like.st_mode))
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
