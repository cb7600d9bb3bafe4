"""A stage's options for retries, timeouts and its circuit breaker, with their defaults."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from fleetward_core.compat import Self
from fleetward_sdk.stages.errors import StageKilledError

_Exceptions = type[Exception] | tuple[type[Exception], ...]

_BREAKER_FAILURES = 5
_LONGEST_WAIT_S = 300
_JITTER = 0.25
_RANDOM = random.SystemRandom()  # the program may have seeded `random`


class StageOptions(TypedDict, total=False):
    """The keyword options of `Pipeline` and `Pipeline.stage`."""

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
    """A stage's validated options."""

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
            # Otherwise the breaker would open before the requested retries were used.
            chosen.setdefault("breaker_failures", max(_BREAKER_FAILURES, retries + 1))
        return cls(**chosen)

    def __post_init__(self) -> None:
        for name, least in (("retries", 0), ("breaker_failures", 1)):
            value = getattr(self, name)
            self._require(
                name, isinstance(value, int) and value >= least, f"{least}, {least + 1}, ..."
            )
        for name in ("backoff_s", "breaker_reset_s"):
            self._require(name, _is_seconds(getattr(self, name)), "a number of seconds")
        is_limit = self.timeout_s is None or (_is_seconds(self.timeout_s) and self.timeout_s > 0)
        self._require("timeout_s", is_limit, "a number of seconds above 0, or None")
        kinds = self.retry_on if isinstance(self.retry_on, tuple) else (self.retry_on,)
        are_errors = all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds)
        self._require("retry_on", are_errors, "an exception class, or a tuple of them")
        self._require("fallback", self.fallback is None or callable(self.fallback), "a function")

    def wait_s(self, retries_so_far: int) -> float:
        """Returns the exponential backoff, with jitter so that stages do not retry together."""
        doubled = self.backoff_s * 2.0 ** min(retries_so_far, 64)
        return min(doubled, max(self.backoff_s, _LONGEST_WAIT_S)) * _RANDOM.uniform(1, 1 + _JITTER)

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} is {getattr(self, name)!r}, but should be {wanted}")


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0
