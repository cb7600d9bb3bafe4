"""Limits how often a log record is repeated, and counts those that it leaves out."""

import logging
import traceback
from collections import Counter
from collections.abc import Hashable

WINDOW_S = 60

_SAME_PER_WINDOW = 3
_PER_CALL_SITE = 500  # one statement may rightly log a line for each agent of a large fleet

_Site = tuple[str, int]


class LogLimiter:
    """Admits a few identical records, and a bounded number per call site, in each window."""

    def __init__(self) -> None:
        self._seen = Counter[Hashable]()
        self._passed = Counter[_Site]()
        self._left_out: dict[Hashable, tuple[int, str]] = {}

    def admit(self, record: logging.LogRecord) -> bool:
        site, message = (record.pathname, record.lineno), record.getMessage()
        key: Hashable = (site, _raised_at(record) or message)
        if self._seen[key] < _SAME_PER_WINDOW:
            if self._passed[site] < _PER_CALL_SITE:
                self._seen[key] += 1
                self._passed[site] += 1
                return True
            key = site
        count, _ = self._left_out.get(key, (0, ""))
        self._left_out[key] = count + 1, message.partition("\n")[0]
        return False

    def end_window(self) -> list[str]:
        """Resets the limits, and returns a summary line for each kind of suppressed record."""
        left_out, self._left_out = self._left_out, {}
        self._seen.clear()
        self._passed.clear()
        return [f"left out {count:,} more like this: {last}" for count, last in left_out.values()]


def _raised_at(record: logging.LogRecord) -> tuple[object, ...] | None:
    """Returns the exception's type and location, so that one bug counts as one kind of record."""
    if not record.exc_info:
        return None
    kind, _, frames = record.exc_info
    return kind, tuple((frame.f_code, line) for frame, line in traceback.walk_tb(frames))[-1:]
