"""Every setting, with its default. docs/configuration.md says how they are given."""

from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from fleetward_core.settings.act import Act, Notify
from fleetward_core.settings.agent import Agent
from fleetward_core.settings.board import Board
from fleetward_core.settings.detect import Detect
from fleetward_core.settings.handlers import Handlers
from fleetward_core.settings.hosts import Hosts
from fleetward_core.settings.intake import Receive, Store
from fleetward_core.settings.madrox import Madrox
from fleetward_core.settings.section import Port, Section
from fleetward_core.settings.sources import Sources
from fleetward_core.vocabulary import Mode

__all__ = ["Act", "Detect", "Notify", "Section", "Settings"]


class InstanceRule(Section):
    """Settings for the instances whose names match a pattern. Later rules win."""

    match: str
    mode: Mode | None = None
    detect: dict[str, Any] = Field(default_factory=dict)  # checked once laid over the fleet's


class Settings(Section):
    mode: Mode = Mode.APPROVE
    port: Port = 4318
    grpc_port: Port = 4317
    dashboard: bool = True
    dashboard_port: Port = 8501
    tmux: bool = True
    tmux_socket: Path | None = None
    ignore: tuple[str, ...] = ()
    tick_s: Annotated[float, Field(ge=0.1, le=60)] = 5
    pane_poll_s: Annotated[float, Field(ge=0.1, le=15)] = 2
    receive: Receive = Receive()
    store: Store = Store()
    sources: Sources = Sources()
    detect: Detect = Detect()
    act: Act = Act()
    handlers: Handlers = Handlers()
    madrox: Madrox = Madrox()
    notify: Notify = Notify()
    agent: Agent = Agent()
    board: Board = Board()
    hosts: Hosts = Hosts()
    instances: tuple[InstanceRule, ...] = ()

    @field_validator("ignore", mode="before")
    @classmethod
    def _from_commas(cls, names: object) -> object:
        """A variable cannot hold a list."""
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @model_validator(mode="after")
    def _rules_are_valid(self) -> Self:
        for rule in self.instances:
            try:
                _laid_over(self.detect, rule.detect)
            except ValidationError as error:
                first = error.errors()[0]
                name = ".".join(map(str, ("detect", *first["loc"])))
                why = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
                raise ValueError(f"for instances {rule.match!r}, {name}: {why}") from None
        return self

    def ignores(self, instance: str) -> bool:
        return any(instance == entry or fnmatchcase(instance, entry) for entry in self.ignore)

    def rules_for(self, instance: str) -> list[InstanceRule]:
        return [r for r in self.instances if instance == r.match or fnmatchcase(instance, r.match)]

    def detect_for(self, instance: str) -> Detect:
        limits = self.detect
        for rule in self.rules_for(instance):
            limits = limits.model_copy(update=_laid_over(self.detect, rule.detect))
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


def _laid_over(fleet: Detect, changes: dict[str, Any]) -> dict[str, Any]:
    """The changes, checked and converted."""
    return Detect.model_validate(fleet.model_dump() | changes).model_dump(include=set(changes))
