"""Sends notices to the log and to every configured channel, in batches and with retries."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from fleetward_core.retry import Backoff, RetryableError
from fleetward_core.sender import QueuedSender
from fleetward_supervisor.notifications.channels import Channel
from fleetward_supervisor.notifications.notices import Notice

_MAX_QUEUED = 1000
_LONGEST_RETRY_S = 300
_DRAIN_S = 15

log = logging.getLogger(__name__)


class Notifier:
    """Each channel has its own queue and thread, so a slow one delays no other."""

    def __init__(
        self, channels: Sequence[Channel], gather_s: float = 10, dashboard_url: str | None = None
    ) -> None:
        """Notices that come within `gather_s` of each other are sent as one message."""
        self._dashboard_url = dashboard_url
        self._senders = [_sender_for(channel, gather_s) for channel in channels]

    def __enter__(self) -> Self:
        for sender in self._senders:
            sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Queued notices get one more attempt."""
        for sender in self._senders:
            sender.stop()
        for sender in self._senders:
            sender.join(_DRAIN_S)

    def notify(self, notice: Notice) -> None:
        if self._dashboard_url and notice.incident is not None:
            notice = replace(notice, url=f"{self._dashboard_url}/incident?id={notice.incident}")
        for sender in self._senders:  # before logging, which may block
            sender.put(notice)
        if notice.type != "ended":  # the supervisor has logged the incident's end already
            log.warning("%s", notice.line)

    def problems(self) -> list[str]:
        return [problem for sender in self._senders for problem in sender.problems()]

    def queue_depth(self) -> int:
        return sum(sender.queue_depth() + sender.in_flight() for sender in self._senders)


def _sender_for(channel: Channel, gather_s: float) -> QueuedSender[Notice]:
    def send(notices: list[Notice]) -> None:
        try:
            channel.send(notices)
        except OSError as error:
            if not sender.problems():  # once for each outage
                log.error("cannot reach %s (%s); it will be tried again", channel.name, error)
            raise RetryableError from error

    sender = QueuedSender[Notice](
        f"notify {channel.name}",
        send,
        consequence=f"notices are not reaching {channel.name}",
        backoff=Backoff(gather_s, _LONGEST_RETRY_S),
        capacity=_MAX_QUEUED,
        batch_size=_MAX_QUEUED,
        linger_s=gather_s,
    )
    return sender
