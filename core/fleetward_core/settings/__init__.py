"""Every setting, with its default. docs/configuration.md says what each one does."""

from itertools import combinations
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from fleetward_core.vocabulary import Mode

Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]
Repeats = Annotated[int, Field(ge=2, le=150)]
Port = Annotated[int, Field(ge=0, le=65_535)]  # 0 takes any free port


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Detect(Section):
    stuck_in_pane_s: Seconds = 100
    stuck_s: Seconds = 300
    patience_s: Seconds = 600
    ceiling_s: Seconds = 1800
    loop_repeats: Repeats = 5
    stale_calls: Repeats = 15
    error_repeats: Repeats = 4
    error_window_s: Seconds = 300
    dialog_s: Seconds = 10
    rate_limited_s: Seconds = 60
    anomaly_score: Annotated[float, Field(gt=0, le=1)] = 0.7
    anomaly_hold_s: Seconds = 120
    waiting_s: Seconds = 120
    idle_s: Seconds = 180
    forget_s: Seconds = 3600

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        for shorter, longer in (
            ("stuck_in_pane_s", "ceiling_s"),
            ("stuck_s", "ceiling_s"),
            ("ceiling_s", "forget_s"),
        ):
            if getattr(self, shorter) > getattr(self, longer):
                raise ValueError(f"{shorter} must not be more than {longer}")
        return self


class Act(Section):
    budget: Annotated[int, Field(ge=0)] = 3
    refill_s: Seconds = 600
    cool_down_s: Seconds = 60
    hourly_cap: Annotated[int, Field(ge=0)] = 60
    defer_s: Seconds = 120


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
