"""Tunes polars and Arrow for a long-running process that works on small frames."""

import os
import signal
import threading

_ENVIRONMENT = {
    # Handing a tick's small pieces of work between threads takes up to a quarter of its CPU.
    "POLARS_MAX_THREADS": "1",
    # Arrow's own allocator holds on to what it has freed.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def load_tuned_libraries() -> None:
    """Imports the libraries with our settings, unless the user set others or they are loaded."""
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
