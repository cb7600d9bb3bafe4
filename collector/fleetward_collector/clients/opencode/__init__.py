"""Support for OpenCode: its telemetry, transcripts and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles
from fleetward_collector.clients.conventions import Conventions, Timeout
from fleetward_collector.clients.opencode.database import sessions_in
from fleetward_collector.clients.opencode.dialect import OpenCodeDialect
from fleetward_collector.clients.opencode.locator import OpenCodeLocator
from fleetward_collector.clients.opencode.transcript import OpenCodeTranscript

CLIENT = Client(
    name="opencode",
    profile_file=Path(__file__).with_name("profile.toml"),
    dialect=OpenCodeDialect,
    transcript_reader=OpenCodeTranscript,
    transcript_locator=OpenCodeLocator,
    history=HistoryFiles(
        variable="XDG_DATA_HOME",
        usual=".local/share",
        below="opencode",
        conversations=("opencode.db",),
        sessions=sessions_in,
    ),
    conventions=Conventions(asks_permission=True, timeouts={"bash": Timeout("timeout", 120)}),
    transcript_has_every_end=True,
    question_tools=("question",),
)
