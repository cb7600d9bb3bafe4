"""The result of one attempt at a stage, and the states that a stage can be in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fleetward_core.compat import Self, StrEnum
from fleetward_sdk.stages.errors import StageTimeoutError


class StageState(StrEnum):
    """A stage's state after a transition. The values are stored, so they never change."""

    STARTED = "started"
    COMPLETED = "completed"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    KILLED = "killed"  # its child process died
    CANCELLED = "cancelled"  # by the caller, with Ctrl-C or by cancelling the task
    INTERRUPTED = "interrupted"  # the pipeline's own process died
    RETRYING = "retrying"
    FELL_BACK = "fell_back"
    SKIPPED = "skipped"
    REFUSED = "refused"
    CIRCUIT_OPENED = "circuit_opened"
    CIRCUIT_HALF_OPEN = "circuit_half_open"
    CIRCUIT_CLOSED = "circuit_closed"


FAILURES = (StageState.FAILED, StageState.TIMED_OUT, StageState.KILLED)


@dataclass(frozen=True)
class AttemptResult:
    """How one attempt ended: its state, and its value or error."""

    state: StageState
    value: Any = None
    error: BaseException | None = None
    still_running: Callable[[], bool] | None = (
        None  # if it could not be stopped: is it still running?
    )

    @classmethod
    def of(cls, work: Callable[[], Any]) -> Self:
        try:
            return cls(StageState.COMPLETED, work())
        except BaseException as error:
            return cls.raised(error)

    @classmethod
    def raised(cls, error: BaseException) -> Self:
        is_fault = isinstance(error, Exception)
        return cls(StageState.FAILED if is_fault else StageState.CANCELLED, error=error)

    @classmethod
    def timed_out(
        cls, name: str, limit_s: float, fate: str, still_running: Callable[[], bool] | None = None
    ) -> Self:
        message = f"stage {name} did not finish in {limit_s:g} s. {fate}"
        error = StageTimeoutError(message, stopped=still_running is None)
        return cls(StageState.TIMED_OUT, error=error, still_running=still_running)

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value
