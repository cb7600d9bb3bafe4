"""Holds messages for recipients that fetch them by long polling, and returns their replies."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Message = TypeVar("Message")
Reply = TypeVar("Reply")

_REROUTE_EVERY_S = 1


@dataclass
class Envelope(Generic[Message, Reply]):
    """A message, and what has become of it."""

    message: Message
    holder: str | None = None  # the recipient that fetched it
    handovers: int = 0  # how often it went to a new recipient after being fetched
    reply: Reply | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Mailbox(Generic[Message, Reply]):
    """A request-and-reply channel to processes that have no open port: SDK handlers, child hosts.

    Any thread may `send`, and the server's event loop runs `poll`. Every poll returns a message
    again until its recipient has it or has replied, so a lost response loses nothing.
    """

    def __init__(
        self, timeout_s: float, recipient_of: Callable[[Envelope[Message, Reply]], str | None]
    ) -> None:
        """`recipient_of` is asked at every fetch, so a message can go to a later recipient."""
        self._timeout_s = timeout_s
        self._recipient_of = recipient_of
        self._lock = threading.Lock()
        self._envelopes: dict[str, Envelope[Message, Reply]] = {}
        self._polls: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()
        self.is_closed = False

    def send(
        self,
        message_id: str,
        message: Message,
        timeout_s: float | None = None,
        until: Callable[[], bool] = lambda: False,
    ) -> Envelope[Message, Reply]:
        """Blocks until the reply, the timeout, `close` or `until`, and then drops the message."""
        envelope = Envelope[Message, Reply](message)
        with self._lock:
            if self.is_closed:
                return envelope
            self._envelopes[message_id] = envelope
        deadline = time.monotonic() + (timeout_s or self._timeout_s)
        while (left_s := deadline - time.monotonic()) > 0 and not envelope.done.is_set():
            self.wake_polls()  # repeatedly, since its holder may have died and been replaced
            if not envelope.done.wait(min(_REROUTE_EVERY_S, left_s)) and until():
                break
        with self._lock:
            del self._envelopes[message_id]
        return envelope

    async def poll(
        self,
        recipient: str,
        wait_s: float,
        disconnected: Callable[[], Awaitable[object]],
        *,
        has: Collection[str] = (),
        until: Callable[[], bool] = lambda: False,
    ) -> list[Message]:
        """Waits for the recipient's messages, except those whose ids it already `has`.

        Returns none after `wait_s`, on `close`, when `disconnected` returns or `until` holds.
        """
        wakeup = asyncio.Event()
        poll = asyncio.get_running_loop(), wakeup
        disconnection = asyncio.ensure_future(disconnected())
        disconnection.add_done_callback(lambda _: wakeup.set())
        self._polls.add(poll)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    while not (disconnection.done() or self.is_closed):
                        wakeup.clear()
                        if (messages := self.fetch(recipient, has)) or until():
                            return messages
                        await wakeup.wait()
            return []
        finally:
            self._polls.discard(poll)
            disconnection.cancel()

    def reply(self, recipient: str, message_id: str, reply: Reply) -> bool:
        """False if nobody waits for it any more, or if another recipient holds the message."""
        with self._lock:
            envelope = self._envelopes.get(message_id)
            if envelope is None or envelope.holder != recipient:
                return False
            envelope.reply = reply
            envelope.done.set()
            return True

    def wake_polls(self) -> None:
        """Makes every open poll check its messages and its `until` again."""
        for loop, wakeup in self._polls.copy():
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(wakeup.set)

    def close(self) -> None:
        """Ends every `send` and `poll`. Call it before stopping a server, which waits for polls."""
        with self._lock:
            self.is_closed = True
            for envelope in self._envelopes.values():
                envelope.done.set()
        self.wake_polls()

    def fetch(self, recipient: str, has: Collection[str] = ()) -> list[Message]:
        """Like `poll`, for a recipient that cannot wait."""
        messages = []
        with self._lock:
            for message_id, envelope in self._envelopes.items():
                if envelope.done.is_set() or self._recipient_of(envelope) != recipient:
                    continue
                envelope.handovers += envelope.holder not in (None, recipient)
                envelope.holder = recipient
                if message_id not in has:
                    messages.append(envelope.message)
        return messages
