"""Finds the transcripts that the known clients have kept on this machine."""

import os
from pathlib import Path

from fleetward_collector.clients import CLIENTS
from fleetward_collector.clients.base import HistoryFiles
from fleetward_core.views.costs import ClientHistory


def history_on_disk() -> list[ClientHistory]:
    """Counts each client's conversations. No file is opened."""
    found = []
    for client in CLIENTS:
        if (files := client.history) and (count := len(_matching(files, files.conversations))):
            folder = str(_root(files))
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
    return [_root(client.history) for client in CLIENTS if client.history]


def _root(files: HistoryFiles) -> Path:
    moved_to = os.environ.get(files.variable) if files.variable else None
    return Path(moved_to or Path.home() / files.usual, files.below)


def _matching(files: HistoryFiles, patterns: tuple[str, ...]) -> list[Path]:
    root = _root(files)
    try:
        return sorted({file for pattern in patterns for file in root.glob(pattern)})
    except OSError:  # another program's folder must not stop the daemon from starting
        return []
