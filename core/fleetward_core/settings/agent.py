"""Settings for the supervisor agent: `[agent]`."""

import shlex
from typing import Annotated

from pydantic import Field, field_validator

from fleetward_core.settings.section import Seconds, Section


class AgentSettings(Section):
    """The supervisor agent, which is consulted before an incident is escalated."""

    command: tuple[str, ...] = Field(
        default=(),
        description="The command that starts the agent: `claude`, `codex` or `gemini` with any "
        "options, as a line or a list.",
    )
    patience_s: Seconds = Field(
        default=300, description="How long the agent has for an incident before you are notified."
    )
    max_tokens: Annotated[int, Field(gt=0)] = Field(
        default=200_000,
        description="The agent's limit in tokens, not counting those read from a cache.",
    )
    max_cost_usd: Annotated[float, Field(gt=0)] = Field(
        default=5, description="The agent's limit in dollars, where the model's price is known."
    )
    max_s: Seconds = Field(
        default=86_400,
        description="How long after `up` the agent is stopped, and how far back its spending is "
        "counted.",
    )

    @field_validator("command", mode="before")
    @classmethod
    def _split_command(cls, command: object) -> object:
        return shlex.split(command) if isinstance(command, str) else command
