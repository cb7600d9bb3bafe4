"""Reads past runs from files of OTLP JSON Lines, as the OpenTelemetry Collector writes them."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fleetward_collector.mapper import Mapper
from fleetward_collector.otlp.from_json import SIGNAL_KEYS, decode_json, parse
from fleetward_collector.otlp.request import UndecodableError
from fleetward_core.errors import FleetwardError
from fleetward_core.records import Batch

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Document:
    """One export request, as one line of JSON."""

    place: str  # file:line
    content: bytes


def read_batches(paths: Iterable[Path], problems: list[str]) -> Iterator[tuple[Path, Batch]]:
    """The records and events of each file in turn. What cannot be read is added to `problems`."""
    mapper = Mapper()
    for file in find_files(paths):
        for chunk in in_chunks(read_documents(file, problems)):
            batch, faults = decode_documents((document.content for document in chunk), mapper)
            problems += [f"{chunk[position].place}: {fault}" for position, fault in faults.items()]
            yield file, batch


def find_files(paths: Iterable[Path]) -> list[Path]:
    """A file that is named is read whatever it is called; in a folder, only JSON files are."""
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            inside = [file for file in sorted(path.rglob("*")) if _is_json_file(file)]
            if not inside:
                raise FleetwardError(
                    f"{path} holds no {', '.join(_SUFFIXES)} files, gzipped or not"
                )
            found += inside
        elif path.exists():
            found.append(path)
        else:
            raise FleetwardError(f"{path}: no such file or folder")
    return list(dict.fromkeys(found))


def _is_json_file(file: Path) -> bool:
    name = file.name.lower().removesuffix(".gz")
    return name.endswith(_SUFFIXES) and not name.startswith(".") and file.is_file()


def read_documents(path: Path, problems: list[str]) -> Iterator[Document]:
    """A file that cannot be read to its end gives what it has, and a problem."""
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            yield from _documents(path, _lines(stream))
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        problems.append(f"{path}: {getattr(error, 'strerror', None) or error}")


def _lines(stream: "IO[bytes] | gzip.GzipFile") -> Iterator[bytes]:
    first = stream.readline()
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # from PowerShell's >
        yield from (first + stream.read()).decode("utf-16").encode().splitlines()
    else:
        yield first
        yield from stream


def _documents(path: Path, lines: Iterator[bytes]) -> Iterator[Document]:
    """A document is a line, or the lines from a lone `{` at the margin to a lone `}`."""
    parts: list[bytes] = []
    start = 0
    for number, raw_line in enumerate(lines, start=1):
        line = raw_line.removeprefix(codecs.BOM_UTF8).rstrip()
        if parts and line.startswith(b"{") and line != b"{":  # the one before was never closed
            yield Document(f"{path}:{start}", b" ".join(parts))
            parts = []
        if not parts:
            start = number
        if line or parts:
            parts.append(line)
        if parts and (parts[0] != b"{" or line == b"}"):
            yield Document(f"{path}:{start}", b" ".join(parts))
            parts = []
    if parts:
        yield Document(f"{path}:{start}", b" ".join(parts))


def decode_documents(contents: Iterable[bytes], mapper: Mapper) -> tuple[Batch, dict[int, str]]:
    """The records and events in some documents, and what was wrong with any, by position."""
    batch, problems = Batch(), {}
    for position, content in enumerate(contents):
        try:
            document = parse(content)
            if document and not document.keys() & SIGNAL_KEYS.values():
                raise UndecodableError(
                    f"not OTLP: it has none of {', '.join(SIGNAL_KEYS.values())}"
                )
            request = decode_json(document)
        except UndecodableError as error:
            problems[position] = str(error)
            continue
        if request.rejected:
            problems[position] = f"{request.rejected} left out: {request.rejection}"
        batch.extend(request.batch)
    mapper.map_history(batch)
    return batch, problems


def in_chunks(documents: Iterable[Document], size: int = 4 * 2**20) -> Iterator[list[Document]]:
    """Groups of about `size` bytes, so that memory does not grow with the input."""
    chunk: list[Document] = []
    held = 0
    for document in documents:
        chunk.append(document)
        held += len(document.content)
        if held >= size:
            yield chunk
            chunk, held = [], 0
    if chunk:
        yield chunk
