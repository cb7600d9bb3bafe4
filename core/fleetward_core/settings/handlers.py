"""Settings for commands to an orchestrator's handlers or webhook: `[handlers]`."""

from typing import Annotated, Self

from pydantic import Field, HttpUrl, model_validator

from fleetward_core.commands import CommandKind
from fleetward_core.settings.section import CommaSeparated, Names, Section


class HandlersSettings(Section):
    """How commands reach an orchestrator's handlers or webhook."""

    timeout_s: Annotated[float, Field(gt=0, le=120)] = Field(
        default=60, description="How long to wait for a handler's answer, up to 120."
    )
    webhook: HttpUrl | None = Field(
        default=None,
        repr=False,
        description="The URL that commands are posted to. No proxy is used.",
    )
    webhook_commands: Annotated[tuple[CommandKind, ...], CommaSeparated] = Field(
        default=tuple(CommandKind), description="The commands that the webhook takes."
    )
    webhook_instances: Names = Field(
        default=("*",),
        description="Names or glob patterns of the instances that the webhook acts for. For "
        "these it comes before their panes.",
    )

    @model_validator(mode="after")
    def _webhook_has_no_password(self) -> Self:
        if self.webhook and (self.webhook.username or self.webhook.password):
            raise ValueError("webhook must hold no user or password; its requests are signed")
        return self
