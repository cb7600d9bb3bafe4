"""Builds training examples, by marking each tick of past runs as healthy, bad or neither."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from fleetward_analytics.frames import by_limits
from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.settings import Settings
from fleetward_models.detectors import RULES
from fleetward_models.evaluation.labels import HEALTHY, Label
from fleetward_models.forests.inputs import with_inputs
from fleetward_models.replay.history import History
from fleetward_models.replay.partitions import Partitions

_LONGEST_RUN_S = 3600  # an agent that works for days is many examples, not one


def examples(history: History, labels: Sequence[Label], settings: Settings) -> pl.DataFrame:
    return for_fitting(marked(history, labels, settings))


def marked(history: History, labels: Sequence[Label], settings: Settings) -> Partitions:
    return history.parts(settings).map(partial(_with_marks, labels, settings))


def for_fitting(ticks: Partitions) -> pl.DataFrame:
    """Gathers the columns that fitting needs, sorted so that partitioning does not matter."""
    return pl.concat(ticks.gather(_narrowed)).sort("instance", "now")


def _narrowed(ticks: pl.DataFrame) -> pl.DataFrame:
    names = pl.col("instance", "example", "group").cast(pl.Categorical)  # a tenth of the memory
    return ticks.select(names, "now", "healthy", "marked_bad", "mid_turn", "^input_.*$")


def _with_marks(
    labels: Sequence[Label], settings: Settings, features: pl.DataFrame
) -> pl.DataFrame:
    """Adds `example` (up to an hour of one run), `group`, `healthy` and `marked_bad`.

    Successful runs contain real loops and hangs too, so a run in which a rule fired is not
    healthy. The whole run is excluded, because the ticks that lead up to the fault are not
    healthy either.
    """
    now = pl.col("now")
    groups = {label.instance: label.group for label in labels if label.group != label.instance}
    ticks = pl.concat(
        part.with_columns(
            ruled_bad=pl.any_horizontal(
                rule.holds for detector in RULES if (rule := detector(limits)).kind in NO_PROGRESS
            ).fill_null(False)
        )
        for limits, part in by_limits(with_inputs(features.filter(~pl.col("is_past"))), settings)
    ).with_row_index("tick")
    spans = [label for label in labels if label.start or label.end]
    cleared = _within(ticks, [label for label in spans if label.label == HEALTHY])
    bad = (pl.col("ruled_bad") & ~cleared) | _within(ticks, [x for x in labels if x.is_bad])
    hour = ((now - now.min().over("instance")) // _LONGEST_RUN_S).cast(pl.Int64)
    return ticks.with_columns(
        example=pl.concat_str("instance", "run", hour, separator=" ", ignore_nulls=True),
        group=pl.col("instance").replace(groups) if groups else pl.col("instance"),
        marked_bad=_within(ticks, [label for label in spans if label.is_bad]),
        bad=bad,
    ).with_columns(healthy=~pl.col("bad").any().over("example"))


def _within(ticks: pl.DataFrame, labels: Sequence[Label]) -> pl.Expr:
    spans = pl.DataFrame(
        [(each.instance, each.start or 0.0, each.end or float("inf")) for each in labels],
        schema={"instance": pl.String, "start": pl.Float64, "end": pl.Float64},
        orient="row",
    )
    inside = (
        ticks.select("tick", "instance", "now")
        .join(spans, on="instance")
        .filter(pl.col("now").is_between("start", "end"))
    )
    return pl.col("tick").is_in(inside["tick"].implode())
