"""Splits the files of an import into groups that can be read apart from each other."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fleetward_collector.importing.databases import is_database
from fleetward_collector.importing.files import UNREADABLE, head_of, is_parquet
from fleetward_collector.importing.json_files import first_record
from fleetward_collector.importing.log_format import LogFormat
from fleetward_collector.importing.protobuf_files import is_protobuf
from fleetward_collector.steps import ATTRIBUTES, TRANSCRIPT_SCOPE
from fleetward_core.events import digest


@dataclass
class FileGroup:
    conversation: str | None = None  # if these are its transcript and those of its sub-agents
    began_at: float = 0.0
    files: list[Path] = field(default_factory=list)
    size: int = 0
    version: int = 0  # changes when any of the files does

    def add(self, file: Path) -> None:
        self.files.append(file)
        with suppress(OSError):  # reading it will report that
            status = file.stat()
            self.size += status.st_size
            self.version = digest(self.version, file.absolute(), status.st_size, status.st_mtime_ns)
            # A database's latest writes are in a log beside it.
            if (log := Path(f"{file}-wal").stat()).st_size:
                self.version = digest(self.version, log.st_size, log.st_mtime_ns)


def file_groups(files: Sequence[Path], log_formats: Sequence[LogFormat]) -> list[FileGroup]:
    """Returns the groups, the oldest conversation first.

    Telemetry can go on in any later file, and can repeat a transcript's calls. So if there is any,
    all of the files are one group.
    """
    groups: dict[str | Path, FileGroup] = {}
    for file in files:
        if (group := _own_group(file, log_formats)) is None:
            return [_whole(files)]
        groups.setdefault(group.conversation or file, group).add(file)
    return sorted(groups.values(), key=lambda group: group.began_at)


def _own_group(file: Path, log_formats: Sequence[LogFormat]) -> FileGroup | None:
    """Returns None for telemetry."""
    with suppress(*UNREADABLE):
        if is_parquet(head := head_of(file)) or is_protobuf(head):
            return None
        if not is_database(head) and (record := first_record(file, log_formats)):
            if record.scope != TRANSCRIPT_SCOPE:
                return None
            return FileGroup(record.attributes.get(ATTRIBUTES["conversation"]), record.occurred_at)
    return FileGroup()


def _whole(files: Sequence[Path]) -> FileGroup:
    group = FileGroup()
    for file in files:
        group.add(file)
    return group
