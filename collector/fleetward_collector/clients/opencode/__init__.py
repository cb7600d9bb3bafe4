"""Support for OpenCode: its transcripts and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client
from fleetward_collector.clients.conventions import Conventions, Timeout
from fleetward_collector.clients.opencode.locator import OpenCodeLocator
from fleetward_collector.clients.opencode.transcript import OpenCodeTranscript

CLIENT = Client(
    name="opencode",
    profile_file=Path(__file__).with_name("profile.toml"),
    transcript_reader=OpenCodeTranscript,
    transcript_locator=OpenCodeLocator,
    conventions=Conventions(asks_permission=True, timeouts={"bash": Timeout("timeout", 120)}),
    transcript_has_every_end=True,
    question_tools=("question",),
)
