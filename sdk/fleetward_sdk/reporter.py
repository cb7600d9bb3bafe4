"""Says things outright for an instance, without claiming to know when it begins or ends."""

import logging
from typing import Literal, get_args

from fleetward_core import signals
from fleetward_core.home import Home
from fleetward_core.signals import Signal
from fleetward_sdk.emitter import SpanEmitter
from fleetward_sdk.exporter import outbox_of
from fleetward_sdk.identity import identify

CheckpointStatus = Literal["started", "progress", "completed", "blocked", "failed"]

_STATUSES = get_args(CheckpointStatus)

log = logging.getLogger("fleetward")


class Reporter:
    def __init__(self, emitter: SpanEmitter) -> None:
        self._emitter = emitter

    @property
    def name(self) -> str:
        return self._emitter.identity.name

    def checkpoint(self, status: CheckpointStatus, text: str | None = None) -> None:
        """`progress` and `completed` count as new work, and `blocked` calls a person."""
        if status not in _STATUSES:
            log.warning("fleetward: a checkpoint is %s, not %r", ", ".join(_STATUSES), status)
        self._emitter.say(Signal.CHECKPOINT, {signals.STATUS: status, signals.TEXT: text})

    def status(self, text: str | None = None, percent: float | None = None) -> None:
        """What it is doing. A percentage that rises counts as new work."""
        self._emitter.say(Signal.STATUS, {signals.TEXT: text, signals.PERCENT: percent})

    def message(self, peer: str, text: str | None = None) -> None:
        """Notes that it sent the instance `peer` a message. Nothing is delivered."""
        self._emitter.say(Signal.MESSAGE, {signals.PEER: peer, signals.TEXT: text})

    def flush(self, timeout_s: float = 5) -> bool:
        """Waits until the daemon has stored all so far. False, at once, if it is not running."""
        return outbox_of(self._emitter.home).flush(timeout_s)


class Proxy(Reporter):
    """For a tool that speaks for an agent, and cannot hold a `with` block open for it."""

    def __init__(self, name: str, token: str | None = None) -> None:
        super().__init__(SpanEmitter(Home.locate(), identify(name, token)))

    def wait_for(self, peer: str | None) -> None:
        """With no peer, the wait is over."""
        self._emitter.say(Signal.WAIT, {signals.PEER: peer})
