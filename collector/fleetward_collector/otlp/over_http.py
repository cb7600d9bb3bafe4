"""The OTLP/HTTP routes.

Their statuses follow https://opentelemetry.io/docs/specs/otlp/#otlphttp-response.
"""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable
from http import HTTPStatus

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from fleetward_collector.otlp.from_json import SIGNAL_KEYS
from fleetward_collector.otlp.memory_limiter import Reservation
from fleetward_collector.otlp.receiver import Receiver
from fleetward_collector.otlp.request import MAX_BODY_BYTES, Body, TooLargeError, UndecodableError
from fleetward_core.tokens import OutOfScopeError, TokenScope
from fleetward_store.failures import is_transient

_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"
_UPLOAD_S = 30  # so that a stalled sender cannot keep its memory reservation
_CHUNK_BYTES = 2**18


class _UnsupportedError(Exception):
    pass


_STATUSES = {
    _UnsupportedError: HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    UndecodableError: HTTPStatus.BAD_REQUEST,
    TooLargeError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


def routes(
    receiver: Receiver, scope_of: Callable[[HttpRequest], TokenScope | None] = lambda _: None
) -> list[Route]:
    """`scope_of` gives the instances that a request may report for, or None for any."""

    async def export(http: HttpRequest) -> Response:
        media_type = http.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            response = await _receive(receiver, http, media_type, scope_of(http))
            return _reply(response, media_type, HTTPStatus.OK)
        except OutOfScopeError as error:
            return PlainTextResponse(str(error), HTTPStatus.FORBIDDEN)
        except Exception as error:
            status, reason = _error_status(receiver, error)
            _release_frames(error)
            return _reply(Status(message=reason), media_type, status)

    return [Route(f"/v1/{signal}", export, methods=["POST"]) for signal in SIGNAL_KEYS]


def _error_status(receiver: Receiver, error: Exception) -> tuple[HTTPStatus, str]:
    """Exporters send a batch again after a 503, and drop it after a 500."""
    if status := _STATUSES.get(type(error)):
        return status, str(error)
    if is_transient(error):
        return HTTPStatus.SERVICE_UNAVAILABLE, receiver.refuse_for_now(error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, receiver.refuse_for_bug("OTLP/HTTP", error)


def _release_frames(error: BaseException | None) -> None:
    """An error from another thread is in a reference cycle, which would keep the body alive."""
    while error:
        error.__traceback__, error = None, error.__context__


async def _receive(
    receiver: Receiver, http: HttpRequest, media_type: str, scope: TokenScope | None
) -> Message:
    encoding = http.headers.get("content-encoding", "identity").strip().lower()
    if media_type not in (_JSON, _PROTOBUF):
        raise _UnsupportedError(f"send {_PROTOBUF} or {_JSON}")
    if encoding not in ("identity", "gzip", ""):
        raise _UnsupportedError("compress with gzip, or not at all")
    with receiver.memory_limiter.reservation() as reservation:
        content = await _read(http, reservation)
        if encoding == "gzip":
            content = await run_in_threadpool(_gunzip, content, reservation)
        body = Body(http.url.path.rpartition("/")[2], content, media_type == _JSON)
        receipt = await run_in_threadpool(receiver.receive, body, reservation, scope)
        await asyncio.wrap_future(receipt.committed)
    return receipt.response


async def _read(http: HttpRequest, reservation: Reservation) -> bytes:
    declared = int(http.headers.get("content-length", 0))
    _check_size(declared)
    # All at once. Otherwise large uploads could each reserve a part, and none could finish.
    reservation.grow(declared)
    body = io.BytesIO()
    try:
        async with asyncio.timeout(_UPLOAD_S):
            async for chunk in http.stream():
                _append(body, chunk, reservation, declared)
    except ClientDisconnect as error:
        raise UndecodableError("the body was cut short") from error
    except TimeoutError as error:
        raise TimeoutError(f"a body took over {_UPLOAD_S} s to arrive") from error
    return body.getvalue()


def _gunzip(compressed: bytes, reservation: Reservation) -> bytes:
    body = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(compressed)) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                _append(body, chunk, reservation)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UndecodableError(f"not valid gzip: {error}") from error
    return body.getvalue()


def _append(body: io.BytesIO, chunk: bytes, reservation: Reservation, reserved: int = 0) -> None:
    _check_size(size := body.tell() + len(chunk))
    if size > reserved:
        reservation.grow(len(chunk))
    body.write(chunk)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLargeError(f"the body is over {MAX_BODY_BYTES >> 20} MiB; send smaller batches")


def _reply(message: Message, media_type: str, status: HTTPStatus) -> Response:
    headers = {"Retry-After": "1"} if status == HTTPStatus.SERVICE_UNAVAILABLE else None
    if media_type == _PROTOBUF:
        return Response(message.SerializeToString(), status, headers, _PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, _JSON)
