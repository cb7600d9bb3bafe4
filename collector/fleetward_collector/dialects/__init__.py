"""One dialect for each way of reporting an agent's work. The first to recognise a record has it."""

from fleetward_collector.dialects.base import Dialect
from fleetward_collector.dialects.claude_code import ClaudeCode
from fleetward_collector.dialects.codex import Codex
from fleetward_collector.dialects.gemini_cli import GeminiCli
from fleetward_collector.dialects.genai import GenAi
from fleetward_collector.dialects.madrox import Madrox
from fleetward_collector.dialects.pane import Pane
from fleetward_collector.dialects.signals import Signals
from fleetward_collector.dialects.steps import Steps

# The CLIs come before GenAi because their spans repeat their logs under its attribute names.
DIALECTS: tuple[type[Dialect], ...] = (
    Pane,
    Steps,
    Signals,
    Madrox,
    ClaudeCode,
    Codex,
    GeminiCli,
    GenAi,
)
