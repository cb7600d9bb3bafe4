"""Reports checkpoints, statuses and messages for an instance, without owning its life cycle."""

import logging
from typing import Literal, get_args

from fleetward_core import signals
from fleetward_core.home import Home
from fleetward_core.signals import Signal
from fleetward_sdk.content import Values
from fleetward_sdk.emitter import SpanEmitter
from fleetward_sdk.exporter import exporter_for
from fleetward_sdk.identity import identify

CheckpointStatus = Literal["started", "progress", "completed", "blocked", "failed"]

_STATUSES = get_args(CheckpointStatus)

log = logging.getLogger("fleetward")


class Reporter:
    """The reporting methods that `Instance` and `ProxyReporter` share."""

    def __init__(self, emitter: SpanEmitter) -> None:
        self._emitter = emitter

    @property
    def name(self) -> str:
        return self._emitter.identity.name

    def checkpoint(self, status: CheckpointStatus, text: str | None = None) -> None:
        """Logs a milestone. `progress` and `completed` are new work; `blocked` calls a person."""
        if status not in _STATUSES:
            log.warning("fleetward: a checkpoint is %s, not %r", ", ".join(_STATUSES), status)
        self._report(Signal.CHECKPOINT, {signals.STATUS: status, signals.TEXT: text})

    def status(self, text: str | None = None, percent: float | None = None) -> None:
        """Reports what the agent is doing. A rising percentage counts as new work."""
        self._report(Signal.STATUS, {signals.TEXT: text, signals.PERCENT: percent})

    def message(self, peer: str, text: str | None = None) -> None:
        """Records that the agent sent a message to the instance `peer`. Nothing is delivered."""
        self._report(Signal.MESSAGE, {signals.PEER: peer, signals.TEXT: text})

    def flush(self, timeout_s: float = 5) -> bool:
        """Waits until the daemon has stored all reports. Returns False at once if it is down."""
        return exporter_for(self._emitter.home).flush(timeout_s)

    def _report(self, signal: Signal, values: Values) -> None:
        self._emitter.emit(signal, values)


class ProxyReporter(Reporter):
    """Reports on behalf of an agent in another process, as the MCP server does."""

    def __init__(self, name: str, token: str | None = None) -> None:
        super().__init__(SpanEmitter(Home.locate(), identify(name, token)))

    def wait_for(self, peer: str | None) -> None:
        """Reports a wait for the instance `peer` or, given None, the end of the wait."""
        self._emitter.emit(Signal.WAIT, {signals.PEER: peer})
