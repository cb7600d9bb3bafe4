"""OTLP/gRPC. The codes follow https://opentelemetry.io/docs/specs/otlp/#otlpgrpc-response."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc

from fleetward_collector.ingest import Ingest
from fleetward_collector.otlp.from_protobuf import acknowledgement, decode_protobuf
from fleetward_collector.otlp.request import MAX_BODY_BYTES, UndecodableError
from fleetward_core.errors import FleetwardError

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    ("grpc.so_reuseport", 0),  # or we would silently share the port with another collector
)
_DRAIN_S = 5

log = logging.getLogger(__name__)


@contextmanager
def serve_grpc(ingest: Ingest, host: str, port: int) -> Iterator[int]:
    """Yields the port that it listens on."""
    handlers = [
        grpc.method_handlers_generic_handler(
            service,
            {"Export": grpc.unary_unary_rpc_method_handler(partial(_export, ingest, signal))},
        )
        for signal, service in _SERVICES.items()
    ]
    with ThreadPoolExecutor(16, thread_name_prefix="grpc") as pool:
        server = grpc.server(pool, handlers, options=_OPTIONS)
        try:
            bound = server.add_insecure_port(f"{host}:{port}")
        except RuntimeError as error:
            raise FleetwardError(f"cannot listen on port {port}; set --grpc-port") from error
        server.start()
        try:
            yield bound
        finally:
            server.stop(_DRAIN_S).wait()


def _export(ingest: Ingest, signal: str, body: bytes, context: grpc.ServicerContext) -> bytes:
    try:
        request = decode_protobuf(signal, body)
        ingest.submit(request.batch).result()
    except UndecodableError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except Exception as error:
        log.warning("could not store %s, the sender will try again: %s", signal, error)
        context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
    return acknowledgement(signal, request).SerializeToString()
