"""Support for GitHub Copilot CLI: its telemetry, transcripts and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles
from fleetward_collector.clients.copilot.conventions import CONVENTIONS
from fleetward_collector.clients.copilot.dialect import CopilotDialect
from fleetward_collector.clients.copilot.locator import CopilotLocator
from fleetward_collector.clients.copilot.transcript import CopilotTranscript

CLIENT = Client(
    name="copilot",
    profile_file=Path(__file__).with_name("profile.toml"),
    transcript_reader=CopilotTranscript,
    transcript_locator=CopilotLocator,
    history=HistoryFiles(
        variable="COPILOT_HOME",
        usual=".copilot",
        below="session-state",
        conversations=("*/events.jsonl",),
    ),
    dialect=CopilotDialect,
    content_switch="set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true",
    conventions=CONVENTIONS,
    aliases=("github-copilot",),
    transcript_has_every_end=True,
    question_tools=("ask_user",),
)
