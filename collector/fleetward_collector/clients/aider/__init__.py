"""Support for Aider: its chat history and screen profile."""

from fleetward_collector.clients.aider.locator import PROFILE_FILE, AiderLocator
from fleetward_collector.clients.aider.transcript import AiderTranscript
from fleetward_collector.clients.base import Client

CLIENT = Client(
    name="aider",
    profile_file=PROFILE_FILE,
    transcript_reader=AiderTranscript,
    transcript_locator=AiderLocator,
)
