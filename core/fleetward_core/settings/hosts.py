"""Settings for a fleet on several hosts: `[hosts]`."""

import re
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from fleetward_core.settings.section import Seconds, Section
from fleetward_core.urls import is_base_url

HOST_NAMES = "up to 63 letters, digits, dots, hyphens and underscores"


def is_host_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", name, re.ASCII))


class HostsSettings(Section):
    """A fleet on several hosts, where child daemons report to a parent."""

    parent: str | None = Field(default=None, description="On a child: the parent's base URL.")
    name: str | None = Field(
        default=None, description="On a child: this host's name on the parent."
    )
    token: SecretStr | None = Field(
        default=None,
        repr=False,
        description="On a child: what `fleetward hosts token NAME` prints on the parent.",
    )
    silent_s: Seconds = Field(
        default=60, description="On the parent: how long a child may go without reporting a tick."
    )
    redis: SecretStr | None = Field(
        default=None,
        repr=False,
        description="The Redis server through which daemons coordinate, such as "
        "`redis://:password@hub:6379/0`, or `rediss://` for TLS.",
    )
    lease_s: Annotated[float, Field(ge=1, le=86_400)] = Field(
        default=60, description="How long a lease in Redis outlasts its use."
    )

    # A model validator, because a field validator's error would show the secret value.
    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({value is None for value in (self.parent, self.name, self.token)}) > 1:
            raise ValueError("parent, name and token must be given together")
        if self.parent is not None and not is_base_url(self.parent):
            raise ValueError("parent must be a base URL such as https://hub:4318")
        if self.name is not None and not is_host_name(self.name):
            raise ValueError(f"name must be {HOST_NAMES}")
        if self.token is not None and not re.fullmatch(
            "[0-9a-f]{64}", self.token.get_secret_value()
        ):
            raise ValueError("token must be what `fleetward hosts token NAME` prints on the parent")
        schemes = ("redis://", "rediss://", "unix://")
        if self.redis is not None and not self.redis.get_secret_value().startswith(schemes):
            raise ValueError(f"redis must be a URL that starts with {', '.join(schemes)}")
        return self
