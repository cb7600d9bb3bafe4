"""Creates an instance's spans with a private tracer, and queues them for export."""

import logging
import secrets
from dataclasses import dataclass
from functools import cache

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import NoOpTracer, Span, StatusCode, Tracer

from fleetward_core.home import Home
from fleetward_core.signals import Signal
from fleetward_sdk.content import Values, attributes_of
from fleetward_sdk.exporter import exporter_for
from fleetward_sdk.identity import Identity
from fleetward_sdk.pending_spans import Notes, PendingSpan

NO_PARENT = Context()

log = logging.getLogger("fleetward")


class _SecureIdGenerator(IdGenerator):
    """Generates ids without `random`, which OpenTelemetry's default generator uses.

    In a program that seeds `random`, the default would change the program's numbers and repeat the
    last run's ids, so the daemon would drop the spans as duplicates.
    """

    def generate_span_id(self) -> int:
        return secrets.randbits(64) or 1

    def generate_trace_id(self) -> int:
        return secrets.randbits(128) or 1


def private_tracer(resource: Resource, scope: str) -> Tracer:
    """Returns a tracer with its own provider, so the user's neither sees nor samples our spans."""
    limits = SpanLimits(*8 * [SpanLimits.UNSET])  # all explicit, so that the environment sets none
    provider = TracerProvider(
        ALWAYS_ON,
        resource,
        shutdown_on_exit=False,
        id_generator=_SecureIdGenerator(),
        span_limits=limits,
    )
    made = provider.get_tracer(scope)
    if isinstance(made, NoOpTracer):
        _warn_disabled()
    return made


@cache
def _warn_disabled() -> None:
    log.warning("fleetward: OTEL_SDK_DISABLED is true, so the daemon sees nothing of this process")


@cache
def tracer() -> Tracer:
    return private_tracer(Resource({}), "fleetward.sdk")


@dataclass(frozen=True)
class SpanEmitter:
    """Queues spans for export under one instance's identity."""

    home: Home
    identity: Identity

    def emit(self, signal: Signal, values: Values, error: str | None = None) -> None:
        span = tracer().start_span(signal.value, NO_PARENT, attributes=attributes_of(values))
        end(span, error)
        self.send(span)

    def send(self, span: object, notes: Notes = (), marker: Values | None = None) -> None:
        if isinstance(span, ReadableSpan):  # false under OTEL_SDK_DISABLED
            exporter_for(self.home).put(PendingSpan(span, self.identity, notes, marker))


def end(span: Span, error: str | None) -> None:
    if error is not None:
        span.set_status(StatusCode.ERROR, error)
    span.end()
