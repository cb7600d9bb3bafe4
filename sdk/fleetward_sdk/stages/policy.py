"""How one stage is supervised. docs/stages.md says what each option does."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self, TypedDict

from fleetward_sdk.stages.errors import StageKilledError

_Exceptions = type[Exception] | tuple[type[Exception], ...]

_BREAKER_FAILURES = 5
_LONGEST_WAIT_S = 300
_JITTER = 0.25
_DICE = random.SystemRandom()  # the program may have seeded the shared ones


class StageOptions(TypedDict, total=False):
    retries: int
    retry_on: _Exceptions
    backoff_s: float
    timeout_s: float | None
    process: bool
    fallback: Callable[..., Any] | None
    breaker_failures: int
    breaker_reset_s: float
    remember: bool


@dataclass(frozen=True, kw_only=True)
class StagePolicy:
    retries: int = 3
    retry_on: _Exceptions = (ConnectionError, TimeoutError, StageKilledError)
    backoff_s: float = 5
    timeout_s: float | None = 300
    process: bool = False
    fallback: Callable[..., Any] | None = None
    breaker_failures: int = _BREAKER_FAILURES
    breaker_reset_s: float = 300
    remember: bool = True

    @classmethod
    def of(cls, options: StageOptions) -> Self:
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise TypeError(f"a stage has no option {name!r}; its options are {', '.join(known)}")
        chosen = options.copy()
        if isinstance(kinds := chosen.get("retry_on"), list | set):
            chosen["retry_on"] = tuple(kinds)
        if isinstance(retries := chosen.get("retries"), int):
            # Or the breaker would cut short the very retries that were asked for.
            chosen.setdefault("breaker_failures", max(_BREAKER_FAILURES, retries + 1))
        return cls(**chosen)

    def __post_init__(self) -> None:
        for name, least in (("retries", 0), ("breaker_failures", 1)):
            value = getattr(self, name)
            self._need(
                name, isinstance(value, int) and value >= least, f"{least}, {least + 1}, ..."
            )
        for name in ("backoff_s", "breaker_reset_s"):
            self._need(name, _is_seconds(getattr(self, name)), "a number of seconds")
        is_limit = self.timeout_s is None or (_is_seconds(self.timeout_s) and self.timeout_s > 0)
        self._need("timeout_s", is_limit, "a number of seconds above 0, or None")
        kinds = self.retry_on if isinstance(self.retry_on, tuple) else (self.retry_on,)
        are_errors = all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds)
        self._need("retry_on", are_errors, "an exception class, or a tuple of them")
        self._need("fallback", self.fallback is None or callable(self.fallback), "a function")

    def wait_s(self, retries_so_far: int) -> float:
        """The jitter keeps stages that failed together from retrying together."""
        doubled = self.backoff_s * 2.0 ** min(retries_so_far, 64)
        return min(doubled, max(self.backoff_s, _LONGEST_WAIT_S)) * _DICE.uniform(1, 1 + _JITTER)

    def _need(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} is {getattr(self, name)!r}, but should be {wanted}")


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0
