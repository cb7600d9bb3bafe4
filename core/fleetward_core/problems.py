"""Describes failures for `status` and `doctor`, and logs each distinct one once."""

import logging
import traceback
from dataclasses import dataclass

from fleetward_core.errors import FleetwardError
from fleetward_core.redaction import redacted

_LONGEST_CAUSE = 300
_MAX_REMEMBERED = 1000


@dataclass(frozen=True)
class Problem:
    """A problem that is noticed `age_s` after it began. Other problems are plain strings."""

    text: str
    age_s: float


def cause_of(error: BaseException) -> str:
    """Describes an error in one short, redacted line."""
    line = redacted(str(error)).partition("\n")[0][:_LONGEST_CAUSE]
    return line if isinstance(error, FleetwardError) else f"{type(error).__name__}: {line}"


def describe_bug(error: BaseException) -> str:
    """Leaves out the error's message, which may quote a secret or another sender's data."""
    return f"a bug in fleetward ({type(error).__name__}); the daemon's log has the traceback"


class FailureLog:
    """Logs each distinct failure once, however often it comes back."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._logged: dict[object, object] = {}

    def record(self, message: str, error: BaseException) -> bool:
        """Logs an exception with its traceback. Returns False if it was logged before."""
        return self._log_once(_identity(error), logging.ERROR, message, error)

    def record_bug(self, consequence: str, error: BaseException) -> None:
        """Logs an unexpected exception as fleetward's own fault."""
        message = f"{consequence}, because of a bug in fleetward"
        self._log_once(_identity(error), logging.ERROR, message, error)

    def record_text(self, message: str, level: int = logging.WARNING, key: object = None) -> None:
        """Logs an expected failure, which needs no traceback. Those with one `key` are the same."""
        self._log_once(key or message, level, message, None)

    def _log_once(self, key: object, level: int, message: str, error: BaseException | None) -> bool:
        own = object()  # `setdefault` is atomic, so only one of two threads logs
        if len(self._logged) >= _MAX_REMEMBERED or self._logged.setdefault(key, own) is not own:
            return False
        self._log.log(level, "%s", message, exc_info=error, stacklevel=3)
        return True


def _identity(error: BaseException) -> object:
    """The message of one failure may vary, so its type and stack identify it."""
    stack = traceback.walk_tb(error.__traceback__)
    return type(error), *((frame.f_code, line) for frame, line in stack)
