"""Makes Ctrl-C stop a command, whatever its libraries do with the signal."""

import os
import signal
import threading

EXIT_STATUS = 130

_pressed = False


def install() -> None:
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    signal.signal(signal.SIGURG, lambda *_: None)
    signal.signal(signal.SIGINT, _interrupt)
    threading.Thread(target=_wake_main_thread, args=(reading,), name="ctrl-c", daemon=True).start()


def was_pressed() -> bool:
    """DuckDB, and any extension that is being imported, turn the interrupt into another error."""
    return _pressed


def _interrupt(*_: object) -> None:
    global _pressed
    _pressed = True
    raise KeyboardInterrupt


def _wake_main_thread(signals: int) -> None:
    """Ends a blocking call, such as a read from a pipe, so that Python runs the handler.

    SIGINT itself does not once polars has set `SA_RESTART` on it, or if another thread takes it.
    """
    while numbers := os.read(signals, 64):
        if signal.SIGINT in numbers and (main := threading.main_thread().ident):
            signal.pthread_kill(main, signal.SIGURG)
