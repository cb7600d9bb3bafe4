"""The thresholds of the detectors. docs/detection.md says what each one does."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fleetward_core.settings.section import Repeats, Seconds, Section

Share = Annotated[float, Field(ge=0, le=1)]  # 0 switches its detector off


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
    degraded_s: Seconds = 600
    degraded_progress: Share = 0.5
    degraded_output: Share = 0.3
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    max_cost_usd: Annotated[float, Field(gt=0)] | None = None
    deadlock_s: Seconds = 60
    imbalance_busy: Annotated[float, Field(gt=0, le=1)] = 0.8
    outage_instances: Annotated[int, Field(ge=2)] = 3
    outage_s: Seconds = 120
    service_runs: Annotated[int, Field(ge=5)] = 30
    service_shift: Annotated[float, Field(gt=1)] = 2
    false_alarm_rate: Share = 0.002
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
