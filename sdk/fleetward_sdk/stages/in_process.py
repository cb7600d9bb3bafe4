"""Runs one attempt of a stage in a thread or an asyncio task, with a timeout."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from fleetward_sdk.stages.attempt_result import AttemptResult, StageState

_T = TypeVar("_T")

CLEAN_UP_S = 5.0  # for a cancelled coroutine's `finally` blocks

_THREAD_GOES_ON = (
    "A thread cannot be stopped, so it is still running and is not retried. "
    "Give process=True to have it stopped."
)
_TASK_GOES_ON = "It ignored its cancellation, so it is still running and is not retried."


def in_thread(name: str, work: Callable[[], Any], limit_s: float | None) -> AttemptResult:
    if limit_s is None:
        return AttemptResult.of(work)
    context, outcomes = contextvars.copy_context(), list[AttemptResult]()
    # A daemon thread, so that one which hangs does not keep the program from ending.
    thread = threading.Thread(
        target=lambda: outcomes.append(context.run(AttemptResult.of, work)),
        name=f"stage {name}",
        daemon=True,
    )

    def is_running() -> bool:  # `is_alive` is false once a `join` has been interrupted
        return thread.ident is not None and not outcomes

    try:
        thread.start()
        thread.join(min(limit_s, threading.TIMEOUT_MAX))
    except BaseException as error:  # Ctrl-C reaches the caller, and not the stage
        return replace(AttemptResult.raised(error), still_running=is_running)
    if not outcomes:
        return AttemptResult.timed_out(name, limit_s, _THREAD_GOES_ON, is_running)
    _adopt_context(context)
    return outcomes[0]


async def in_task(
    name: str, work: Callable[[], Awaitable[Any]], limit_s: float | None
) -> AttemptResult:
    """Runs `work` in its own task, as `asyncio.timeout` hangs if cancellation is ignored."""

    async def outcome_and_context() -> tuple[AttemptResult, contextvars.Context]:
        return await _outcome(work), contextvars.copy_context()

    task = asyncio.create_task(outcome_and_context(), name=f"stage {name}")
    try:
        await asyncio.wait([task], timeout=limit_s)
    finally:
        if is_late := task.cancel():
            await asyncio.wait([task], timeout=CLEAN_UP_S)
    if not is_late or limit_s is None:
        outcome, context = task.result()
        _adopt_context(context)
        return outcome
    if task.done():
        return AttemptResult.timed_out(name, limit_s, "It was cancelled.")
    return AttemptResult.timed_out(name, limit_s, _TASK_GOES_ON, lambda: not task.done())


def in_new_thread(work: Callable[[], _T]) -> "asyncio.Future[_T]":
    """Runs `work` in a new thread, since hung stages may fill the event loop's default pool."""
    pool = ThreadPoolExecutor(1)
    try:
        return asyncio.wrap_future(pool.submit(contextvars.copy_context().run, work))
    finally:
        pool.shutdown(wait=False)


async def _outcome(work: Callable[[], Awaitable[Any]]) -> AttemptResult:
    try:
        return AttemptResult(StageState.COMPLETED, await work())
    except BaseException as error:  # a task's SystemExit would end the loop, not reach the caller
        return AttemptResult.raised(error)


def _adopt_context(context: contextvars.Context) -> None:
    """Copies the stage's context variables to the caller, as a plain call would leave them."""
    own = contextvars.copy_context()
    for variable, value in context.items():
        if variable not in own or own[variable] is not value:
            variable.set(value)
