"""Support for Qwen Code: its telemetry, transcripts and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles
from fleetward_collector.clients.qwen.conventions import CONVENTIONS
from fleetward_collector.clients.qwen.dialect import QwenDialect
from fleetward_collector.clients.qwen.locator import QwenLocator
from fleetward_collector.clients.qwen.transcript import QwenTranscript

CLIENT = Client(
    name="qwen",
    profile_file=Path(__file__).with_name("profile.toml"),
    dialect=QwenDialect,
    transcript_reader=QwenTranscript,
    transcript_locator=QwenLocator,
    history=HistoryFiles(
        variable="QWEN_HOME", usual=".qwen", below="projects", conversations=("*/chats/*.jsonl",)
    ),
    conventions=CONVENTIONS,
    telemetry_variables=("QWEN_TELEMETRY_ENABLED",),
    aliases=("qwen-code",),
    question_tools=("ask_user_question",),
)
