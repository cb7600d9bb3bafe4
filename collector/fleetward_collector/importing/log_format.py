"""The extension point through which an integration's own JSON logs are imported."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fleetward_collector.dialects.base import Dialect
from fleetward_collector.transcripts.reader import Row
from fleetward_core.records import Log


@dataclass(frozen=True)
class LogFormat:
    """How to turn another program's JSON objects into log records, and those into events."""

    description: str  # for the message that lists the known formats, such as "an Acme log"
    recognises: Callable[[Row], bool]
    # From one object and its file: the records, and what is wrong with the object, if anything.
    read: Callable[[Row, Path], tuple[list[Log], str | None]]
    dialect: type[Dialect]
