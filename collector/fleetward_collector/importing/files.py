"""Reads past runs from files and folders, detecting each file's format from its content."""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fleetward_collector.importing.databases import is_database, read_database
from fleetward_collector.importing.documents import opened
from fleetward_collector.importing.json_files import read_json
from fleetward_collector.importing.log_format import LogFormat
from fleetward_collector.importing.protobuf_files import is_protobuf, read_protobuf
from fleetward_collector.mapper import Mapper
from fleetward_core.errors import FleetwardError
from fleetward_core.events import Origin
from fleetward_core.records import Batch
from fleetward_core.text import inert

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileFormat:
    recognises: Callable[[bytes], bool]  # by the first bytes, once decompressed
    read: Callable[[Path, list[str]], Iterator[Batch]]  # adds what it cannot read to the list
    has_events: bool = False  # if false, events are derived from the records that `read` yields


UNREADABLE = (OSError, EOFError, zlib.error, UnicodeError)

_HEAD_BYTES = 4096
_IMPORT = Origin.IMPORT
# In a folder, an unreadable file is reported only if it has one of these suffixes.
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".pb", ".binpb", ".parquet")
_DESCRIPTION = ".meta.json"  # Claude Code keeps one beside each sub-agent's transcript


@dataclass
class FileOutcome:
    has_run: bool = False
    faults: list[str] = field(default_factory=list)


class FileReader:
    """Reads files as one stream, so that a trace or a conversation can go on in a later file."""

    def __init__(self, log_formats: Sequence[LogFormat] = (), excerpts: bool = True) -> None:
        self.outcomes: dict[Path, FileOutcome] = {}
        self._formats = _file_formats(log_formats)
        self._mapper = Mapper([log_format.dialect for log_format in log_formats], excerpts)

    def read(self, file: Path) -> Iterator[Batch]:
        outcome = self.outcomes[file] = FileOutcome()
        try:
            head = head_of(file)
            chosen = next(one for one in self._formats if one.recognises(head))
            for batch in chosen.read(file, outcome.faults):
                if not chosen.has_events:
                    self._mapper.map_history(batch)
                for event in batch.events:
                    event.origin = _IMPORT
                outcome.has_run = True
                yield batch
        except UNREADABLE as error:
            outcome.faults.append(f"{file}: {getattr(error, 'strerror', None) or error}")


def read_batches(
    paths: Sequence[Path],
    problems: list[str],
    log_formats: Sequence[LogFormat] = (),
    excerpts: bool = True,
) -> Iterator[tuple[Path, Batch]]:
    """The records and events of each file in turn. What cannot be read is added to `problems`."""
    reader = FileReader(log_formats, excerpts)
    for file in find_files(paths):
        for batch in reader.read(file):
            yield file, batch
    problems += problems_of(paths, reader.outcomes, log_formats)


def problems_of(
    paths: Sequence[Path],
    outcomes: Mapping[Path, FileOutcome],
    log_formats: Sequence[LogFormat],
    *,
    skips_unknown: bool = False,
) -> list[str]:
    """With `skips_unknown`, a file that holds no run is no problem, even if `paths` names it."""
    problems, known, named = list[str](), _describe_formats(log_formats), set(paths)
    unread = {path for path in paths if path.is_dir()}
    for file, outcome in outcomes.items():
        faults = outcome.faults
        if outcome.has_run:
            unread.difference_update(file.parents)
            problems += faults
        elif skips_unknown:
            problems += faults[:1]
        elif file in named:
            problems.append(faults[0] if faults else f"{file}: it is not {known}")
        elif _has_suffix(file) and faults:
            problems.append(faults[0])
        elif _has_suffix(file) and not file.name.endswith(_DESCRIPTION):
            log.warning("fleetward: skipped %s, which holds no run", inert(str(file)))
    return problems + [f"{folder}: no file in it is {known}" for folder in sorted(unread)]


def find_files(paths: Iterable[Path]) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            found += [file for file in sorted(path.rglob("*")) if _may_hold_a_run(file)]
        elif path.exists():
            found.append(path)
        else:
            raise FleetwardError(f"{path}: no such file or folder")
    return list(dict.fromkeys(found))


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def _file_formats(log_formats: Sequence[LogFormat]) -> list[FileFormat]:
    """Returns the formats in the order in which they are tried. The last accepts any file."""
    return [
        FileFormat(is_parquet, _read_export, has_events=True),
        FileFormat(is_database, read_database),
        FileFormat(is_protobuf, read_protobuf),
        FileFormat(lambda head: True, partial(read_json, log_formats=log_formats)),
    ]


def _read_export(file: Path, problems: list[str]) -> Iterator[Batch]:
    from fleetward_store.read_back import read_export  # with DuckDB, which is slow to load

    return read_export(file, problems)


def _describe_formats(log_formats: Sequence[LogFormat]) -> str:
    logs = "".join(f"{log_format.description}, " for log_format in log_formats)
    return (
        f"OTLP, a CLI agent's transcript, {logs}ATIF, OpenHands, SWE-agent, mini-swe-agent "
        "or a fleetward export"
    )


def head_of(file: Path) -> bytes:
    with opened(file) as stream:
        return stream.read1(_HEAD_BYTES)


def _has_suffix(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").removesuffix(".zst").endswith(_SUFFIXES)


def _may_hold_a_run(file: Path) -> bool:
    if file.name.startswith(".") or not file.is_file():
        return False
    try:
        if _has_suffix(file):
            return True
        return is_protobuf(head := head_of(file)) or is_database(head) or b'"' in head[:32]
    except (OSError, EOFError, zlib.error):
        return False
