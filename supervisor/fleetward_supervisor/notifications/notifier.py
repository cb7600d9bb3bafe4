"""Tells people, in groups and with retries. Each channel has a thread, so none holds up another."""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from typing import Self

from tenacity import RetryError, Retrying, stop_when_event_set, wait_exponential

from fleetward_core.problems import FailureLog
from fleetward_supervisor.notifications.channels import Channel
from fleetward_supervisor.notifications.notices import Notice

_MOST_WAITING = 1000
_LONGEST_RETRY_S = 300
_DRAIN_S = 15

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, channels: Sequence[Channel], gather_s: float = 10) -> None:
        self._couriers = [_Courier(channel, gather_s) for channel in channels]

    def __enter__(self) -> Self:
        for courier in self._couriers:
            courier.start()
        return self

    def __exit__(self, *_: object) -> None:
        """What is waiting gets one more try."""
        for courier in self._couriers:
            courier.closing.set()
            courier.has_news.set()
        for courier in self._couriers:
            courier.join(_DRAIN_S)

    def tell(self, notice: Notice) -> None:
        for courier in self._couriers:  # first, as the terminal may block
            courier.waiting.append(notice)
            courier.has_news.set()
        if notice.type != "ended":  # the terminal has been told of that already
            log.warning("%s", notice.text)

    def problems(self) -> list[str]:
        return [courier.failure for courier in self._couriers if courier.failure]

    def queue_depth(self) -> int:
        return sum(len(courier.waiting) + len(courier.in_hand) for courier in self._couriers)


class _Courier(threading.Thread):
    def __init__(self, channel: Channel, gather_s: float) -> None:
        super().__init__(name=f"notify {channel.name}", daemon=True)
        self._channel = channel
        self._gather_s = gather_s
        self.in_hand = deque[Notice](maxlen=_MOST_WAITING)
        self.waiting = deque[Notice](maxlen=_MOST_WAITING)
        self.has_news, self.closing = threading.Event(), threading.Event()
        self.failure: str | None = None
        self._failure_log = FailureLog(log)

    def run(self) -> None:
        retrying = Retrying(
            wait=wait_exponential(self._gather_s, max=_LONGEST_RETRY_S),
            stop=stop_when_event_set(self.closing),
            sleep=self._rest,
        )
        while self.waiting or not self.closing.is_set():
            self.has_news.wait()
            self._rest(self._gather_s)
            self.has_news.clear()
            try:
                retrying(self._send)
            except RetryError:
                return

    def _rest(self, seconds: float) -> None:
        self.closing.wait(seconds)

    def _send(self) -> None:
        self.in_hand.extend(self.waiting.popleft() for _ in range(len(self.waiting)))
        if not self.in_hand:
            return
        try:
            self._channel.send(list(self.in_hand))
        except Exception as error:
            if not isinstance(error, OSError):
                self._failure_log.record(f"sending to {self._channel.name} failed", error)
            elif self.failure is None:
                log.error("cannot reach %s (%s); it will be tried again", self._channel.name, error)
            self.failure = f"notices are not reaching {self._channel.name}"
            raise
        self.in_hand.clear()
        self.failure = None
