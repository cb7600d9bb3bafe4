"""Lets any thread wake the requests that wait in the server's event loop."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class LongPollSignal:
    def __init__(self) -> None:
        self._waiting: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()

    def ring(self) -> None:
        for loop, rung in self._waiting.copy():
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(rung.set)

    @contextmanager
    def heard(self) -> Iterator[asyncio.Event]:
        waiter = asyncio.get_running_loop(), asyncio.Event()
        self._waiting.add(waiter)
        try:
            yield waiter[1]
        finally:
            self._waiting.discard(waiter)
