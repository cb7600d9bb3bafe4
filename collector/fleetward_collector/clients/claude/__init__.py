"""Support for Claude Code: its telemetry, transcripts, hooks and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles, HookSettings
from fleetward_collector.clients.claude.conventions import CONVENTIONS
from fleetward_collector.clients.claude.dialect import ClaudeDialect
from fleetward_collector.clients.claude.hooks import ClaudeHookReader
from fleetward_collector.clients.claude.locator import ClaudeLocator
from fleetward_collector.clients.claude.output_log import ClaudeOutputLog
from fleetward_collector.clients.claude.transcript import ClaudeTranscript

CLIENT = Client(
    name="claude",
    profile_file=Path(__file__).with_name("profile.toml"),
    dialect=ClaudeDialect,
    transcript_reader=ClaudeTranscript,
    output_log_reader=ClaudeOutputLog,
    transcript_locator=ClaudeLocator,
    hook_reader=ClaudeHookReader,
    hook_settings=HookSettings(
        variable="CLAUDE_CONFIG_DIR",
        usual=".claude",
        below="settings.json",
        events=(
            *("UserPromptSubmit", "PreToolUse", "PostToolBatch", "Stop"),
            *("SubagentStart", "SubagentStop", "SessionEnd"),
        ),
        timeout=5,
        then="Running sessions take it up by themselves.",
    ),
    history=HistoryFiles(
        variable="CLAUDE_CONFIG_DIR",
        usual=".claude",
        below="projects",
        conversations=("*/*.jsonl",),
        subagents=("*/*/subagents/**/*.jsonl",),
    ),
    conventions=CONVENTIONS,
    content_switch="set OTEL_LOG_TOOL_DETAILS=1",
    aliases=("claude-code",),
    subagent_wait_tools=("Agent", "Task"),
    question_tools=("AskUserQuestion", "ExitPlanMode"),
)
