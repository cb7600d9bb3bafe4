"""Turns the signals that stop a serving command into an event."""

import signal
import threading


def stop_request() -> threading.Event:
    """Set by Ctrl-C or SIGTERM, or when the terminal closes."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stopping.set())
    return stopping
