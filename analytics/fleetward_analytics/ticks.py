"""Lists the ticks at which the daemon would have assessed each instance, for replay."""

import polars as pl

from fleetward_analytics.frames import is_kind
from fleetward_core.events import EventKind, Phase
from fleetward_core.settings import Settings


def open_ticks(
    events: pl.DataFrame, horizons: dict[str, float], settings: Settings
) -> pl.DataFrame:
    """An instance is open from an event until it ends, is forgotten or its recording stops."""
    received, tick_s = pl.col("received_at"), settings.tick_s
    horizon = pl.col("instance").replace_strict(horizons, return_dtype=pl.Float64)
    following = received.shift(-1).over("instance").fill_null(horizon)
    # A conversation that was closed in mid-turn and resumed much later was not stalled meanwhile.
    is_resumed = is_kind(EventKind.PROMPT).shift(-1).over("instance") & (
        following - received > settings.detect.forget_s
    )
    until = (
        pl.when((pl.col("phase") == Phase.ENDED.value) | is_resumed)
        .then(received)
        .otherwise(pl.min_horizontal(following, received + settings.detect.forget_s - tick_s))
    )

    def tick_after(time: pl.Expr) -> pl.Expr:
        return (time / tick_s).ceil().cast(pl.Int64)

    return (
        events.sort("instance", "received_at", maintain_order=True)
        .select("instance", tick=pl.int_ranges(tick_after(received), tick_after(until) + 1))
        .explode("tick")
        .unique()
        .select("instance", now=pl.col("tick") * float(tick_s))
    )
