"""Imports OTLP protobuf: one request body, or the Collector's file of length-prefixed requests."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fleetward_collector.importing.documents import opened
from fleetward_collector.otlp.request import DecodedRequest, UndecodableError
from fleetward_core.records import Batch

_FIRST_FIELD, _SECOND_FIELD = b"\x0a", b"\x12"
_LENGTH_BYTES = 4


def is_protobuf(head: bytes) -> bool:
    """The first field's tag is also a line feed, so look for the second's, which no text has."""
    body = head[_LENGTH_BYTES:] if head.startswith(b"\0") else head
    return body.startswith(_FIRST_FIELD) and _SECOND_FIELD in body


def read_protobuf(file: Path, problems: list[str]) -> Iterator[Batch]:
    for number, body in enumerate(_bodies(file), start=1):
        request = _decode(body)
        if request is None:
            problems.append(f"{file}: request {number} is not OTLP protobuf, or is cut short")
            continue
        if request.rejected:
            problems.append(f"{file}: {request.rejected} left out: {request.rejection}")
        yield request.batch


def _bodies(file: Path) -> Iterator[bytes]:
    with opened(file) as stream:
        prefix = stream.read(_LENGTH_BYTES)
        if prefix.startswith(_FIRST_FIELD):
            yield prefix + stream.read()
            return
        while prefix:
            yield stream.read(int.from_bytes(prefix))
            prefix = stream.read(_LENGTH_BYTES)


def _decode(body: bytes) -> DecodedRequest | None:
    """Tries each signal in turn. A body does not name its own, but a wrong one gives nothing."""
    from fleetward_collector.otlp.from_protobuf import decode_protobuf  # slow to import

    for signal in ("traces", "metrics", "logs"):
        with suppress(UndecodableError):
            request = decode_protobuf(signal, body)
            batch = request.batch
            if batch.spans or batch.logs or any(point.name for point in batch.metrics):
                return request
    return None
