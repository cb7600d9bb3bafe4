"""How Codex's rollouts are related: which are sub-agents', and which rows a fork has copied."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from fleetward_collector.dialects.base import text
from fleetward_collector.transcripts.locator import CONVERSATION_ID, first_row
from fleetward_collector.transcripts.reader import Row, part, time_of

TURN_STARTS = ("task_started", "turn_started")

_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7")  # it starts with its time, in milliseconds
_COPY_PAUSE_S = 1  # a copy is written in one go
_DEEPEST = 10


def session_of(rollout: Path) -> Row:
    """Who a rollout belongs to, from its first row. Empty if the file cannot be read yet."""
    try:
        return _session_as_at(rollout, min(rollout.stat().st_size, 2**16))
    except OSError:
        return {}


@lru_cache(maxsize=4096)
def _session_as_at(rollout: Path, _size: int) -> Row:
    session = part(first_row(rollout), "payload")
    kept = ("id", "session_id", "parent_thread_id", "source", "cwd")
    return {key: session[key] for key in kept if key in session}


def parent_of(session: Row) -> str | None:
    """The thread that started this one, if it is a sub-agent."""
    spawn = part(session, "source", "subagent", "thread_spawn")
    parent = text(
        spawn.get("parent_thread_id")
        or session.get("parent_thread_id")
        or session.get("session_id")
    )
    return parent if part(session, "source") and parent != session.get("id") else None


def root_of(session: Row, rollout: Path) -> str | None:
    """The conversation that a sub-agent works for. Older versions name only its parent."""
    root = None
    for _ in range(_DEEPEST):
        if (parent := parent_of(session)) is None:
            break
        if (named := text(session.get("session_id"))) not in (None, session.get("id")):
            return named
        root, session = parent, {}
        if CONVERSATION_ID.fullmatch(parent):
            files = _rollouts_near(rollout, f"rollout-*{parent}.jsonl*")
            session = next(map(session_of, files), {})
    return root


def subagent_rollouts(rollout: Path, conversation: str | None) -> Iterator[Path]:
    for file in _rollouts_near(rollout, "rollout-*.jsonl", since=rollout.parent):
        if file.name[:27] >= rollout.name[:27] and root_of(session_of(file), file) == conversation:
            yield file


def _rollouts_near(rollout: Path, pattern: str, since: Path | None = None) -> Iterator[Path]:
    """Codex keeps its rollouts in a folder for each year, month and day."""
    is_dated = len(rollout.parts) > 3 and all(name.isdigit() for name in rollout.parts[-4:-1])
    for day in rollout.parents[3].glob("*/*/*") if is_dated else [rollout.parent]:
        if since is None or day >= since:
            yield from day.glob(pattern)


class CopiedHistory:
    """Tells the rows that a fork or a sub-agent has copied from its parent from its own.

    Newer versions say where the copy ends, or copy nothing. Older ones date the copied rows anew,
    so the copy ends at the first turn that is younger than the thread, or else at the first pause.
    """

    def __init__(self, session: Row, began_at: float, written_at: float) -> None:
        self._id, self._began_at, self._last_at = session.get("id"), began_at, written_at
        self._first_own = session.get("subagent_history_start_ordinal")
        is_fork = bool(session.get("forked_from_id"))
        self._may_copy = (is_fork or bool(parent_of(session))) and not session.get("history_base")
        self._is_copying = is_fork
        self._in_older_turn = False

    def includes(self, row: Row, at: float) -> bool:
        payload, ordinal = part(row, "payload"), row.get("ordinal")
        if isinstance(self._first_own, int) and isinstance(ordinal, int):
            return ordinal < self._first_own
        if row.get("type") == "session_meta" and payload.get("id") != self._id:
            self._may_copy = self._is_copying = True
        if not self._may_copy:
            return False
        has_paused, self._last_at = at - self._last_at > _COPY_PAUSE_S, max(at, self._last_at)
        if payload.get("type") in TURN_STARTS and (made_at := _made_at(payload.get("turn_id"))):
            self._is_copying = self._in_older_turn = made_at < (
                _made_at(self._id) or self._began_at
            )
        elif payload.get("thread_id") == self._id or (has_paused and not self._in_older_turn):
            self._is_copying = False
        is_copied = self._is_copying or at < self._began_at
        self._may_copy = is_copied
        return is_copied


def _made_at(uuid: object) -> float | None:
    found = _UUID_7.match(str(uuid))
    return time_of(int(found[1] + found[2], 16)) if found else None
