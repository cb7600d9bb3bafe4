"""Settings for the detectors: `[detect]`."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fleetward_core.repetition import DEFAULT_LIMITS
from fleetward_core.settings.section import Repeats, Seconds, Section

Share = Annotated[float, Field(ge=0, le=1)]  # 0 switches its detector off


def with_implied_limits(given: dict[str, Any]) -> dict[str, Any]:
    """A `stuck_s` that a person has set is not lengthened by the default of `unsure_s`."""
    return {"unsure_s": given["stuck_s"], **given} if "stuck_s" in given else given


class DetectSettings(Section):
    """The detectors' thresholds."""

    stuck_in_pane_s: Seconds = Field(
        default=100,
        description="How long a model that is seen live in a pane may be silent before it is "
        "`stuck`.",
    )
    stuck_s: Seconds = Field(
        default=300,
        description="How long any other silence may last before it is `stuck`. If you set this "
        "and not `unsure_s`, it is that limit too.",
    )
    unsure_s: Seconds = Field(
        default=720,
        description="The limit on silence where the source cannot tell a hang from a long answer "
        "or a permission prompt. By then, providers' libraries have retried a request.",
    )
    patience_s: Seconds = Field(
        default=600, description="The limit on silence while the client is retrying or compacting."
    )
    ceiling_s: Seconds = Field(
        default=DEFAULT_LIMITS.ceiling_s, description="The upper bound of every limit on silence."
    )
    loop_repeats: Repeats = Field(
        default=DEFAULT_LIMITS.loop_repeats,
        description="How many rounds of an exact cycle of calls, or of one edit, make a `loop`.",
    )
    stale_calls: Repeats = Field(
        default=DEFAULT_LIMITS.stale_calls,
        description="How many near-repeats of earlier calls, in a row, make a `loop`.",
    )
    error_repeats: Repeats = Field(
        default=DEFAULT_LIMITS.error_repeats,
        description="How many identical failures make an `error_loop`.",
    )
    error_window_s: Seconds = Field(
        default=DEFAULT_LIMITS.error_window_s,
        description="The time that those identical failures must fall within.",
    )
    futile_repeats: Repeats = Field(
        default=8,
        description="How many failures with no new one among them make an `error_loop`, whatever "
        "was edited in between. Declaring the task done this often makes a `loop`.",
    )
    fruitless_calls: Repeats = Field(
        default=10,
        description="How many calls in a row that fail or find nothing make an `error_loop` or a "
        "`loop`.",
    )
    dialog_s: Seconds = Field(
        default=10, description="How long a dialog or question waits before it is an incident."
    )
    question_s: Seconds = Field(
        default=300,
        description="How long a coding CLI's question waits outside tmux, where a person is often "
        "present, before it is an incident.",
    )
    unfinished_s: Seconds = Field(
        default=300,
        description="How long an agent that said its task is not done waits for a reply before it "
        "is an incident.",
    )
    rate_limited_s: Seconds = Field(
        default=60, description="How long a client may retry a 429 before it is an incident."
    )
    degraded_s: Seconds = Field(
        default=600, description="The window over which an instance's pace is judged."
    )
    degraded_progress: Share = Field(
        default=0.5,
        description="The share of its usual progress below which an instance is `degraded`. 0 "
        "turns this off.",
    )
    degraded_output: Share = Field(
        default=0.3,
        description="The share of its usual output below which an instance is `degraded`. 0 "
        "turns this off.",
    )
    max_tokens: Annotated[int, Field(gt=0)] | None = Field(
        default=None,
        description="The limit on a run's input and output tokens, with cached ones and its "
        "sub-agents'.",
    )
    max_cost_usd: Annotated[float, Field(gt=0)] | None = Field(
        default=None, description="The limit on a run's cost, with estimates and its sub-agents'."
    )
    max_cost_usd_per_hour: Annotated[float, Field(gt=0)] | None = Field(
        default=None,
        description="The limit on a run's spending rate, measured over the last 5 minutes.",
    )
    max_fleet_cost_usd_per_day: Annotated[float, Field(gt=0)] | None = Field(
        default=None,
        description="The limit on what all of this host's agents cost in 24 hours. Above it, each "
        "run that goes on spending is an `overspend`.",
    )
    deadlock_s: Seconds = Field(
        default=60, description="How long a wait that cannot end lasts before it is an incident."
    )
    imbalance_busy: Annotated[float, Field(gt=0, le=1)] = Field(
        default=0.8,
        description="The busy ratio above which an instance with a queue is overloaded.",
    )
    outage_instances: Annotated[int, Field(ge=2)] = Field(
        default=3,
        description="The fewest failing instances that make an `outage`. Applies to the fleet "
        "only.",
    )
    outage_s: Seconds = Field(
        default=120,
        description="How close together instances must fail to make an `outage`. Applies to the "
        "fleet only.",
    )
    service_runs: Annotated[int, Field(ge=5)] = Field(
        default=30, description="The fewest runs, in each period, that a service is judged on."
    )
    service_shift: Annotated[float, Field(gt=1)] = Field(
        default=2,
        description="The factor by which a service must change between periods to count as a "
        "shift.",
    )
    false_alarm_rate: Share = Field(
        default=0.006,
        description="The share of healthy runs that the learned detectors may flag. 0 turns "
        "them off.",
    )
    anomaly_hold_s: Seconds = Field(
        default=120,
        description="How long a learned detector's score must stay high before it is an incident. "
        "The `content` forest needs no hold.",
    )
    waiting_s: Seconds = Field(
        default=120,
        description="How long an instance rests after a turn until its state is `waiting`, and "
        "how long an imbalance must last.",
    )
    idle_s: Seconds = Field(
        default=180,
        description="How long an instance rests, having had no turn, until its state is `idle`.",
    )
    forget_s: Seconds = Field(
        default=3600, description="How long nothing is heard from an instance until it is given up."
    )

    @model_validator(mode="before")
    @classmethod
    def _add_implied(cls, given: Any) -> Any:
        return with_implied_limits(given) if isinstance(given, dict) else given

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
