"""Runs one call of a stage: skips it if resumed, else attempts, retries and falls back."""

import asyncio
import inspect
import logging
import pickle
import reprlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from fleetward_core.redaction import redacted
from fleetward_core.text import duration, inert
from fleetward_sdk.stages import in_process
from fleetward_sdk.stages.attempt_result import FAILURES, AttemptResult, StageState
from fleetward_sdk.stages.child import ChildAttempt
from fleetward_sdk.stages.child_main import enclosing_runs
from fleetward_sdk.stages.definition import StageDefinition
from fleetward_sdk.stages.errors import CircuitOpenError, StageError
from fleetward_sdk.stages.policy import StagePolicy
from fleetward_sdk.stages.run import PipelineRun
from fleetward_sdk.stages.stored_names import load_result

_MAX_RESULT_BYTES = 256 * 2**20
_MAX_SUMMARY_LENGTH = 500

log = logging.getLogger(__name__)


class StageCall:
    """One call of a stage. `run` and `run_async` are the same loop, and share its decisions."""

    def __init__(
        self,
        run: PipelineRun,
        stage: StageDefinition,
        policy: StagePolicy,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._run, self._recorder = run, run.recorder
        self._stage, self._name = stage, stage.name
        self._policy = policy
        self._attempt = partial(stage.function, *args, **kwargs)
        self._fallback = policy.fallback and partial(policy.fallback, *args, **kwargs)
        inputs = stage.fingerprint(args, kwargs) if policy.remember else None
        self._key = inputs and run.key(stage.name, inputs)
        self._retries = 0
        self._breaker_is_open = False
        self._outcome: AttemptResult | None = None

    def run(self) -> Any:
        name, limit_s = self._name, self._policy.timeout_s
        while (wait_s := self._next_attempt_in_s()) is not None:
            time.sleep(wait_s)
            if self._is_admitted():
                with self._attempting():
                    if self._policy.process:
                        self._outcome = self._child().run()
                    else:
                        self._outcome = in_process.in_thread(name, self._plain_attempt, limit_s)
        self._run.spans.flush()
        return self._conclude()

    async def run_async(self) -> Any:
        name, limit_s = self._name, self._policy.timeout_s
        while (wait_s := self._next_attempt_in_s()) is not None:
            await asyncio.sleep(wait_s)
            if self._is_admitted():
                with self._attempting():
                    if self._policy.process:
                        self._outcome = await self._child().run_async()
                    else:
                        self._outcome = await in_process.in_task(name, self._attempt, limit_s)
        if self._stage.coroutine and not (self._outcome and self._outcome.still_running):
            self._stage.coroutine.close()  # it may never have been started
        await in_process.in_new_thread(self._run.spans.flush)
        value = self._conclude()
        return await value if inspect.iscoroutine(value) and self._falls_back() else value

    def _child(self) -> ChildAttempt:
        runs = enclosing_runs | {self._recorder.pipeline: (self._recorder.run_id, self._run.resume)}
        return ChildAttempt(self._name, self._attempt, self._policy.timeout_s, runs)

    def _plain_attempt(self) -> Any:
        value = self._attempt()
        if inspect.iscoroutine(value):  # it would run later, unsupervised
            value.close()
            raise TypeError(
                f"stage {self._name} only made a coroutine; hand over the async function itself"
            )
        return value

    def _next_attempt_in_s(self) -> float | None:
        """Returns the delay before the next attempt, or None if the result is final."""
        policy, last = self._policy, self._outcome
        if last is None:
            return None if self._is_skipped() else 0
        may_retry = self._retries < policy.retries and not (
            self._breaker_is_open or last.still_running
        )
        if not (may_retry and last.state in FAILURES and isinstance(last.error, policy.retry_on)):
            return None
        wait_s = policy.wait_s(self._retries)
        self._retries += 1
        self._recorder.note(self._name, StageState.RETRYING, self._retries, wait_s)
        plan = f"retry {self._retries} of {policy.retries} in {duration(wait_s)}"
        log.warning("stage %s: %s; %s", self._name, inert(_summary(last)), plan)
        return wait_s

    def _is_skipped(self) -> bool:
        kept = self._key and self._run.resume and self._recorder.kept(self._name, self._key)
        if not kept:
            return False
        loaded = AttemptResult.of(lambda: load_result(kept))
        if loaded.state == StageState.FAILED:  # for example, its class has moved since
            return False
        self._outcome = loaded
        self._recorder.note(self._name, StageState.SKIPPED, 0, result=_summary(loaded))
        return True

    def _is_admitted(self) -> bool:
        name, reset_s = self._name, self._policy.breaker_reset_s
        if self._run.is_lingering(name):
            error = StageError(f"an earlier attempt of stage {name} is still running")
        elif left_s := self._recorder.refused_for_s(name, self._retries, reset_s):
            why = f"has failed too often in a row, and is not tried for {duration(left_s)} more"
            error = CircuitOpenError(f"stage {name} {why}")
        else:
            return True
        self._recorder.note(name, StageState.REFUSED, self._retries, result=str(error))
        # If the stage has run, raise its own exception rather than the refusal.
        self._outcome = AttemptResult(
            StageState.REFUSED, error=self._outcome.error if self._outcome else error
        )
        return False

    @contextmanager
    def _attempting(self) -> Iterator[None]:
        """Records one attempt. The block sets `_outcome`, unless it raises or is cancelled."""
        attempt, started_at = self._recorder.start(self._name, self._retries), time.monotonic()
        with self._run.spans.attempt(self._name, self._retries) as end_span:
            try:
                yield
            except BaseException as error:
                self._outcome = AttemptResult.raised(error)
            assert self._outcome is not None
            outcome, took_s = self._outcome, time.monotonic() - started_at
            summary = _summary(outcome)
            end_span(outcome, summary)
        if outcome.still_running:
            self._run.note_lingering(self._name, outcome.still_running)
        self._breaker_is_open = self._recorder.end(
            *(attempt, self._name, outcome.state, self._retries, took_s, summary),
            breaker=(self._policy.breaker_failures, self._policy.breaker_reset_s),
            keep=self._to_keep(outcome),
        )

    def _to_keep(self, outcome: AttemptResult) -> tuple[str, bytes] | None:
        if self._key and outcome.state == StageState.COMPLETED:
            with suppress(Exception):  # an unpicklable result is returned, but not saved
                if len(kept := pickle.dumps(outcome.value)) <= _MAX_RESULT_BYTES:
                    return self._key, kept
        return None

    def _falls_back(self) -> bool:
        error = self._outcome and self._outcome.error
        return self._fallback is not None and isinstance(error, Exception)

    def _conclude(self) -> Any:
        assert self._outcome is not None
        try:
            return self._outcome.unwrap()
        except Exception:
            if self._fallback is None:
                raise
            why = _summary(self._outcome)
            self._recorder.note(self._name, StageState.FELL_BACK, self._retries, result=why)
            log.warning("stage %s: %s; its fallback is used", self._name, inert(why))
            return self._fallback()


def _summary(outcome: AttemptResult) -> str:
    error = outcome.error
    text = type(outcome.value if error is None else error).__name__
    with suppress(Exception):  # from a faulty __str__
        if error is None:
            text = reprlib.repr(outcome.value)
        elif str(error):
            text += f": {error}"
    # Truncate after redacting, since half a secret may not be recognised.
    text = redacted(text[: 4 * _MAX_SUMMARY_LENGTH])[:_MAX_SUMMARY_LENGTH]
    return text.encode(errors="replace").decode()
