"""The OTLP/gRPC server.

Its status codes follow https://opentelemetry.io/docs/specs/otlp/#otlpgrpc-response.
"""

import hmac
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc

from fleetward_collector.otlp.receiver import Receiver
from fleetward_collector.otlp.request import MAX_BODY_BYTES, Body, TooLargeError, UndecodableError
from fleetward_core.errors import FleetwardError
from fleetward_store.failures import is_transient

_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    # With a fixed window, a call that waits for a worker leaves its body with the sender.
    ("grpc.http2.bdp_probe", 0),
)
_CODES: dict[type, grpc.StatusCode] = {
    UndecodableError: grpc.StatusCode.INVALID_ARGUMENT,
    TooLargeError: grpc.StatusCode.RESOURCE_EXHAUSTED,
}
_WORKERS = 8
_DRAIN_S = 10


@contextmanager
def serve_grpc(
    receiver: Receiver,
    address: str,
    *,
    token: str | None = None,
    tls: tuple[Path, Path] | None = None,
    share_port: bool = False,
) -> Iterator[int]:
    """Yields the port that it listens on. `tls` is a certificate and its key."""
    # A stream of one message is the same on the wire, and lets us see the token before the body.
    handlers = [
        grpc.method_handlers_generic_handler(
            service,
            {
                "Export": grpc.stream_unary_rpc_method_handler(
                    partial(_export, receiver, token, name)
                )
            },
        )
        for name, service in _SERVICES.items()
    ]
    # By default gRPC would silently share the port with another collector.
    options = (*_OPTIONS, ("grpc.so_reuseport", int(share_port)))
    with ThreadPoolExecutor(_WORKERS, thread_name_prefix="grpc") as pool:
        server = grpc.server(pool, handlers, options=options)
        try:
            if tls:
                pair = (tls[1].read_bytes(), tls[0].read_bytes())
                bound = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
            else:
                bound = server.add_insecure_port(address)
        except RuntimeError as error:
            raise FleetwardError(f"cannot listen on {address}; set --grpc-port") from error
        server.start()
        try:
            yield bound
        finally:
            server.stop(_DRAIN_S).wait()


def _export(
    receiver: Receiver,
    token: str | None,
    signal: str,
    messages: Iterator[bytes],
    context: grpc.ServicerContext,
) -> bytes:
    given = dict(context.invocation_metadata()).get("authorization", "")
    if token and not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "send the OTLP token as a bearer token")
    try:
        return _receive(receiver, signal, messages)
    except grpc.RpcError:  # the sender has gone, or gRPC has refused the message itself
        raise
    except Exception as error:
        code, reason = _error_status(receiver, error)
        context.set_code(code)
        context.set_details(reason)
        return b""


def _error_status(receiver: Receiver, error: Exception) -> tuple[grpc.StatusCode, str]:
    """Exporters send a batch again after UNAVAILABLE, and drop it after INTERNAL."""
    if code := _CODES.get(type(error)):
        return code, str(error)
    if is_transient(error):
        return grpc.StatusCode.UNAVAILABLE, receiver.refuse_for_now(error)
    return grpc.StatusCode.INTERNAL, receiver.refuse_for_bug("OTLP/gRPC", error)


def _receive(receiver: Receiver, signal: str, messages: Iterator[bytes]) -> bytes:
    if (content := next(messages, None)) is None:
        raise UndecodableError("the call has no message")
    with receiver.memory_limiter.reservation() as reservation:
        reservation.grow(len(content))
        receipt = receiver.receive(Body(signal, content), reservation)
        receipt.committed.result()
    return receipt.response.SerializeToString()
