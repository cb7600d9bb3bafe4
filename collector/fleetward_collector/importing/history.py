"""Finds the transcripts that the known clients have kept on this machine."""

from contextlib import suppress
from pathlib import Path

from fleetward_collector.clients import CLIENTS
from fleetward_collector.clients.base import HistoryFiles
from fleetward_core.views.costs import ClientHistory


def history_on_disk() -> list[ClientHistory]:
    """Counts each client's conversations. No file is opened but a database."""
    found = []
    for client in CLIENTS:
        if (files := client.history) and (count := _count(files)):
            folder = str(files.root())
            found.append(ClientHistory(client=client.name, folder=folder, conversations=count))
    return found


def history_files() -> list[Path]:
    """Every conversation's transcript, and those of their sub-agents."""
    return [
        file
        for client in CLIENTS
        if (files := client.history)
        for file in _matching(files, (*files.conversations, *files.subagents))
    ]


def history_folders() -> list[Path]:
    return [client.history.root() for client in CLIENTS if client.history]


def _count(files: HistoryFiles) -> int:
    found = _matching(files, files.conversations)
    with suppress(OSError):  # a damaged database counts as one, so that `import` reports it
        if files.sessions:
            return sum(len(files.sessions(database)) for database in found)
    return len(found)


def _matching(files: HistoryFiles, patterns: tuple[str, ...]) -> list[Path]:
    root = files.root()
    try:
        return sorted({file for pattern in patterns for file in root.glob(pattern)})
    except OSError:  # another program's folder must not stop the daemon from starting
        return []
