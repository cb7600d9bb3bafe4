"""`Guard`: wraps an agent's tools, tells the model when it loops, and then stops it."""

import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from fleetward_core.errors import FleetwardError
from fleetward_core.incident_kinds import LADDERS
from fleetward_core.problems import FailureLog
from fleetward_core.repetition import DEFAULT_LIMITS, FEWEST_REPEATS, RepetitionLimits
from fleetward_core.vocabulary import MESSAGE_PREFIX
from fleetward_sdk.content import as_text, error_text
from fleetward_sdk.guard.history import CallHistory, GuardedCall, Loop, fingerprinted
from fleetward_sdk.identity import check_name

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import SpanProcessor

_Tool = TypeVar("_Tool", bound=Callable[..., Any])
_Call = tuple[CallHistory | None, str, str, float]  # its run, tool, arguments and start

# With these, LangGraph and pydantic-ai pause a run. They are no failures.
_PAUSES = frozenset({"GraphBubbleUp", "ApprovalRequired", "CallDeferred"})
# Frameworks pass these to a tool beside the model's arguments, and they differ in every call.
_CONTEXTS = frozenset(
    {
        *("Context", "RunContext", "RunContextWrapper", "ToolContext", "FunctionInvocationContext"),
        *("Runtime", "ToolRuntime", "CallbackManager", "AsyncCallbackManager"),
    }
)

log = logging.getLogger("fleetward")


class LoopError(FleetwardError):
    """The model was told that it loops, and went on."""


class Guard:
    """Counts the calls of the tools that it wraps as one run, until `reset`.

    The call that completes a loop returns a message for the model. If the loop goes on, the next
    round raises `LoopError`. `name` is the instance under which a daemon hears of it.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        loop_repeats: int = DEFAULT_LIMITS.loop_repeats,
        error_repeats: int = DEFAULT_LIMITS.error_repeats,
        stale_calls: int = DEFAULT_LIMITS.stale_calls,
        report: bool = True,
    ) -> None:
        for limit in (loop_repeats, error_repeats, stale_calls):
            if not isinstance(limit, int) or limit < FEWEST_REPEATS:
                raise FleetwardError(
                    f"a guard's limits are whole numbers from {FEWEST_REPEATS}, not {limit!r}"
                )
        self._name, self._reports = None if name is None else check_name(name), report
        self._limits = RepetitionLimits(loop_repeats, stale_calls, error_repeats)
        self._history = CallHistory(self._limits)
        self._of_run = ContextVar[CallHistory]("fleetward guard")
        self._open_runs: set[CallHistory] = set()
        self._failure_log = FailureLog(log)

    def reset(self) -> None:
        """Forgets the calls made outside any `run`. Call it when a new task begins."""
        self._history = CallHistory(self._limits)

    @contextmanager
    def run(self) -> Iterator[None]:
        """Counts the calls in this block, and in the tasks that it starts, apart from others."""
        token = self._of_run.set(history := CallHistory(self._limits))
        self._open_runs.add(history)
        try:
            yield
        finally:
            self._open_runs.remove(history)
            self._of_run.reset(token)

    def tool(self, function: _Tool, *, ignore: Iterable[str] = ()) -> _Tool:
        """Wraps a plain or `async` function. `ignore` names arguments that are not the model's."""
        is_stream = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if is_stream or not inspect.isroutine(function):
            raise FleetwardError(
                f"a guard wraps a function that returns its result, not {function!r}; "
                "apply it before a framework's own decorator"
            )
        name, arguments_of = function.__name__, _argument_reader(function, ignore)

        async def awaited(call: _Call, pending: Callable[[], Awaitable[Any]]) -> Any:
            try:
                result = await pending()
            except Exception as error:
                if message := self._after_error(*call, error):
                    return message
                raise
            return self._after(*call, as_text(result, checksum=True), ok=True) or result

        @wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            call = self._current(), name, arguments_of(args, kwargs), time.monotonic()
            try:
                result = function(*args, **kwargs)
            except Exception as error:
                if message := self._after_error(*call, error):
                    return message
                raise
            if inspect.iscoroutine(result):  # an `async` function under a plain decorator
                return awaited(call, lambda: result)
            return self._after(*call, as_text(result, checksum=True), ok=True) or result

        @wraps(function)
        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            call = self._current(), name, arguments_of(args, kwargs), time.monotonic()
            return await awaited(call, lambda: function(*args, **kwargs))

        return cast("_Tool", guarded_async if inspect.iscoroutinefunction(function) else guarded)

    def span_processor(self) -> "SpanProcessor":
        """Counts a tracer provider's tool calls, in place of `tool`. Use it with `check`."""
        from fleetward_sdk.guard.processor import ToolSpanProcessor  # loads OpenTelemetry

        return ToolSpanProcessor(self._after_span)

    def check(self) -> str | None:
        """Call it before each model call. Returns a message for the model, or raises `LoopError`.

        It tells once of each loop that the span processor has found in this run.
        """
        history = self._current()
        if history is None or (loop := history.unchecked) is None:
            return None
        history.unchecked = None
        if loop.was_told:
            self._report(loop, history)
        return _message_or_stop(loop)

    def _current(self) -> CallHistory | None:
        """A pool's thread inherits no run. Its calls must not add up across requests."""
        if history := self._of_run.get(None):
            return history
        runs = list(self._open_runs)
        if len(runs) <= 1:
            return runs[0] if runs else self._history
        self._failure_log.record_text(
            "fleetward: a guard does not count a call outside any run while several are open; "
            "call it through contextvars.copy_context().run"
        )
        return None

    def _after_error(
        self,
        history: CallHistory | None,
        tool: str,
        arguments: str,
        began_at: float,
        error: Exception,
    ) -> str | None:
        if isinstance(error, LoopError) or any(k.__name__ in _PAUSES for k in type(error).__mro__):
            return None
        return self._after(history, tool, arguments, began_at, error_text(error), ok=False)

    def _after(
        self,
        history: CallHistory | None,
        tool: str,
        arguments: str,
        began_at: float,
        result: str,
        ok: bool,
    ) -> str | None:
        """Returns what the model gets in place of the result, if anything."""
        if history is None:
            return None
        loop = history.add(fingerprinted(tool, arguments, began_at, result, ok))
        if loop is None:
            return None
        self._report(loop, history)
        return f"{_message_or_stop(loop)} The result was:\n{result}"

    def _after_span(self, call: GuardedCall) -> None:
        """Raises nothing: instrumentation would swallow it, or later processors miss the span."""
        history = self._current()
        if history is None or (loop := history.add(call)) is None:
            return
        history.unchecked = history.unchecked or loop  # a message comes before a stop
        if not loop.was_told:
            log.warning("fleetward: a guard found a loop: %s", loop.evidence)
            self._report(loop, history)

    def _report(self, loop: Loop, history: CallHistory) -> None:
        if self._reports:
            try:
                from fleetward_sdk.guard.reporting import report  # slow, and seldom needed

                report(loop, history, self._name)
            except (FleetwardError, OSError) as error:
                log.warning("fleetward: a guard could not report a loop: %s", error)


def _message_or_stop(loop: Loop) -> str:
    if loop.was_told:
        raise LoopError(f"the agent went on after it was told: {loop.evidence}")
    advice = (LADDERS[loop.kind].message or "").format(subject=loop.tool)
    return (
        f"{MESSAGE_PREFIX} {advice} This has happened {loop.repeats} times, and you will be "
        "stopped if it happens again."
    )


def _argument_reader(
    function: Callable[..., Any], ignore: Iterable[str]
) -> Callable[[tuple[Any, ...], dict[str, Any]], str]:
    """Returns a function that gives a call's arguments by name, as text."""
    parameters = inspect.signature(function).parameters
    names = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
    if unknown := ignored - set(parameters):
        raise FleetwardError(f"{function.__name__} has no argument {min(unknown)!r} to ignore")

    def arguments_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        given = dict(zip(names, args, strict=False), **kwargs)
        if "self" in given:  # which object it is counts, and not its changing state
            given["self"] = id(given["self"])
        if len(args) > len(names):
            given["*"] = args[len(names) :]
        return as_text(
            {
                name: value
                for name, value in given.items()
                if name not in ignored and type(value).__name__ not in _CONTEXTS
            },
            checksum=True,
        )

    return arguments_of
