"""Sets the libraries up for a process that runs for weeks on small frames."""

import os
import signal
import threading

_THRIFTY = {
    # Handing a tick's small pieces of work between threads takes up to a quarter of its CPU.
    "POLARS_MAX_THREADS": "1",
    # Arrow's own allocator holds on to what it has freed.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def load_tuned_libraries() -> None:
    """Has no effect once they are in use. What the user has set stays as it is."""
    ours = {name: value for name, value in _THRIFTY.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        import polars as pl
        import pyarrow as pa

        pl.thread_pool_size()
        pa.default_memory_pool()
    finally:
        for name in ours:  # or the agents and commands that we start would inherit them
            del os.environ[name]
    # polars has put its own handler in front of ours, which would fail the tick that is under way.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
