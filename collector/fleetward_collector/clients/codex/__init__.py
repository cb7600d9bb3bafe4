"""Support for Codex: its telemetry, transcripts, hooks and screen profile."""

from pathlib import Path

from fleetward_collector.clients.base import Client, HistoryFiles, HookSettings
from fleetward_collector.clients.codex.conventions import CONVENTIONS
from fleetward_collector.clients.codex.dialect import CodexDialect
from fleetward_collector.clients.codex.hooks import CodexHookReader
from fleetward_collector.clients.codex.locator import CodexLocator
from fleetward_collector.clients.codex.output_log import CodexOutputLog
from fleetward_collector.clients.codex.transcript import CodexTranscript

CLIENT = Client(
    name="codex",
    profile_file=Path(__file__).with_name("profile.toml"),
    dialect=CodexDialect,
    transcript_reader=CodexTranscript,
    output_log_reader=CodexOutputLog,
    transcript_locator=CodexLocator,
    subagent_wait_tools=("wait_agent",),
    hook_reader=CodexHookReader,
    hook_settings=HookSettings(
        variable="CODEX_HOME",
        usual=".codex",
        below="hooks.json",
        events=("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "Interrupt"),
        timeout=3,
        then="Codex runs them only after you have trusted them, which it asks when it next starts.",
    ),
    history=HistoryFiles(
        variable="CODEX_HOME",
        usual=".codex",
        conversations=("sessions/**/rollout-*.jsonl*", "archived_sessions/**/rollout-*.jsonl*"),
        live="sessions/*/*/*/rollout-*.jsonl",
    ),
    conventions=CONVENTIONS,
    transcript_has_every_end=True,
    question_tools=("request_user_input",),
)
