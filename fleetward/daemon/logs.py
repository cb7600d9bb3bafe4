"""Sets up the daemon's terminal log, which is redacted, rate-limited and never blocks."""

import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import TextIO

from fleetward.daemon.log_limiter import WINDOW_S, LogLimiter
from fleetward.daemon.log_writer import LogWriter
from fleetward_core.redaction import redacted
from fleetward_core.text import counted, inert

_TRACEBACK_WIDTH = 500

log = logging.getLogger(__name__)


def log_to_terminal() -> Callable[[str], None]:
    """Configures logging. Returns a non-blocking `print` that stays in order with the log."""
    handler = _Handler(sys.__stdout__ or open(os.devnull, "w"))  # noqa: SIM115, PTH123
    handler.addFilter(lambda r: r.levelno >= logging.WARNING or r.name.startswith("fleetward"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    # By default these are written straight to standard error, which can block as well.
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_failure
    return handler.writer.write


class _Handler(logging.Handler):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream  # keeps the descriptor open
        self.writer = LogWriter(stream, _describe_gap)
        self._limiter = LogLimiter()
        threading.Thread(target=self._end_windows, name="log limiter", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._limiter.admit(record):
                self.writer.write(_format(record))
        except Exception as error:  # such as arguments that do not fit the format
            self.writer.write(_line(f"cannot log {record.pathname}:{record.lineno}: {error!r}"))

    def flush(self) -> None:
        """`logging` calls this at exit."""
        self._end_window()
        self.writer.flush()

    def _end_windows(self) -> None:
        while True:
            time.sleep(WINDOW_S)
            self._end_window()

    def _end_window(self) -> None:
        self.acquire()
        try:
            for summary in self._limiter.end_window():
                self.writer.write(_line(summary))
        finally:
            self.release()


def _format(record: logging.LogRecord) -> str:
    lines = [_line(redacted(record.getMessage()))]
    if record.exc_info and (error := record.exc_info[1]):
        # An error may quote an agent's text, so indent it to keep it from faking a log line.
        details = redacted("".join(traceback.format_exception(error)))
        lines += [f"    {inert(line[:_TRACEBACK_WIDTH])}" for line in details.splitlines()]
    return "\n".join(lines)


def _line(message: str) -> str:
    return f"{time.strftime('%H:%M:%S')}  {inert(message)}"


def _describe_gap(lines: int) -> str:
    return _line(f"dropped {counted(lines, 'line')} of the log while its output was blocked")


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        name = failure.thread.name if failure.thread else "unnamed"
        log.error("the %s thread died", name, exc_info=failure.exc_value)
