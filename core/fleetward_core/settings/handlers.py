"""Where decisions go for agents that are in no pane. docs/handlers.md says what each one does."""

from typing import Annotated, Self

from pydantic import Field, HttpUrl, field_validator, model_validator

from fleetward_core.commands import CommandKind
from fleetward_core.settings.section import Section


class Handlers(Section):
    timeout_s: Annotated[float, Field(gt=0, le=120)] = 60
    webhook: HttpUrl | None = Field(default=None, repr=False)
    webhook_commands: tuple[CommandKind, ...] = tuple(CommandKind)
    webhook_instances: tuple[str, ...] = ("*",)

    @field_validator("webhook_commands", "webhook_instances", mode="before")
    @classmethod
    def _from_commas(cls, names: object) -> object:
        """A variable cannot hold a list."""
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @model_validator(mode="after")
    def _webhook_has_no_password(self) -> Self:
        if self.webhook and (self.webhook.username or self.webhook.password):
            raise ValueError("webhook must hold no user or password; its requests are signed")
        return self
