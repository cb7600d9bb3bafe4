"""Defines the model's inputs. Each is 0 at its best and grows as things get worse."""

from dataclasses import dataclass
from functools import cache

import polars as pl

from fleetward_analytics.frames import collected, is_one_of
from fleetward_core.vocabulary import Activity

_DIGITS = 2
STEP = 10**-_DIGITS  # every input is a multiple of this


@dataclass(frozen=True)
class Input:
    value: pl.Expr
    worst: float  # higher values are clipped to this


def _doublings(ratio: pl.Expr) -> pl.Expr:
    return ratio.clip(1).log(2)


_compacting = is_one_of("activity", Activity.COMPACTING).fill_null(False)
_unexplained = pl.col("on_model") & ~(
    pl.col("on_purpose") | pl.col("provider_failing") | _compacting
)

# Saved models name their inputs, so an input never changes its meaning.
INPUTS = {
    "known_share": Input(pl.col("known_share"), 1),
    # Few healthy runs give instructions at all, so a forest would take even two repeats for rare.
    "reworded_share": Input(pl.when(pl.col("reworded_share") >= 0.2).then("reworded_share"), 0.3),
    "not_found_share": Input(pl.col("not_found_share"), 1),
    "repeated_share": Input(pl.col("repeated_share"), 1),
    "repeated_call_share": Input(pl.col("repeated_call_share"), 1),
    "repeated_result_share": Input(pl.col("repeated_result_share"), 1),
    "failure_share": Input(pl.col("failure_share"), 1),
    "stale_calls": Input(_doublings(pl.col("stale_calls") + 1), 5),
    "slowdown": Input(_doublings(pl.col("slowdown")), 4),
    "lasting_slowdown": Input(_doublings(pl.col("lasting_slowdown")), 4),
    "silence": Input(pl.when(_unexplained).then(_doublings(pl.col("without_life_s") / 30)), 5),
}

CONTENT, CLASSIFIER = "content", "classifier"

# One forest over all of them would dilute a fault that shows in only one or two. Failures and equal
# hashes are in neither: many different failures are ordinary work, and the rules count the rest.
FORESTS = {
    CONTENT: ("known_share", "reworded_share", "not_found_share"),
    "pace": ("slowdown", "lasting_slowdown"),
}


def with_inputs(features: pl.DataFrame, names: tuple[str, ...] = tuple(INPUTS)) -> pl.DataFrame:
    """Adds `input_<name>`, which is 0 for a missing signal, a deliberate wait or an idle agent."""
    return collected(features.lazy().with_columns(_columns(names)))


@cache
def _columns(names: tuple[str, ...]) -> list[pl.Expr]:
    at_work = pl.col("maybe_mid_turn") & ~pl.col("polling")
    return [
        pl.when(at_work)
        .then(INPUTS[name].value.clip(0, INPUTS[name].worst).round(_DIGITS))
        .fill_null(0.0)
        .alias(f"input_{name}")
        for name in names
    ]
