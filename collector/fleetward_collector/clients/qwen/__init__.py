"""Support for Qwen Code: its transcripts and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles
from fleetward_collector.clients.conventions import Conventions, Timeout
from fleetward_collector.clients.qwen.locator import QwenLocator
from fleetward_collector.clients.qwen.transcript import QwenTranscript

CLIENT = Client(
    name="qwen",
    profile_file=Path(__file__).with_name("profile.toml"),
    transcript_reader=QwenTranscript,
    transcript_locator=QwenLocator,
    history=HistoryFiles(
        variable="QWEN_HOME", usual=".qwen", below="projects", conversations=("*/chats/*.jsonl",)
    ),
    conventions=Conventions(
        automatic_prompts=("<task-notification",),
        asks_permission=True,
        timeouts={"run_shell_command": Timeout("timeout", 120)},
    ),
    aliases=("qwen-code",),
    question_tools=("ask_user_question",),
)
