"""Turns the entries in Madrox's logs, state file and API into log records."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from fleetward.integrations.madrox.dialect import LISTED, SCOPE
from fleetward.integrations.madrox.names import instance_of
from fleetward_collector.dialects.base import ROLE_ATTRIBUTE, TASK_TYPE_ATTRIBUTE, text
from fleetward_collector.own_records import RecordBuilder
from fleetward_collector.transcripts.reader import Row, part, time_of
from fleetward_core.records import Attributes, Log
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE

_COMMUNICATION = ("message_sent", "message_received", "communication", "unknown")
_CONFINEMENT = ("bypass_isolation", "sandbox_mode", "profile")
# Only these are kept. Among the rest are an instance's environment variables, with its keys.
_KEPT = (
    "instance_name", "role", "instance_type", "model", "force", "final_state", "uptime_seconds",
    "message", "message_id", "message_length", "direction", "content", "response_length",
    "response_time", "response_time_seconds",
)  # fmt: skip


@dataclass(frozen=True)
class MadroxInstance:
    """A Madrox instance, as its API or its state file lists it."""

    id: str
    instance: str
    name: str | None
    client: str | None
    role: str | None
    model: str | None
    parent_id: str | None
    folder: str | None
    state: str | None
    has_worktree: bool | None = None  # None if Madrox does not say
    # What limits it, by the names of the arguments of Madrox's tools that spawn.
    confinement: tuple[tuple[str, str | bool], ...] = ()

    @classmethod
    def read(cls, row: Any) -> Self | None:
        row = part(row)
        if instance := instance_of(row.get("id")):
            keys = ("name", "instance_type", "role", "model", "parent_instance_id", "workspace_dir")
            name, client, role, model, parent, folder = (text(row.get(key)) for key in keys)
            state, worktree = text(row.get("state")), row.get("use_worktree")
            about = (name, client, role, model, parent, folder, state)
            has_worktree = None if worktree is None else bool(worktree)
            limits = [(k, row[k]) for k in _CONFINEMENT if isinstance(row.get(k), str | bool)]
            return cls(row["id"], instance, *about, has_worktree, tuple(limits))
        return None

    @property
    def has_ended(self) -> bool:
        return self.state in ("terminated", "error", "timeout")

    @property
    def is_awake(self) -> bool:
        return not self.has_ended and self.state != "suspended"

    def record(self, at: float) -> Log:
        values = {
            "instance_name": self.name,
            "instance_type": self.client,
            "role": self.role,
            "model": self.model,
            "parent": instance_of(self.parent_id),
        }
        return _log(self.instance, LISTED, at, values)


def recognises(row: Row) -> bool:
    return _is_entry(row) or _is_state(row)


def read(row: Row, file: Path) -> Iterator[Log]:
    """The records in one line of a log, or in the whole state file."""
    if _is_state(row):
        for listed in row.values():
            if (agent := MadroxInstance.read(listed)) and (at := time_of(listed.get("created_at"))):
                yield agent.record(at)
    elif _is_entry(row):
        is_audit = "details" in row
        instance = instance_of(row.get("instance_id") or (None if is_audit else file.parent.name))
        if instance and (at := _local_time(row["timestamp"])):
            details = part(row, "details") if is_audit else row
            # What it calls tokens is a count of words, and its cost is worked out from that.
            values = {key: details.get(key) for key in _KEPT} | {"words": details.get("tokens")}
            yield _log(instance, row["event_type"], at, values)


def read_for_import(row: Row, file: Path) -> tuple[list[Log], str | None]:
    """The records in a row, and what is wrong with it. An entry about no instance is no fault."""
    logs = list(read(row, file))
    return logs, None if logs or not row.get("instance_id", True) else "it has no time or instance"


def _is_entry(row: Row) -> bool:
    if not (isinstance(row.get("timestamp"), str) and isinstance(row.get("event_type"), str)):
        return False
    is_audit = {"event", "instance_id", "details"} <= row.keys()
    return is_audit or (row["event_type"] in _COMMUNICATION and "message" in row)


def _is_state(row: Row) -> bool:
    return bool(row) and all(
        isinstance(listed, dict) and listed.get("id") == key and "instance_type" in listed
        for key, listed in row.items()
    )


def _local_time(written: str) -> float | None:
    """Parses a log's timestamp, which is in local time with no zone."""
    with suppress(ValueError, OverflowError, OSError):
        return time_of(datetime.fromisoformat(written.strip()).timestamp())
    return None


def _log(instance: str, what: str, at: float, values: Attributes) -> Log:
    attributes = {
        f"madrox.{key}": value
        for key, value in values.items()
        if isinstance(value, str | bool) or (isinstance(value, int | float) and abs(value) < 2**53)
    }
    client = text(values.get("instance_type"))
    resource = {
        INSTANCE_ATTRIBUTE: instance,
        ROLE_ATTRIBUTE: text(values.get("instance_name")),
        TASK_TYPE_ATTRIBUTE: text(values.get("role")),
        "service.name": client,
    }
    records = RecordBuilder(SCOPE, {key: value for key, value in resource.items() if value})
    return records.log(f"madrox.{text(what)}", at, attributes, key=[instance, what])
