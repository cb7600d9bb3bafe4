"""The base class of dialects, and helpers that read loosely typed attributes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any

from fleetward_collector.envelopes import is_briefing, unwrapped
from fleetward_core.events import EventKind, Origin, TelemetryEvent, digest
from fleetward_core.records import Batch, Log, Span
from fleetward_core.redaction import redacted
from fleetward_core.text import inert
from fleetward_core.vocabulary import CLIENT_ATTRIBUTE, INSTANCE_ATTRIBUTE, MESSAGE_PREFIX

ROLE_ATTRIBUTE, TASK_TYPE_ATTRIBUTE = "fleetward.role", "fleetward.task_type"
PROJECT_ATTRIBUTE, HOST_ATTRIBUTE = "fleetward.project", "host.name"
WITHHELD = ("<REDACTED>", "[REDACTED]")  # what clients send in place of a text

_MAX_TEXT = 200
_OF_A_CALL = (EventKind.TOOL_STARTED, EventKind.TOOL_CALL)
_STATUS = re.compile(r"(?i)\b(?:code|status|API Error|HTTP error)\W{1,3}([45]\d\d)\b")


class Dialect(ABC):
    """Maps the spans and log records of one kind of sender to events."""

    needs_deduplication = False  # whether other sources report the same events; see deduplicator.py

    def preview(self, batch: Batch) -> None:  # noqa: B027 (most dialects have no use for it)
        """Look over a whole batch before its records are mapped one by one."""

    @abstractmethod
    def recognises(self, record: Span | Log, origin: Origin) -> bool: ...

    @abstractmethod
    def events(self, record: Span | Log, origin: Origin) -> Iterator[TelemetryEvent]: ...


def event_maker(
    record: Span | Log,
    origin: Origin,
    client: str | None,
    conversation: str,
    agent: str | None = None,
    **shared: Any,
) -> "partial[TelemetryEvent]":
    """Returns a function that builds this record's events, with their shared fields filled in."""
    resource = record.resource
    instance = text(resource.get(INSTANCE_ATTRIBUTE)) or conversation
    if resource.get(CLIENT_ATTRIBUTE, client) != client:
        # A program that the agent started has inherited the agent's name and binding.
        instance, origin = conversation, Origin.UNBOUND if origin == Origin.BOUND else origin
    # The function may be kept, so it must not hold the record, whose prompt can be megabytes.
    task_type = record.attributes.get(TASK_TYPE_ATTRIBUTE) or resource.get(TASK_TYPE_ATTRIBUTE)
    common = {
        "instance": instance,
        "origin": origin,
        "occurred_at": record.occurred_at,
        "received_at": record.received_at,
        "client": client,
        "conversation": conversation,
        "role": text(resource.get(ROLE_ATTRIBUTE)) or agent,
        "task_type": text(task_type),
        "project": text(resource.get(PROJECT_ATTRIBUTE)),
        "host": text(resource.get(HOST_ATTRIBUTE)),
        **shared,
    }
    return partial(_event, common, record.id)


def _event(
    common: dict[str, Any],
    record_id: int,
    /,
    kind: EventKind,
    key: object = None,
    **own: Any,
) -> TelemetryEvent:
    """Events of one kind with the same key get the same id, whichever signal carried them.

    A tool call's start and end share their key, and so their `call_id`.
    """
    conversation = common["conversation"]
    fields = common | own
    fields["id"], fields["kind"] = digest(conversation, kind, key or record_id), kind
    event = TelemetryEvent(**fields)
    if "run" not in fields and (event.phase or kind != EventKind.MODEL_CALL):  # or a side call
        event.run = run_of(conversation, event.subagent)
    if event.subagent and event.run and "parent_run" not in fields:
        event.parent_run = conversation
    if key and kind in _OF_A_CALL and "call_id" not in fields:
        event.call_id = digest(conversation, "call", key)
    return event


def run_of(conversation: str, subagent: str | None) -> str:
    return f"{conversation}/{subagent}" if subagent else conversation


def prompt_of(prompt: Any, is_automatic: bool = False) -> dict[str, Any]:
    """The kind and text of a prompt's event. A redacted placeholder gives no text."""
    if isinstance(prompt, str):
        prompt = unwrapped(prompt)
        is_automatic = is_automatic or is_briefing(prompt)
    ours = isinstance(prompt, str) and prompt.startswith(MESSAGE_PREFIX)
    withheld = prompt in WITHHELD
    kind = EventKind.CONTINUED if is_automatic else EventKind.PROMPT
    return {
        "kind": EventKind.NUDGE if ours else kind,
        "detail": None if withheld else text(prompt),
        "input_text": None if withheld else prompt,
    }


def start_of(log: Log) -> float | None:
    milliseconds = number(log.attributes.get("duration_ms"))
    return None if milliseconds is None else max(log.occurred_at - milliseconds / 1000, 0)


def text(value: Any) -> str | None:
    """A short, single line, or None for anything blank."""
    if value is None:
        return None
    if isinstance(value, str):
        if len(value) > _MAX_TEXT:  # a secret that the cut splits would no longer be recognised
            value = redacted(value[: 4 * _MAX_TEXT])[:_MAX_TEXT]
        return (value if value.isprintable() else inert(value)).strip() or None
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else None


def size_of(result: Any) -> int | None:
    try:
        return None if result is None else len(str(result))
    except RecursionError:  # JSON can be nested deeper than Python prints
        return None


def number(value: Any) -> float | None:
    """A non-negative number below 10^12, parsed from a number or text; otherwise None."""
    if value is None:
        return None
    try:
        amount = float(value)
    except (TypeError, ValueError):
        return None
    return amount if 0 <= amount < 1e12 else None


def count(*values: Any) -> int | None:
    """The sum of the values that are numbers, or None if none is."""
    total = None
    for value in values:
        if value is not None and (amount := number(value)) is not None:
            total = (total or 0) + amount
    return None if total is None else int(total)


def http_status(value: Any) -> int | None:
    status = None if value is None else count(value)
    return status if status is not None and 400 <= status < 600 else None


def status_in(error: Any) -> int | None:
    """The HTTP status that an error's text names."""
    named = _STATUS.search(error) if error and isinstance(error, str) else None
    return int(named[1]) if named else None


def flag(value: Any) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    return {"true": True, "false": False}.get(str(value).lower())
