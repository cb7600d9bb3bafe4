"""Reads past runs from files and folders. A file's content says what format it is in."""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fleetward_collector.importing.documents import opened
from fleetward_collector.importing.json_files import read_json
from fleetward_collector.importing.protobuf_files import is_protobuf, read_protobuf
from fleetward_collector.mapper import Mapper
from fleetward_core.errors import FleetwardError
from fleetward_core.events import Origin
from fleetward_core.records import Batch
from fleetward_core.text import inert
from fleetward_store.read_back import read_export

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    recognises: Callable[[bytes], bool]  # by the first bytes, after any gzip
    read: Callable[[Path, list[str]], Iterator[Batch]]  # adds what it cannot read to the list
    has_events: bool = False  # else they are mapped from its records


# The first to recognise a file reads it.
FORMATS = (
    Format(lambda head: head.startswith(b"PAR1"), read_export, has_events=True),
    Format(is_protobuf, read_protobuf),
    Format(lambda head: True, read_json),
)

_KNOWN = (
    "OTLP, a CLI agent's transcript, a Madrox log, ATIF, OpenHands, mini-swe-agent "
    "or a fleetward export"
)
_HEAD_BYTES = 4096
# In a folder, damage to a file of any other name only means that it is not a run.
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".pb", ".binpb", ".parquet")


def read_batches(paths: Iterable[Path], problems: list[str]) -> Iterator[tuple[Path, Batch]]:
    """The records and events of each file in turn. What cannot be read is added to `problems`."""
    paths = list(paths)
    mapper, unread = Mapper(), {path for path in paths if path.is_dir()}
    for file in find_files(paths):
        faults, recognised = list[str](), False
        for batch in _read(file, faults, mapper):
            recognised = True
            yield file, batch
        if recognised:
            unread.difference_update(file.parents)
            problems += faults
        elif file in paths:
            problems.append(faults[0] if faults else f"{file}: it is not {_KNOWN}")
        elif _has_suffix(file) and faults:
            problems.append(faults[0])
        elif _has_suffix(file):
            log.warning("fleetward: skipped %s, which holds no run", inert(str(file)))
    problems += [f"{folder}: no file in it is {_KNOWN}" for folder in sorted(unread)]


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


def _read(file: Path, faults: list[str], mapper: Mapper) -> Iterator[Batch]:
    try:
        head = _head(file)
        chosen = next(one for one in FORMATS if one.recognises(head))
        for batch in chosen.read(file, faults):
            if not chosen.has_events:
                mapper.map_history(batch)
            for event in batch.events:
                event.origin = Origin.IMPORT
            yield batch
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        faults.append(f"{file}: {getattr(error, 'strerror', None) or error}")


def _head(file: Path) -> bytes:
    with opened(file) as stream:
        return stream.read1(_HEAD_BYTES)


def _has_suffix(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _may_hold_a_run(file: Path) -> bool:
    if file.name.startswith(".") or not file.is_file():
        return False
    try:
        return _has_suffix(file) or is_protobuf(head := _head(file)) or b'"' in head[:32]
    except (OSError, EOFError, zlib.error):
        return False
