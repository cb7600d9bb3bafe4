"""One dialect for each way of reporting an agent's work. The first to recognise a record has it."""

from fleetward.integrations.madrox.dialect import Madrox
from fleetward_collector.clients.claude.dialect import ClaudeCode
from fleetward_collector.clients.codex.dialect import Codex
from fleetward_collector.clients.gemini.dialect import GeminiCli
from fleetward_collector.dialects.base import Dialect
from fleetward_collector.dialects.signals import Signals
from fleetward_collector.dialects.steps import Steps
from fleetward_collector.frameworks.genai import GenAi
from fleetward_collector.panes.dialect import Pane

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
