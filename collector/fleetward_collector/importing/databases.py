"""Imports the SQLite file of a client that keeps its transcripts in one."""

from collections.abc import Iterator
from pathlib import Path

from fleetward_collector.clients import CLIENTS, READERS
from fleetward_collector.steps import TRANSCRIPT_SCOPE, as_batch
from fleetward_core.records import Batch


def is_database(head: bytes) -> bool:
    return head.startswith(b"SQLite format 3\0")


def read_database(file: Path, problems: list[str]) -> Iterator[Batch]:
    """Yields a batch for each conversation and sub-agent. Raises OSError for another database."""
    for client in CLIENTS:
        if client.history and client.history.sessions:
            transcripts = list(client.history.sessions(file))
            for transcript in transcripts:
                reader = READERS[client.name](transcript)
                steps = [step for step in reader.read(reader.fetch() or {}) if step.at]
                yield as_batch(steps, TRANSCRIPT_SCOPE)
                transcripts += [one for one in reader.subagent_files() if one not in transcripts]
