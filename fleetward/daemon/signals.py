"""Turns SIGINT, SIGTERM and SIGHUP into a stop request that the main thread waits for."""

import math
import os
import signal
import threading
import time

from fleetward.interrupts import EXIT_STATUS

_POLL_S = 0.25
# A wrapper such as `uv run` may pass on a Ctrl-C that the terminal has sent to us already.
_SAME_PRESS_S = 1
_CLEAN_UP_S = 2


class StopRequest:
    """A flag that a signal handler sets, and the main thread polls.

    A `threading.Event` can miss a signal. Python runs a handler only when the main thread wakes,
    and a wait with no timeout does not wake if another thread takes the signal, or if a library has
    set `SA_RESTART`, as polars does. Also, `Event.set` takes a lock that the interrupted thread may
    hold.
    """

    def __init__(self) -> None:
        self._asked_at: float | None = None

    def is_set(self) -> bool:
        return self._asked_at is not None

    def wait(self, timeout_s: float = math.inf) -> bool:
        deadline = time.monotonic() + timeout_s
        while not self.is_set() and (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(left_s, _POLL_S))
        return self.is_set()

    def handle(self, number: int, _frame: object) -> None:
        """The signal handler. A second Ctrl-C aborts a start-up or shutdown that is stuck."""
        if self._asked_at is None:
            self._asked_at = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._asked_at > _SAME_PRESS_S:
            # Python would wait for every thread. Acknowledged data survives a hard exit.
            deadline = threading.Timer(_CLEAN_UP_S, os._exit, [EXIT_STATUS])
            deadline.daemon = True
            deadline.start()
            raise KeyboardInterrupt


def stop_request() -> StopRequest:
    """Installs the handlers, and returns a request set by Ctrl-C, SIGTERM or SIGHUP."""
    stopping = StopRequest()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stopping.handle)
    return stopping
