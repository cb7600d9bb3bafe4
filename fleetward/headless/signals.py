"""Passes the signals that `exec` gets on to its agent, and ends as the agent did."""

import os
import signal
from contextlib import suppress

from fleetward_terminal.headless import HeadlessAgent

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)


class SignalForwarder:
    def __init__(self, agent: HeadlessAgent) -> None:
        """Installs its handlers. A signal that is ignored, as under `nohup`, stays so."""
        self._agent = agent
        self.ending: int | None = None  # the last signal that asked for an end
        for number in (*_ENDING, signal.SIGUSR1, signal.SIGUSR2):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._forward)

    def _forward(self, number: int, _frame: object) -> None:
        if number in _ENDING:
            self.ending, self._agent.is_closed = number, True
        # A terminal signals the whole group, and a client takes a second Ctrl-C as a hard stop.
        if not (number in _FROM_KEYS and _is_in_foreground()):
            self._agent.signal(number)


def die_by(number: int) -> int:
    """Ends this process by the signal. If that does not end it, returns a shell's status for it."""
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    return 128 + number


def _is_in_foreground() -> bool:
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
