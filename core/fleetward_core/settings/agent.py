"""The supervisor agent. docs/supervisor-agent.md says what each setting does."""

import shlex
from typing import Annotated

from pydantic import Field, field_validator

from fleetward_core.settings.section import Seconds, Section


class Agent(Section):
    command: tuple[str, ...] = ()
    patience_s: Seconds = 300
    max_tokens: Annotated[int, Field(gt=0)] = 200_000
    max_cost_usd: Annotated[float, Field(gt=0)] = 5
    max_s: Seconds = 86_400

    @field_validator("command", mode="before")
    @classmethod
    def _from_line(cls, command: object) -> object:
        return shlex.split(command) if isinstance(command, str) else command
