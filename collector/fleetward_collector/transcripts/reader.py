"""The base class of transcript readers, and helpers that read loosely typed JSON rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from fleetward_collector.dialects.base import number
from fleetward_collector.steps import Step, StepKind
from fleetward_core.events import digest

Row = dict[str, Any]

# A model call is dated this long before its tool calls, so that the tool calls are the latest
# events and set the instance's phase.
JUST_BEFORE_S = 0.001
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_LATEST_S = 1e10  # a larger number is milliseconds


class TranscriptReader(ABC):
    """Turns the rows of one transcript file into steps. Unknown rows are ignored."""

    client: ClassVar[str]

    def __init__(self, file: Path, conversation: str | None = None) -> None:
        self.file = file
        self.conversation = conversation
        self.subagent: str | None = None
        self.parent: str | None = None  # the sub-agent that started this one
        self.project: str | None = None
        self.began_at: float | None = None  # when the conversation began, if the file says
        # Whether the file records the end of every turn, even of one that was interrupted.
        self.records_every_end = False
        self.at = 0.0  # the time of the last row that had one

    @staticmethod
    @abstractmethod
    def recognises(row: Row) -> bool: ...

    @abstractmethod
    def read(self, row: Row) -> Iterator[Step]: ...

    def fetch(self) -> Row | None:
        """The latest state, from a client that keeps its transcripts in a database."""
        return None

    def flush(self, final: bool) -> Iterator[Step]:
        """Yields the steps held for the next row, once the file pauses or (`final`) ends."""
        return iter(())

    def subagent_files(self) -> list[Path]:
        """The transcripts of this conversation's sub-agents, at any depth."""
        return sorted((self.file.parent / (self.conversation or self.file.stem)).rglob("*.jsonl"))

    def step(self, kind: StepKind, at: float | None = None, **fields: Any) -> Step:
        conversation = self.conversation or self.file.name.partition(".")[0]
        fields.setdefault("subagent", self.subagent)
        fields.setdefault("parent", self.parent)
        return Step(kind, at or self.at, self.client, conversation, project=self.project, **fields)


def time_of(value: Any) -> float | None:
    """Parses ISO 8601 (UTC if it has no zone), or Unix seconds or milliseconds."""
    if isinstance(value, int | float) and value > _LATEST_S:
        value /= 1000
    if (seconds := number(value)) is None and isinstance(value, str):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value.strip())
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds if seconds and 0 < seconds < _LATEST_S else None


def part(row: Any, *keys: str) -> Row:
    """The nested object at these keys, or an empty one."""
    for key in keys:
        row = row.get(key) if isinstance(row, dict) else None
    return row if isinstance(row, dict) else {}


def objects(items: Any) -> list[Row]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def words(content: Any) -> str:
    """The text of a message, whether it is plain or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(item["text"] for item in objects(content) if isinstance(item.get("text"), str))


def result_in(content: Any) -> Any:
    """A tool's result as text, with a digest in place of each image or other block."""
    if not (blocks := objects(content)):
        return content
    return "\n".join(
        block["text"] if isinstance(block.get("text"), str) else digest_of(block)
        for block in blocks
    )


def digest_of(block: object) -> str:
    """A word that stands for content that is not text. It has no digits, which get masked."""
    return f"[content {digest(block) % 2**64:016x}]".translate(_DIGITS_AS_LETTERS)
