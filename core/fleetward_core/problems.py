"""How a part of the daemon describes and logs what keeps it from working."""

import logging
import traceback
from dataclasses import dataclass

from fleetward_core.errors import FleetwardError
from fleetward_core.redaction import redacted

_LONGEST_CAUSE = 300
_MOST_REMEMBERED = 1000


@dataclass(frozen=True)
class Problem:
    """A problem that can only be noticed some time after it began. Any other is a plain string."""

    text: str
    age_s: float


def cause_of(error: BaseException) -> str:
    """One short, redacted line."""
    line = redacted(str(error)).partition("\n")[0][:_LONGEST_CAUSE]
    return line if isinstance(error, FleetwardError) else f"{type(error).__name__}: {line}"


class FailureLog:
    """Logs one traceback for each distinct failure, however often it comes back."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._seen: set[object] = set()

    def record(self, message: str, error: BaseException) -> bool:
        """False if it was logged before. Its text may vary, so its type and stack identify it."""
        stack = traceback.walk_tb(error.__traceback__)
        key = (type(error), *((frame.f_code, line) for frame, line in stack))
        if key in self._seen or len(self._seen) >= _MOST_REMEMBERED:
            return False
        self._seen.add(key)
        self._log.error("%s", message, exc_info=error)
        return True
