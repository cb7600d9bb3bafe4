"""Exports every attempt as a span: to the daemon if one runs, and to the program's own tracing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_sdk.context import current
from fleetward_sdk.emitter import private_tracer
from fleetward_sdk.exporter import exporter_for
from fleetward_sdk.identity import remote_url
from fleetward_sdk.pending_spans import PendingSpan
from fleetward_sdk.stages.attempt_result import AttemptResult, StageState
from fleetward_sdk.stages.history import PROCESS_DIED

_SCOPE = "fleetward.stages"
_FLUSH_S = 1

_Values = dict[str, str | int]


class AttemptSpans:
    """Creates the spans for one pipeline run's attempts."""

    def __init__(self, home: Home, pipeline: str, run_id: str) -> None:
        self._home = home
        self._values: _Values = {
            "fleetward.stage.pipeline": pipeline,
            "fleetward.stage.run_id": run_id,
        }
        resource = Resource.create({"service.name": pipeline})
        self._own_tracer = private_tracer(resource, _SCOPE)

    @contextmanager
    def attempt(self, stage: str, retries: int) -> Iterator[Callable[[AttemptResult, str], None]]:
        """Opens the attempt's span as the current one, and yields a function that ends it."""
        values = self._values_of(stage, retries)
        span = self._start(stage, values)

        def end(outcome: AttemptResult, summary: str) -> None:
            if outcome.error is not None:
                values["error.type"] = type(outcome.error).__qualname__
            self._end(span, values, outcome.state, summary)

        with trace.use_span(span):
            yield end

    def interrupted(self, stage: str, retries: int, run_id: str, started_at: float) -> None:
        """Exports a zero-length span for an attempt whose process died at an unknown time."""
        values = self._values_of(stage, retries) | {"fleetward.stage.run_id": run_id}
        span = self._start(stage, values, Context(), at := round(started_at * 1e9))
        self._end(span, values, StageState.INTERRUPTED, PROCESS_DIED, at)

    def flush(self) -> None:
        """Sends queued spans now, so that they are not lost if the next stage is killed."""
        with suppress(OSError, FleetwardError):
            if remote_url() or self._home.daemon():
                exporter_for(self._home).flush(_FLUSH_S)

    def _values_of(self, stage: str, retries: int) -> _Values:
        return self._values | {"fleetward.stage.name": stage, "fleetward.stage.retries": retries}

    def _start(
        self, stage: str, values: _Values, parent: Context | None = None, at: int | None = None
    ) -> trace.Span:
        # Fall back to our tracer if the program has no tracing, or does not sample this span.
        for tracer in (trace.get_tracer(_SCOPE), self._own_tracer):
            span = tracer.start_span(
                f"fleetward.stage {stage}", parent, attributes=values, start_time=at
            )
            if isinstance(span, ReadableSpan) and span.get_span_context().trace_flags.sampled:
                break
        return span

    def _end(
        self,
        span: trace.Span,
        values: _Values,
        state: StageState,
        summary: str,
        at: int | None = None,
    ) -> None:
        values = values | {"fleetward.stage.state": state.value}
        span.set_attributes(values)
        if state != StageState.COMPLETED:
            span.set_status(trace.StatusCode.ERROR, summary)
        span.end(at)
        if not isinstance(span, ReadableSpan):
            return
        whole = _with_values(span, values)
        # Send it through the current instance, or as a root span it would signal an instance's end.
        if here := current.get():
            here.lifecycle.finish(whole, None)
        else:
            exporter_for(self._home).put(PendingSpan(whole, None))


def _with_values(span: ReadableSpan, values: _Values) -> ReadableSpan:
    """Copies a span and restores our attributes, which the program's span limits may have cut."""
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        {**(span.attributes or {}), **values},
        span.events,
        span.links,
        span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
