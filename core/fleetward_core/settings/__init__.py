"""Every setting, with its default and its description.

`fleetward.config` loads them. `fleetward config --default` and docs/reference.md are generated from
these models, so a field's description and a section's docstring are written for users.
"""

from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from fleetward_core.settings.act import ActSettings, NotifySettings
from fleetward_core.settings.agent import AgentSettings
from fleetward_core.settings.board import BoardSettings
from fleetward_core.settings.detect import DetectSettings, with_implied_limits
from fleetward_core.settings.handlers import HandlersSettings
from fleetward_core.settings.hosts import HostsSettings
from fleetward_core.settings.intake import ReceiveSettings, StoreSettings
from fleetward_core.settings.madrox import MadroxSettings
from fleetward_core.settings.section import Names, Port, Section
from fleetward_core.settings.sources import SourcesSettings
from fleetward_core.urls import is_base_url
from fleetward_core.vocabulary import Mode

__all__ = ["ActSettings", "DetectSettings", "NotifySettings", "Section", "Settings"]


class InstanceRule(Section):
    """Overrides for the instances whose names match a pattern. Later entries win."""

    match: str = Field(description="The instance's name, or a glob pattern.")
    mode: Mode | None = Field(default=None, description="The mode for these instances.")
    detect: dict[str, Any] = Field(
        default_factory=dict, description="Thresholds of `[detect]` to change for these instances."
    )


class Settings(Section):
    """All of fleetward's settings: the general ones, and one section for each topic."""

    mode: Mode = Field(
        default=Mode.APPROVE,
        description="What happens to a remedy: `observe` only records it, `approve` waits for a "
        "person, and `auto` carries it out.",
    )
    port: Port = Field(
        default=4318,
        description="The port for OTLP/HTTP, the API and `/healthz`. For every port, 0 takes a "
        "free one.",
    )
    grpc_port: Port = Field(default=4317, description="The port for OTLP/gRPC.")
    dashboard: bool = Field(default=True, description="Whether `up` starts the dashboard.")
    dashboard_port: Port = Field(
        default=8501, description="The dashboard's port, always on loopback."
    )
    dashboard_url: str | None = Field(
        default=None,
        description="The address under which a tunnel or proxy serves the dashboard, such as "
        "`https://fleet.example.org`. Notices link to it. The token is still needed.",
    )
    tmux: bool = Field(default=True, description="Whether tmux panes are watched.")
    tmux_socket: Path | None = Field(
        default=None,
        description="The socket of the only tmux server to watch. By default, the one that a plain "
        "`tmux` would use is acted on, and your further ones are watched.",
    )
    ignore: Names = Field(
        default=(),
        description="Names or glob patterns of panes and discovered agents to leave alone, as "
        "`status` shows them. A discovered agent also matches as `client:name/project`.",
    )
    tick_s: Annotated[float, Field(ge=0.1, le=60)] = Field(
        default=5, description="How often every instance is assessed."
    )
    pane_poll_s: Annotated[float, Field(ge=0.1, le=15)] = Field(
        default=2, description="How often panes are read."
    )
    receive: ReceiveSettings = ReceiveSettings()
    store: StoreSettings = StoreSettings()
    sources: SourcesSettings = SourcesSettings()
    detect: DetectSettings = DetectSettings()
    act: ActSettings = ActSettings()
    handlers: HandlersSettings = HandlersSettings()
    madrox: MadroxSettings = MadroxSettings()
    notify: NotifySettings = NotifySettings()
    agent: AgentSettings = AgentSettings()
    board: BoardSettings = BoardSettings()
    hosts: HostsSettings = HostsSettings()
    instances: tuple[InstanceRule, ...] = Field(
        default=(),
        description="A mode and thresholds for the instances whose names match a glob pattern. "
        "Later entries win.",
    )

    @model_validator(mode="after")
    def _rules_are_valid(self) -> Self:
        for rule in self.instances:
            try:
                _validated_overrides(self.detect, rule.detect)
            except ValidationError as error:
                first = error.errors()[0]
                name = ".".join(map(str, ("detect", *first["loc"])))
                why = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
                raise ValueError(f"for instances {rule.match!r}, {name}: {why}") from None
        return self

    @field_validator("dashboard_url")
    @classmethod
    def _is_an_origin(cls, url: str | None) -> str | None:
        if url and not (is_base_url(url) and url.rstrip("/").count("/") == 2 and "*" not in url):
            raise ValueError("give an address with no path, such as https://fleet.example.org")
        return url.rstrip("/") if url else None

    def ignores(self, instance: str) -> bool:
        return any(instance == entry or fnmatchcase(instance, entry) for entry in self.ignore)

    def rules_for(self, instance: str) -> list[InstanceRule]:
        return [r for r in self.instances if instance == r.match or fnmatchcase(instance, r.match)]

    def detect_for(self, instance: str) -> DetectSettings:
        limits = self.detect
        for rule in self.rules_for(instance) if self.instances else ():
            limits = limits.model_copy(update=_validated_overrides(self.detect, rule.detect))
        return limits

    @property
    def blind_after_s(self) -> float:
        """A longer gap between two ticks means that fleetward was not running."""
        return 3 * self.tick_s + 15

    @model_validator(mode="after")
    def _ports_differ(self) -> Self:
        names = ["port", "grpc_port", *(["dashboard_port"] if self.dashboard else [])]
        for one, other in combinations(names, 2):
            if getattr(self, one) == getattr(self, other) != 0:
                raise ValueError(f"{one} and {other} must differ")
        return self


def _validated_overrides(fleet: DetectSettings, changes: dict[str, Any]) -> dict[str, Any]:
    """Validates the changes together with the fleet's thresholds, and returns them parsed."""
    changes = with_implied_limits(changes)
    return DetectSettings.model_validate(fleet.model_dump() | changes).model_dump(
        include=set(changes)
    )
