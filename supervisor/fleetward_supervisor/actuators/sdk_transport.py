"""Delivers commands to the SDK's `Handlers`, which fetch them by long polling."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from fleetward_core.commands import Command, CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.mailbox import Envelope, Mailbox
from fleetward_core.text import duration
from fleetward_core.tokens import TokenScope
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.actuators.handlers import LEFT_OPEN, delivery_from_reply

_GRACE_S = 5  # how long a listener counts as present between two polls
_RESTART_GRACE_S = 20
_MAX_LISTENERS = 2000


class Registration(BaseModel, frozen=True):
    """The instances and the kinds of command that one `Handlers` object accepts."""

    listener: str
    names: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    within: TokenScope | None = None  # what its token opens, whatever its patterns match
    kinds: frozenset[CommandKind]

    def covers(self, instance: str) -> bool:
        if self.within and not self.within.covers(instance):
            return False
        return instance in self.names or any(fnmatchcase(instance, p) for p in self.patterns)


_REGISTRATIONS = TypeAdapter(list[Registration])


@dataclass
class _Listener:
    registration: Registration
    expires_at: float
    open_polls: int = 0

    def is_present(self) -> bool:
        return self.open_polls > 0 or time.monotonic() < self.expires_at


class SdkTransport:
    """Tracks which handlers are listening, and routes each command in `mailbox` to one of them."""

    def __init__(self, file: Path, timeout_s: float) -> None:
        """Registrations are saved in `file`, so a restarted daemon knows them before they poll."""
        self.mailbox = Mailbox[Command, Delivery](timeout_s, self._recipient_of)
        self._file = file
        self._timeout_s = timeout_s
        self._lock = threading.Lock()
        self._listeners: dict[str, _Listener] = {}  # the newest last
        with suppress(OSError, ValueError):
            for registration in _REGISTRATIONS.validate_json(file.read_bytes()):
                self._listeners[registration.listener] = _Listener(
                    registration, time.monotonic() + _RESTART_GRACE_S
                )

    def kinds(self, instance: str) -> frozenset[CommandKind]:
        return frozenset(kind for each in self._registrations(instance) for kind in each.kinds)

    def owns_process(self, instance: str) -> bool:
        return False

    def deliver(self, command: Command) -> Delivery:
        envelope = self.mailbox.send(command.id, command)
        if envelope.reply:
            return envelope.reply
        if self.mailbox.is_closed:
            return LEFT_OPEN
        missed = "answer" if envelope.holder else "fetch it"
        reason = f"its handler did not {missed} in {duration(self._timeout_s)}"
        return Delivery(DecisionStatus.UNCONFIRMED, reason)

    @contextmanager
    def listening(self, registration: Registration) -> Iterator[None]:
        """Registers the listener, and counts it as present during one poll."""
        with self._lock:
            listener = self._listeners.get(registration.listener)
            if listener is None or listener.registration != registration:
                listener = self._register(registration)
            listener.open_polls += 1
        try:
            yield
        finally:
            with self._lock:
                listener.open_polls -= 1
                listener.expires_at = time.monotonic() + _GRACE_S

    def answer(self, listener: str, command_id: str, ok: bool, result: str | None) -> bool:
        """Returns whether the supervisor was still waiting for this listener's answer."""
        return self.mailbox.reply(
            listener, command_id, delivery_from_reply("its handler", ok, result)
        )

    def withdraw(self, listener: str) -> None:
        with self._lock:
            self._listeners.pop(listener, None)
            self._save()

    def close(self) -> None:
        with self._lock:
            self._save()
        self.mailbox.close()

    def _recipient_of(self, envelope: Envelope[Command, Delivery]) -> str | None:
        command = envelope.message
        registrations = self._registrations(command.instance)
        able = [each.listener for each in registrations if command.kind in each.kinds]
        # Handed over only once, since the command itself may be what kills its handlers.
        if envelope.holder in able or envelope.handovers:
            return envelope.holder
        return next(reversed(able), None)

    def _registrations(self, instance: str) -> list[Registration]:
        with self._lock:
            return [each for each in self._present() if each.covers(instance)]

    def _present(self) -> list[Registration]:
        return [each.registration for each in self._listeners.values() if each.is_present()]

    def _register(self, registration: Registration) -> _Listener:
        self._listeners = {key: kept for key, kept in self._listeners.items() if kept.is_present()}
        if len(self._listeners) >= _MAX_LISTENERS:
            raise FleetwardError(f"{_MAX_LISTENERS} sets of handlers are registered already")
        listener = _Listener(registration, time.monotonic() + _GRACE_S)
        self._listeners[registration.listener] = listener
        self._save()
        return listener

    def _save(self) -> None:
        with suppress(OSError):  # the listeners register again within seconds
            self._file.write_bytes(_REGISTRATIONS.dump_json(self._present()))
