"""Finds the transcript of a running Codex, which Codex calls a rollout."""

import os
from collections.abc import Iterable
from pathlib import Path

import psutil

from fleetward_collector.clients.codex.threads import session_of
from fleetward_collector.transcripts.locator import (
    Listing,
    TranscriptLocator,
    written_at,
)
from fleetward_collector.transcripts.reader import part


class CodexLocator(TranscriptLocator):
    @property
    def _sessions(self) -> Path:
        return self._root("CODEX_HOME", ".codex") / "sessions"

    @classmethod
    def writes(cls, process: psutil.Process, transcript: Path, conversation: str) -> bool | None:
        held = _held_by(process)
        return any(file.name == transcript.name for file in held) if held else None

    def own_conversation(self) -> str | None:
        held = _held_by(self.process)
        sessions = (_session(file) for file in sorted(held, key=written_at, reverse=True))
        return next((conversation for conversation, _ in sessions if conversation), None)

    def files_of(self, conversation: str) -> Iterable[Path]:
        return self._sessions.glob(f"*/*/*/rollout-*{conversation}.jsonl")

    def files_here(self, listing: Listing) -> Iterable[Path]:
        recent = self._recent(listing(self._sessions, "*/*/*/rollout-*.jsonl"))
        return (file for file in recent if _session(file)[1] == self.folder)


def _held_by(process: psutil.Process) -> list[Path]:
    """Codex holds its rollout open, unless the daemon that its sessions share does."""
    # Installed from npm, Codex is a script that starts the real program.
    launched = [] if process.name().startswith("codex") else process.children()
    return [
        Path(file.path)
        for member in (process, *launched)
        if os.getpgid(member.pid) == os.getpgid(process.pid)
        for file in member.open_files()
        if Path(file.path).match("rollout-*.jsonl")
    ]


def _session(rollout: Path) -> tuple[str | None, str | None]:
    """A rollout's conversation and folder, or None for both if it is a sub-agent's."""
    session = session_of(rollout)
    if not session or part(session, "source"):
        return None, None
    return str(session.get("id")), os.path.realpath(str(session.get("cwd")))
