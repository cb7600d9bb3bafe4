"""Exports each decision that has run its course as a span, beside the agents' own."""

from collections.abc import Sequence
from dataclasses import asdict

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from fleetward_collector.otlp.from_protobuf import decode_traces
from fleetward_core.incidents import Decision
from fleetward_core.records import Batch
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE, PENDING, DecisionStatus

_LEFT_OUT = ("instance", "screen", "worked", "created_at")


class DecisionSpans:
    def __init__(self) -> None:
        self._spans = InMemorySpanExporter()
        resource = Resource({"service.name": "fleetward"})
        provider = TracerProvider(sampler=ALWAYS_ON, resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._spans))
        self._tracer = provider.get_tracer(__name__)
        self._exported: set[int] = set()  # those that will change again, when credited

    def of(self, changed: Sequence[Decision], now: float) -> Batch:
        for decision in changed:
            if decision.status in (*PENDING, DecisionStatus.ACTING):
                continue
            if decision.id not in self._exported:
                self._record(decision, now)
            if decision.acted_at is not None and decision.worked is None:
                self._exported.add(decision.id)
            else:
                self._exported.discard(decision.id)
        batch = decode_traces(encode_spans(self._spans.get_finished_spans())).batch
        self._spans.clear()
        return batch

    def _record(self, decision: Decision, now: float) -> None:
        values = {
            f"fleetward.decision.{key}": str(value) if isinstance(value, str) else value
            for key, value in asdict(decision).items()
            if value is not None and key not in _LEFT_OUT
        }
        self._tracer.start_span(
            f"fleetward.decision {decision.action}",
            Context(),
            attributes={INSTANCE_ATTRIBUTE: decision.instance, **values},
            start_time=round(decision.created_at * 1e9),
        ).end(round(now * 1e9))
