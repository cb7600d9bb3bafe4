"""Support for Aider: its chat history and screen profile."""

from pathlib import Path

from fleetward_collector.clients.aider.locator import AiderLocator
from fleetward_collector.clients.aider.transcript import AiderTranscript
from fleetward_collector.clients.base import Client

CLIENT = Client(
    name="aider",
    profile_file=Path(__file__).with_name("profile.toml"),
    transcript_reader=AiderTranscript,
    transcript_locator=AiderLocator,
)
