"""OTLP/HTTP. The statuses follow https://opentelemetry.io/docs/specs/otlp/#otlphttp-response."""

import asyncio
import logging
import zlib
from concurrent.futures import Future
from http import HTTPStatus

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.from_json import SIGNAL_KEYS, decode_json, parse
from fleetward_collector.otlp.from_protobuf import acknowledgement, decode_protobuf
from fleetward_collector.otlp.request import MAX_BODY_BYTES, Request, UndecodableError

_JSON = "application/json"
_PROTOBUF = "application/x-protobuf"

log = logging.getLogger(__name__)


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def routes(ingest: Ingest) -> list[Route]:
    async def export(http: HttpRequest) -> Response:
        signal = http.url.path.rpartition("/")[2]
        media_type = http.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            request = await _receive(ingest, http, signal, media_type)
        except _RefusedError as refusal:
            return _reply(Status(message=str(refusal)), media_type, refusal.status)
        return _reply(acknowledgement(signal, request), media_type, HTTPStatus.OK)

    return [Route(f"/v1/{signal}", export, methods=["POST"]) for signal in SIGNAL_KEYS]


async def _receive(ingest: Ingest, http: HttpRequest, signal: str, media_type: str) -> Request:
    if media_type not in (_JSON, _PROTOBUF):
        raise _RefusedError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"send {_PROTOBUF} or {_JSON}")
    body = await _read_body(http)

    def decode_and_submit() -> tuple[Request, Future[None]]:
        if media_type == _JSON:
            request = decode_json(parse(body or b"{}"))
        else:
            request = decode_protobuf(signal, body)
        return request, ingest.submit(request.batch)

    try:
        request, committed = await run_in_threadpool(decode_and_submit)
        await asyncio.wrap_future(committed)
    except UndecodableError as error:
        raise _RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from error
    except Exception as error:
        # Exporters send a batch again after a 503, and drop it after a 500.
        log.warning("could not store %s, the sender will try again: %s", signal, error)
        raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error
    return request


async def _read_body(http: HttpRequest) -> bytes:
    encoding = http.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip", ""):
        raise _RefusedError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "compress with gzip, or not at all")
    body = bytearray()
    try:
        async for chunk in http.stream():
            body += chunk
            _check_size(body)
    except ClientDisconnect as error:
        raise _RefusedError(HTTPStatus.BAD_REQUEST, "the body was cut short") from error
    return await run_in_threadpool(_gunzip, bytes(body)) if encoding == "gzip" else bytes(body)


def _gunzip(compressed: bytes) -> bytes:
    body = bytearray()
    while compressed:  # a gzip stream may have several members
        member = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        try:
            body += member.decompress(compressed, MAX_BODY_BYTES + 1 - len(body))
        except zlib.error as error:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, f"not valid gzip: {error}") from error
        _check_size(body)
        if not member.eof:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, "the gzip stream was cut short")
        compressed = member.unused_data
    return bytes(body)


def _check_size(body: bytearray) -> None:
    if len(body) > MAX_BODY_BYTES:
        reason = f"the body is over {MAX_BODY_BYTES >> 20} MiB; send smaller batches"
        raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)


def _reply(message: Message, media_type: str, status: HTTPStatus) -> Response:
    headers = {"Retry-After": "1"} if status == HTTPStatus.SERVICE_UNAVAILABLE else None
    if media_type == _PROTOBUF:
        return Response(message.SerializeToString(), status, headers, _PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, _JSON)
