"""One dialect for each way of reporting an agent's work. The first to recognise a record has it."""

from fleetward.integrations.madrox.dialect import MadroxDialect
from fleetward_collector.clients.claude.dialect import ClaudeDialect
from fleetward_collector.clients.codex.dialect import CodexDialect
from fleetward_collector.clients.gemini.dialect import GeminiDialect
from fleetward_collector.dialects.base import Dialect
from fleetward_collector.dialects.signals import SignalDialect
from fleetward_collector.dialects.steps import StepDialect
from fleetward_collector.frameworks.genai import GenAiDialect
from fleetward_collector.panes.dialect import PaneDialect

# The CLIs come before GenAi because their spans repeat their logs under its attribute names.
DIALECTS: tuple[type[Dialect], ...] = (
    PaneDialect,
    StepDialect,
    SignalDialect,
    MadroxDialect,
    ClaudeDialect,
    CodexDialect,
    GeminiDialect,
    GenAiDialect,
)
