"""Support for pi: its transcripts and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles
from fleetward_collector.clients.pi.locator import PiLocator
from fleetward_collector.clients.pi.transcript import PiTranscript

CLIENT = Client(
    name="pi",
    profile_file=Path(__file__).with_name("profile.toml"),
    transcript_reader=PiTranscript,
    transcript_locator=PiLocator,
    history=HistoryFiles(
        variable="PI_CODING_AGENT_DIR",
        usual=".pi/agent",
        below="sessions",
        conversations=("*/*.jsonl",),
    ),
    transcript_has_every_end=True,
)
