"""Computes fallback baselines from peers' last hour, for an instance with few samples."""

import polars as pl

from fleetward_analytics.state.baselines import MEASURES, Measure

SLOT_S = 300

# The closest peers first. The last is the whole fleet.
_COHORTS = (("client", "model"), ("role",), ("task_type",), ())
_IDENTITY = ("instance", "client", "model", "role", "task_type")
_SLOTS = 12
_MIN_SAMPLES = 20

SAMPLE_COLUMNS: dict[str, type] = {
    "received_at": float,
    **dict.fromkeys(_IDENTITY, str),
    **{measure.name: float for measure in MEASURES},
}
# Each missing baseline is filled from the closest cohort that has one, or from its default.
FALLBACKS = {
    **{
        f"usual_{m.name}": pl.coalesce(f"usual_{m.name}", f"peer_{m.name}", pl.lit(m.default))
        for m in MEASURES
    },
    # These have no default, or a guess would override a short limit that a person has set.
    **{f"learnt_{n}": pl.coalesce(f"usual_{n}", f"peer_{n}") for n in ("wait_s", "tool_s")},
}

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


def cohort_keys(rows: pl.DataFrame) -> pl.DataFrame:
    return rows[_IDENTITY[1:]].hstack([(rows["now"] // SLOT_S).alias("slot")])


def cohort_baselines(keys: pl.DataFrame, peers: Peers) -> pl.DataFrame:
    """Returns, for each row of keys, the baselines of the closest cohort that has them."""
    for cohort, members in zip(_COHORTS, peers, strict=True):
        keys = keys.join(members, on=["slot", *cohort], how="left", maintain_order="left")
    return keys.select(
        *(
            pl.coalesce(_column(c, m.name) for c in _COHORTS if _is_comparable(c, m)).alias(
                f"peer_{m.name}"
            )
            for m in MEASURES
        ),
        task_work_per_hour=3600 / pl.col(_column(("task_type",), "work_gap_s")),
    )


def _is_comparable(cohort: tuple[str, ...], measure: Measure) -> bool:
    return measure.default is not None or "model" in cohort


def _column(cohort: tuple[str, ...], measure: str) -> str:
    return "_".join(("of", *cohort, measure))


def summarise(samples: pl.DataFrame) -> pl.DataFrame:
    """Aggregates the samples to one row for each instance and time slot."""
    return samples.group_by(*_IDENTITY, of_slot=pl.col("received_at") // SLOT_S).agg(
        *(
            pl.mean(m.name) if m.quantile is None else pl.col(m.name).quantile(m.quantile)
            for m in MEASURES
        ),
        *(pl.count(m.name).alias(f"count_{m.name}") for m in MEASURES),
    )
