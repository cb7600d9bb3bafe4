"""Baselines for an instance that has too little past of its own, from its peers' last hour."""

import polars as pl

from fleetward_analytics.baselines import MEASURES

SLOT_S = 300

# The closest peers first. The last is the whole fleet.
_COHORTS = (("client", "model"), ("role",), ("task_type",), ())
_IDENTITY = ("instance", "client", "model", "role", "task_type")
_SLOTS = 12
_MIN_SAMPLES = 20


def with_fallbacks(features: pl.DataFrame, summaries: pl.DataFrame) -> pl.DataFrame:
    """Only slots that had ended by `now` count, so nothing is learnt from the future."""
    features = features.with_columns(slot=pl.col("now") // SLOT_S)
    peers = (
        features.select(pl.col("slot").unique())
        .join(pl.DataFrame({"ago": range(1, _SLOTS + 1)}), how="cross")
        .select("slot", of_slot=pl.col("slot") - pl.col("ago"))
        .join(summaries, on="of_slot")
    )
    for cohort in _COHORTS:
        keys = ["slot", *cohort]
        measures = [m for m in MEASURES if m.default is not None or "model" in cohort]
        usual = peers.group_by(keys).agg(
            pl.when(pl.sum(f"count_{m.name}") >= _MIN_SAMPLES)
            .then(pl.median(m.name))
            .alias(f"peer_{m.name}")
            for m in measures
        )
        features = features.join(usual, on=keys, how="left", maintain_order="left")
        if cohort == ("task_type",):
            features = features.with_columns(task_work_per_hour=3600 / pl.col("peer_work_gap_s"))
        features = features.with_columns(
            pl.coalesce(f"usual_{m.name}", f"peer_{m.name}") for m in measures
        ).drop("^peer_.*$")
    return features.drop("slot").with_columns(
        *(
            pl.col(f"usual_{m.name}").fill_null(m.default)
            for m in MEASURES
            if m.default is not None
        ),
        # These stay null, or a guess would override a short limit that a person has set.
        learnt_wait_s="usual_wait_s",
        learnt_tool_s="usual_tool_s",
    )


def sound_samples(timeline: pl.DataFrame) -> pl.DataFrame:
    """The part of a timeline that `summarise` reads."""
    sound = pl.col("^sound_.*$")
    rows = timeline.select("received_at", *_IDENTITY, sound)
    return rows.filter(pl.any_horizontal(sound.is_not_null()))


def summarise(samples: pl.DataFrame) -> pl.DataFrame:
    """One row for each instance and slot."""
    sound = {measure: pl.col(f"sound_{measure.name}") for measure in MEASURES}
    return samples.group_by(*_IDENTITY, of_slot=pl.col("received_at") // SLOT_S).agg(
        *(m.of(values).alias(m.name) for m, values in sound.items()),
        *(values.count().alias(f"count_{m.name}") for m, values in sound.items()),
    )
