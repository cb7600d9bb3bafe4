"""Makes Ctrl-C stop a command, whatever its libraries do with the signal."""

import os
import signal
import threading
import time

EXIT_STATUS = 130

_WAKE_AGAIN_S = 0.1

_pressed = _is_awake = False


def install() -> None:
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    signal.signal(signal.SIGURG, _note_awake)
    signal.signal(signal.SIGINT, _interrupt)
    threading.Thread(target=_wake_main_thread, args=(reading,), name="ctrl-c", daemon=True).start()


def was_pressed() -> bool:
    """Whether Ctrl-C was pressed. DuckDB and extension imports turn it into other errors."""
    return _pressed


def _interrupt(*_: object) -> None:
    global _pressed
    _pressed = True
    raise KeyboardInterrupt


def _note_awake(*_: object) -> None:
    global _is_awake
    _is_awake = True


def _wake_main_thread(signals: int) -> None:
    """Interrupts the main thread's blocking call, so that Python runs the SIGINT handler.

    SIGINT alone does not, once polars has set `SA_RESTART` or if another thread receives it.
    """
    global _is_awake
    while numbers := os.read(signals, 64):
        if signal.SIGINT in numbers and (main := threading.main_thread().ident):
            _is_awake = False
            while not _is_awake:  # a signal that comes just before the call blocks is lost
                signal.pthread_kill(main, signal.SIGURG)
                time.sleep(_WAKE_AGAIN_S)
