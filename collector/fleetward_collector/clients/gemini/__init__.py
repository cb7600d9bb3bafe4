"""Support for Gemini CLI: its telemetry, transcripts, hooks and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles, HookSettings
from fleetward_collector.clients.gemini.conventions import CONVENTIONS
from fleetward_collector.clients.gemini.dialect import GeminiDialect
from fleetward_collector.clients.gemini.hooks import GeminiHookReader
from fleetward_collector.clients.gemini.locator import GeminiLocator
from fleetward_collector.clients.gemini.transcript import GeminiTranscript

CLIENT = Client(
    name="gemini",
    profile_file=Path(__file__).with_name("profile.toml"),
    dialect=GeminiDialect,
    transcript_reader=GeminiTranscript,
    transcript_locator=GeminiLocator,
    has_background_subagents=False,
    hook_reader=GeminiHookReader,
    hook_settings=HookSettings(
        variable="GEMINI_CLI_HOME",
        below=".gemini/settings.json",
        events=("BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "SessionEnd"),
        timeout=5000,
        then="It applies to new sessions.",
    ),
    history=HistoryFiles(
        variable="GEMINI_CLI_HOME",
        below=".gemini/tmp",
        conversations=("*/chats/session-*.json*",),
        subagents=("*/chats/*/*.json*",),
    ),
    conventions=CONVENTIONS,
    content_switch="set GEMINI_TELEMETRY_LOG_PROMPTS=true",
    aliases=("gemini-cli",),
    tool_calls_have_ids=False,
    telemetry_variables=("GEMINI_TELEMETRY_ENABLED",),
    question_tools=("ask_user",),
)
