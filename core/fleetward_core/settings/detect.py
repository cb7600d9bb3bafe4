"""The thresholds of the detectors. docs/detection.md says what each one does."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fleetward_core.settings.section import Repeats, Seconds, Section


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
