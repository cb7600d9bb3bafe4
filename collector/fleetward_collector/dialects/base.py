"""What every dialect is, and the helpers that read loosely typed attributes."""

import math
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import orjson

from fleetward_core.events import Event, EventKind, Origin, digest
from fleetward_core.records import Attributes, Batch, Log, Span
from fleetward_core.text import inert
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE, MESSAGE_PREFIX

_MAX_TEXT = 200
_Value = TypeVar("_Value")


class Dialect(ABC):
    def preview(self, batch: Batch) -> None:  # noqa: B027 (most dialects have no use for it)
        """Look over a whole batch before its records are mapped one by one."""

    @abstractmethod
    def recognises(self, record: Span | Log, origin: Origin) -> bool: ...

    @abstractmethod
    def events(self, record: Span | Log, origin: Origin) -> Iterator[Event]: ...


class Recent(Generic[_Value]):
    """A mapping that forgets its oldest keys, so that a dialect's memory has a bound."""

    def __init__(self, capacity: int = 20_000) -> None:
        self._items: OrderedDict[str, _Value] = OrderedDict()
        self._capacity = capacity

    def get(self, key: str) -> _Value | None:
        return self._items.get(key)

    def put(self, key: str, value: _Value) -> None:
        self._items[key] = value
        self._items.move_to_end(key)
        if len(self._items) > self._capacity:
            self._items.popitem(last=False)


def event_maker(
    record: Span | Log, origin: Origin, client: str | None, conversation: str, **shared: Any
) -> "partial[Event]":
    """A function from an event's kind and particulars to the event that a record stands for."""
    instance = text(record.resource.get(INSTANCE_ATTRIBUTE)) or conversation
    if record.resource.get(CLIENT_ATTRIBUTE, client) != client:
        # A program that the agent started has inherited the agent's name and binding.
        instance, origin = conversation, Origin.UNBOUND if origin == Origin.BOUND else origin

    def make(kind: EventKind, key: object = None, **fields: Any) -> Event:
        """Two events of one kind with the same key are one event, whatever signal told of it."""
        fields.setdefault("occurred_at", record.occurred_at)
        return Event(
            id=digest(instance, kind, key or record.id),
            instance=instance,
            kind=kind,
            origin=origin,
            received_at=record.received_at,
            client=client,
            conversation=conversation,
            **fields,
        )

    return partial(make, **shared)


def prompt_kind(prompt: Any) -> EventKind:
    ours = isinstance(prompt, str) and prompt.startswith(MESSAGE_PREFIX)
    return EventKind.NUDGE if ours else EventKind.PROMPT


def start_of(log: Log) -> float | None:
    milliseconds = number(log.attributes.get("duration_ms"))
    return None if milliseconds is None else max(log.occurred_at - milliseconds / 1000, 0)


def text(value: Any) -> str | None:
    """A short, single line, or None for anything blank."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    return inert(str(value)[:_MAX_TEXT]).strip() or None


def number(value: Any) -> float | None:
    """A plausible amount, whether it came as a number or as text."""
    with suppress(TypeError, ValueError):
        amount = float(value)
        if math.isfinite(amount) and 0 <= amount < 1e12:
            return amount
    return None


def count(*values: Any) -> int | None:
    """The sum of those that are given, or None if none is."""
    given = [amount for amount in map(number, values) if amount is not None]
    return int(sum(given)) if given else None


def http_status(value: Any) -> int | None:
    status = count(value)
    return status if status is not None and 400 <= status < 600 else None


def flag(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).lower())


def json_value(value: Any) -> Any:
    """Structure that may have come as JSON text; None if that text is damaged."""
    if not isinstance(value, str):
        return value
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(value)
    return None


def json_object(value: Any) -> Attributes:
    parsed = json_value(value)
    return parsed if isinstance(parsed, dict) else {}
