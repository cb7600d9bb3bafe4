"""Computes fallback baselines from peers' last hour, for an instance with few samples."""

import polars as pl

from fleetward_analytics.baselines import MEASURES, Measure
from fleetward_analytics.column_plan import ColumnPlan, planned

SLOT_S = 300

# The closest peers first. The last is the whole fleet.
_COHORTS = (("client", "model"), ("role",), ("task_type",), ())
_IDENTITY = ("instance", "client", "model", "role", "task_type")
_SLOTS = 12
_MIN_SAMPLES = 20


Peers = list[pl.DataFrame]  # for each cohort, what is usual for its members in each slot


def peers_at(times: pl.Series, summaries: pl.DataFrame) -> Peers:
    """Returns the cohorts' baselines at these times, using only slots that had already ended."""
    earlier = (
        pl.DataFrame({"slot": (times // SLOT_S).unique()})
        .join(pl.DataFrame({"ago": range(1, _SLOTS + 1)}), how="cross")
        .select("slot", of_slot=pl.col("slot") - pl.col("ago"))
        .join(summaries, on="of_slot")
    )
    return [
        earlier.group_by("slot", *cohort).agg(
            pl.when(pl.sum(f"count_{m.name}") >= _MIN_SAMPLES)
            .then(pl.median(m.name))
            .alias(_column(cohort, m.name))
            for m in MEASURES
            if _is_comparable(cohort, m)
        )
        for cohort in _COHORTS
    ]


def with_fallbacks(features: pl.DataFrame, peers: Peers) -> pl.DataFrame:
    """Fills each missing baseline from the closest cohort that has one, or from its default."""
    usual = features.select(*_IDENTITY, slot=pl.col("now") // SLOT_S)
    for cohort, members in zip(_COHORTS, peers, strict=True):
        usual = usual.join(members, on=["slot", *cohort], how="left", maintain_order="left")
    return _falling_back(features.hstack(usual.select("^peer_.*$"))).drop("^peer_.*$")


@planned
def _falling_back(features: ColumnPlan) -> ColumnPlan:
    return features.with_columns(
        *(
            pl.coalesce(
                f"usual_{m.name}", *(_column(c, m.name) for c in _COHORTS if _is_comparable(c, m))
            )
            for m in MEASURES
        ),
        task_work_per_hour=3600 / pl.col(_column(("task_type",), "work_gap_s")),
    ).with_columns(
        *(
            pl.col(f"usual_{m.name}").fill_null(m.default)
            for m in MEASURES
            if m.default is not None
        ),
        # These stay null, or a guess would override a short limit that a person has set.
        learnt_wait_s=pl.col("usual_wait_s"),
        learnt_tool_s=pl.col("usual_tool_s"),
    )


def _is_comparable(cohort: tuple[str, ...], measure: Measure) -> bool:
    return measure.default is not None or "model" in cohort


def _column(cohort: tuple[str, ...], measure: str) -> str:
    return "_".join(("peer", *cohort, measure))


def sound_samples(timeline: pl.DataFrame) -> pl.DataFrame:
    """The part of a timeline that `summarise` reads."""
    sound = pl.col("^sound_.*$")
    rows = timeline.select("received_at", *_IDENTITY, sound)
    return rows.filter(pl.any_horizontal(sound.is_not_null()))


def summarise(samples: pl.DataFrame) -> pl.DataFrame:
    """Aggregates the samples to one row for each instance and time slot."""
    sound = {measure: pl.col(f"sound_{measure.name}") for measure in MEASURES}
    return samples.group_by(*_IDENTITY, of_slot=pl.col("received_at") // SLOT_S).agg(
        *(m.of(values).alias(m.name) for m, values in sound.items()),
        *(values.count().alias(f"count_{m.name}") for m, values in sound.items()),
    )
