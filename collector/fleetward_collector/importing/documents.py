"""Splits a file into JSON documents, and skips damaged ones. Handles gzip, zstd, JSON Lines."""

import codecs
import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # from PowerShell's >
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
_OPENERS, _BEFORE_A_VALUE = (b"{", b"["), (b"[", b",", b":")


class JsonDocument(NamedTuple):
    line: int
    value: Any
    size: int


@contextmanager
def opened(file: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    with file.open("rb") as raw:
        if raw.peek(4).startswith(_ZSTD_MAGIC):
            import pyarrow  # slow to import, and `fleetward run` loads this module

            yield io.BufferedReader(pyarrow.CompressedInputStream(raw, "zstd"))
        else:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw


def loads(content: bytes) -> Any:
    """Parses JSON, allowing NaN and lone surrogates. Raises json.JSONDecodeError."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        try:
            # orjson refuses Python's NaN, and the half of a surrogate pair that Node leaves.
            lenient = json.loads(content, parse_constant=lambda _: None)
            return orjson.loads(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            raise error from None


def read_documents(file: Path, problems: list[str]) -> Iterator[JsonDocument]:
    """Yields each document: one line, or the lines up to where its brackets close."""
    held: list[bytes] = []
    start = depth = 0
    last, in_damaged_document = b"", False
    with opened(file) as stream:
        for number, line in enumerate(_lines(stream), start=1):
            if held and line.startswith(b"{") and not last.endswith(_BEFORE_A_VALUE):
                yield from _parse(file, start, held, problems)  # it was never closed
                held = []
            if not held:
                if not line or (in_damaged_document and line.startswith((b" ", b"\t", b"}", b"]"))):
                    continue
                start, depth, in_damaged_document = number, 0, False
                if line.endswith(b"}") and (whole := _whole(number, line)):
                    yield whole
                    continue
            held.append(line)
            last = line or last
            depth += _depth(line)
            if depth <= 0 or not held[0].lstrip().startswith(_OPENERS):
                known = len(problems)
                yield from _parse(file, start, held, problems)
                held, in_damaged_document = [], len(held) > 1 and len(problems) > known
    if held:
        yield from _parse(file, start, held, problems)


def _lines(stream: io.BufferedReader | gzip.GzipFile) -> Iterator[bytes]:
    wide = stream.peek(2).startswith(_WIDE_MARKS)
    lines: Iterable[bytes] = stream
    if wide:
        lines = map(str.encode, codecs.iterdecode(stream, "utf-16"))
        lines = b"".join(lines).splitlines()
    for raw_line in lines:
        line = raw_line.removeprefix(codecs.BOM_UTF8).rstrip()
        yield from line.split(b"\r") if b"\r" in line else (line,)


def _depth(line: bytes) -> int:
    bare = _STRING.sub(b"", line)
    return bare.count(b"{") + bare.count(b"[") - bare.count(b"}") - bare.count(b"]")


def _whole(number: int, line: bytes) -> JsonDocument | None:
    try:
        return JsonDocument(number, loads(line), len(line))
    except json.JSONDecodeError:
        return None


def _parse(
    file: Path, start: int, lines: list[bytes], problems: list[str]
) -> Iterator[JsonDocument]:
    content = b"\n".join(lines)
    try:
        yield JsonDocument(start, loads(content), len(content))
    except json.JSONDecodeError as error:
        # After a truncated line, the next lines were read as part of it. Recover them.
        whole = [
            document
            for number, line in enumerate(lines[1:], start + 1)
            if line.startswith(b"{") and (document := _whole(number, line))
        ]
        place = start if whole else start + content.rstrip().count(b"\n", 0, error.pos)
        problems.append(f"{file}:{place}: not valid JSON: {error.msg}")
        yield from whole
