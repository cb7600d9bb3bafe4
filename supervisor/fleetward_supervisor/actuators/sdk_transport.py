"""Keeps each command until the SDK's handlers have fetched it and said how it went."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from fleetward_core.commands import Command, CommandKind
from fleetward_core.errors import FleetwardError
from fleetward_core.text import duration
from fleetward_core.vocabulary import DecisionStatus
from fleetward_supervisor.actuators.base import Delivery
from fleetward_supervisor.actuators.handlers import LEFT_OPEN, answered

_GRACE_S = 5  # between two polls of a listener that is still there
_RESTART_GRACE_S = 20
_MOST_LISTENERS = 2000


class Registration(BaseModel, frozen=True):
    """What one `Handlers` takes."""

    listener: str
    names: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    kinds: frozenset[CommandKind]

    def covers(self, instance: str) -> bool:
        return instance in self.names or any(fnmatchcase(instance, p) for p in self.patterns)


_OFFERS = TypeAdapter(list[Registration])


@dataclass
class _Listener:
    offer: Registration
    gone_at: float
    polls: int = 0

    def is_present(self) -> bool:
        return self.polls > 0 or time.monotonic() < self.gone_at


@dataclass
class _PendingCommand:
    command: Command
    holder: str | None = None  # the listener that fetched it
    handovers: int = 0
    outcome: Delivery | None = None
    done: threading.Event = field(default_factory=threading.Event)


class SdkTransport:
    def __init__(self, file: Path, timeout_s: float, ring: Callable[[], None]) -> None:
        """`file` outlives the daemon, so its first ticks do not take every handler for gone."""
        self._file = file
        self._timeout_s = timeout_s
        self._ring = ring
        self._lock = threading.RLock()
        self._letters: dict[str, _PendingCommand] = {}
        self._listeners: dict[str, _Listener] = {}  # the newest last
        self.is_closed = False
        with suppress(OSError, ValueError):
            for offer in _OFFERS.validate_json(file.read_bytes()):
                self._listeners[offer.listener] = _Listener(
                    offer, time.monotonic() + _RESTART_GRACE_S
                )

    def kinds(self, instance: str) -> frozenset[CommandKind]:
        return frozenset(kind for offer in self._offers(instance) for kind in offer.kinds)

    def deliver(self, command: Command) -> Delivery:
        with self._lock:
            if self.is_closed:
                return LEFT_OPEN
            self._letters[command.id] = letter = _PendingCommand(command)
        deadline = time.monotonic() + self._timeout_s
        while time.monotonic() < deadline and not letter.done.is_set():
            self._ring()  # again and again, as its holder may have died and another come
            letter.done.wait(min(1, self._timeout_s))
        with self._lock:
            del self._letters[command.id]
        lacks = "answer" if letter.holder else "fetch it"
        late = f"its handler did not {lacks} in {duration(self._timeout_s)}"
        return letter.outcome or Delivery(DecisionStatus.UNCONFIRMED, late)

    @contextmanager
    def listening(self, offer: Registration) -> Iterator[None]:
        """For as long as one poll lasts."""
        with self._lock:
            listener = self._listeners.get(offer.listener)
            if listener is None or listener.offer != offer:
                listener = self._register(offer)
            listener.polls += 1
        try:
            yield
        finally:
            with self._lock:
                listener.polls -= 1
                listener.gone_at = time.monotonic() + _GRACE_S

    def fetch(self, offer: Registration, has: Collection[str]) -> list[Command]:
        """A command goes again and again to one listener, until that says that it has it."""
        with self._lock:
            own = [each for each in self._letters.values() if self._holder(each) == offer.listener]
            for letter in own:
                letter.handovers += letter.holder not in (None, offer.listener)
                letter.holder = offer.listener
            return [e.command for e in own if e.command.id not in has and not e.done.is_set()]

    def answer(self, listener: str, command_id: str, ok: bool, result: str | None) -> bool:
        """Whether anyone was still waiting for the answer."""
        with self._lock:
            letter = self._letters.get(command_id)
            if letter is None or letter.holder != listener:
                return False
            letter.outcome = answered("its handler", ok, result)
            letter.done.set()
            return True

    def withdraw(self, listener: str) -> None:
        with self._lock:
            self._listeners.pop(listener, None)
            self._save()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._save()
            for letter in self._letters.values():
                letter.outcome = letter.outcome or LEFT_OPEN
                letter.done.set()
        self._ring()

    def _holder(self, letter: _PendingCommand) -> str | None:
        command = letter.command
        able = [o.listener for o in self._offers(command.instance) if command.kind in o.kinds]
        # Handed over only once, as it may be the command itself that kills its holders.
        if letter.holder in able or letter.handovers:
            return letter.holder
        return next(reversed(able), None)

    def _offers(self, instance: str) -> list[Registration]:
        with self._lock:
            listeners = self._listeners.values()
            return [
                each.offer
                for each in listeners
                if each.is_present() and each.offer.covers(instance)
            ]

    def _register(self, offer: Registration) -> _Listener:
        self._listeners = {key: kept for key, kept in self._listeners.items() if kept.is_present()}
        if len(self._listeners) >= _MOST_LISTENERS:
            raise FleetwardError(f"{_MOST_LISTENERS} sets of handlers are registered already")
        self._listeners[offer.listener] = _Listener(offer, time.monotonic() + _GRACE_S)
        self._save()
        return self._listeners[offer.listener]

    def _save(self) -> None:
        present = [each.offer for each in self._listeners.values() if each.is_present()]
        with suppress(OSError):  # they register again within seconds anyway
            self._file.write_bytes(_OFFERS.dump_json(present))
