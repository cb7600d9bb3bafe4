"""`Instance`: the SDK class with which an agent reports its turns, calls and heartbeats."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opentelemetry.trace import Span, get_current_span, set_span_in_context

from fleetward_core import signals
from fleetward_core.compat import Self
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_core.signals import Signal
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE
from fleetward_sdk.calls import ModelCall, ToolCall
from fleetward_sdk.content import Values, as_text, attributes_of, error_text
from fleetward_sdk.context import ContextBlock, current
from fleetward_sdk.emitter import NO_PARENT, SpanEmitter, end, tracer
from fleetward_sdk.identity import identify, inherited
from fleetward_sdk.lifecycle import Lifecycle
from fleetward_sdk.reporter import CheckpointStatus, Reporter
from fleetward_sdk.runs import MODEL, OPERATION, TOOL, TURN, Work


class Instance(Reporter):
    """An agent under supervision, from now until `close` or the end of its `with` block.

    It is safe to call from any thread or task. Only `flush` waits for the daemon, and no method
    fails if the daemon is down.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        role: str | None = None,
        parent: str | None = None,
        task: str | None = None,
        task_type: str | None = None,
        project: str | None = None,
        heartbeat_s: float = 30,
        token: str | None = None,
    ) -> None:
        if not 0.1 <= heartbeat_s <= 600:
            raise FleetwardError(f"heartbeat_s must be from 0.1 to 600, not {heartbeat_s!r}")
        traits = {"role": role, "task_type": task_type, "project": project}
        named = {f"fleetward.{key}": as_text(value) for key, value in traits.items() if value}
        named["service.name"] = os.environ.get("OTEL_SERVICE_NAME") or "sdk"
        identity = identify(_default_name() if name is None else name, token, named)
        super().__init__(SpanEmitter(Home.locate(), identity))
        self._lifecycle = Lifecycle(self._emitter, parent, task, heartbeat_s)
        self._block: ContextBlock | None = None
        if task:
            self.status(task)

    def __enter__(self) -> Self:
        self._block = ContextBlock(self._lifecycle)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._block:
            self._block.leave()
        self.close(error if isinstance(error, Exception) else None)

    def close(self, error: BaseException | None = None) -> None:
        """Reports that the agent has finished or, given an error, crashed."""
        self._lifecycle.close(error)

    @contextmanager
    def turn(self, prompt: str | None = None, *, run: str | None = None) -> Iterator[str]:
        """Marks one piece of work. Silence is a hang inside a turn, but not between turns.

        Yields the id of its run, which commands name. Give `run` to choose it or to continue one.
        """
        request = self._lifecycle.run_to_continue(prompt) if run is None else _run_id(run)
        with self._span(TURN, self.name, {signals.TEXT: prompt}, dict, request) as (span, work):
            block = ContextBlock(self._lifecycle, work, span)
            try:
                yield (work.run or self._lifecycle.runs.lone).id
            finally:
                block.leave()

    @contextmanager
    def tool(self, name: str, arguments: object = None) -> Iterator[ToolCall]:
        call = ToolCall()
        given = {"gen_ai.tool.name": name, "gen_ai.tool.call.arguments": arguments}

        def outcome() -> Values:
            failure = "tool_error" if call.failed else None
            return {"gen_ai.tool.call.result": call.result, "error.type": failure}

        with self._span(TOOL, name, given, outcome):
            yield call

    @contextmanager
    def model_call(self, model: str) -> Iterator[ModelCall]:
        call = ModelCall()

        def outcome() -> Values:
            return {
                "gen_ai.usage.input_tokens": call.input_tokens,
                "gen_ai.usage.output_tokens": call.output_tokens,
                "operation.cost": call.cost_usd,
            }

        with self._span(MODEL, model, {"gen_ai.request.model": model}, outcome):
            yield call

    @contextmanager
    def waiting_for(self, peer: str) -> Iterator[None]:
        """Marks a block in which the agent is waiting for the instance `peer`."""
        self._lifecycle.set_waiting(peer, True)
        try:
            yield
        finally:
            self._lifecycle.set_waiting(peer, False)

    def checkpoint(self, status: CheckpointStatus, text: str | None = None) -> None:
        """Reports a milestone. `progress` and `completed` count as work; `blocked` calls a person.

        Outside any turn, `started` begins a piece of work, and `completed` or `failed` ends it.
        """
        super().checkpoint(status, text)
        if status in ("started", "completed", "failed"):
            self._lifecycle.set_task(status == "started")

    def queued(self, depth: int) -> None:
        """Reports how many work items are waiting for the agent. Call it whenever that changes."""
        self._lifecycle.set_depth(depth)

    def idle(self, reason: str) -> None:
        """Reports why the agent has nothing to do. Heartbeats repeat it until work resumes."""
        self._lifecycle.set_idle(reason)

    def _report(self, signal: Signal, values: Values) -> None:
        """Progress is its own run's, so that it neither hides nor misses another's hang."""
        work, lone = self._outer_work(), self._lifecycle.runs.lone
        run = work.run if work else lone if lone.has_task else None
        super()._report(signal, {**values, **(run.attributes if run else {})})

    def _own_block(self) -> ContextBlock | None:
        here = current.get()
        return here if here and here.lifecycle is self._lifecycle else None

    def _outer_work(self) -> Work | None:
        block, traced = self._own_block(), get_current_span().get_span_context().span_id
        return self._lifecycle.runs.around(block.turn if block else None, traced)

    @contextmanager
    def _span(
        self,
        operation: str,
        name: str,
        given: Values,
        outcome: Callable[[], Values],
        request: str | None = None,
    ) -> Iterator[tuple[Span, Work]]:
        block = self._own_block()
        parent = set_span_in_context(block.span, NO_PARENT) if block and block.span else NO_PARENT
        values = attributes_of({OPERATION: operation, "gen_ai.conversation.id": self.name, **given})
        span = tracer().start_span(f"{operation} {as_text(name)}", parent, attributes=values)
        if operation == TURN:
            request = request or f"{span.get_span_context().trace_id:032x}"
        work = self._lifecycle.begin(span, operation, values, self._outer_work(), request)
        failure = error_type = None
        try:
            yield span, work
        except BaseException as error:
            if not isinstance(error, GeneratorExit):  # a stream's reader stopping early is no error
                failure, error_type = error_text(error), _error_type(error)
            raise
        finally:
            ending = {**outcome(), "error.type": error_type} if failure else outcome()
            span.set_attributes(attributes_of(ending))
            end(span, failure)
            self._lifecycle.finish(span, work)


def _run_id(name: str) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= 200 or not name.isprintable():
        raise FleetwardError(f"a run's id is 1 to 200 printable characters, not {name!r}")
    return name


def _default_name() -> str:
    """Returns the name from `fleetward run`, unless it is a parent CLI's; else a random name."""
    own = inherited()
    if own and CLIENT_ATTRIBUTE not in own.traits:
        return own.name
    return f"agent-{secrets.token_hex(4)}"


def _error_type(error: BaseException) -> str:
    """Prefers the HTTP status that model providers' errors carry, so that a 429 is recognised."""
    status = getattr(error, "status_code", None)
    return str(status) if isinstance(status, int) else type(error).__name__
