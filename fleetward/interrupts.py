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
    """Whether Ctrl-C was pressed. DuckDB and extension imports turn it into other errors."""
    return _pressed


def _interrupt(*_: object) -> None:
    global _pressed
    _pressed = True
    raise KeyboardInterrupt


def _wake_main_thread(signals: int) -> None:
    """Interrupts the main thread's blocking call, so that Python runs the SIGINT handler.

    SIGINT alone does not, once polars has set `SA_RESTART` or if another thread receives it.
    """
    while numbers := os.read(signals, 64):
        if signal.SIGINT in numbers and (main := threading.main_thread().ident):
            signal.pthread_kill(main, signal.SIGURG)
