"""Tunes malloc, polars and Arrow for a long-running process that works on small frames."""

import ctypes
import os
import platform
import signal
import threading

_M_ARENA_MAX = -8  # see mallopt(3)
_ENVIRONMENT = {
    # Handing a tick's small pieces of work between threads takes up to a quarter of its CPU.
    "POLARS_MAX_THREADS": "1",
    # numpy would start a thread for each core, which spins while it waits for its first work.
    "OPENBLAS_NUM_THREADS": "1",
    # Arrow's own allocator holds on to what it has freed.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def load_tuned_libraries() -> None:
    """Imports the libraries with our settings, unless the user set others or they are loaded."""
    _share_one_heap()
    ours = {name: value for name, value in _ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        import polars as pl
        import pyarrow as pa

        pl.thread_pool_size()
        pa.default_memory_pool()
    finally:
        for name in ours:  # or the agents and commands that we start would inherit them
            del os.environ[name]
    # Restore our SIGINT handler. The one that polars installs would fail the running tick.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))


def _share_one_heap() -> None:
    """By default, each thread that once decoded a large request would keep that much memory."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
