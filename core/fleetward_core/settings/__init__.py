"""Every setting, with its default. docs/configuration.md says how they are given."""

from itertools import combinations
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from fleetward_core.settings.act import Act
from fleetward_core.settings.detect import Detect
from fleetward_core.settings.intake import Receive, Store
from fleetward_core.settings.section import Port, Section
from fleetward_core.settings.sources import Sources
from fleetward_core.vocabulary import Mode

__all__ = ["Act", "Detect", "Section", "Settings"]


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

    @field_validator("ignore", mode="before")
    @classmethod
    def _from_commas(cls, names: object) -> object:
        """A variable cannot hold a list."""
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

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
