"""Computes what the whole fleet has spent in the last 24 hours.

A calendar day would let a night spend two days' limit.
"""

import polars as pl

DAY_S = 86_400
FLEET_COST = "fleet_cost_usd"


def costs_of(events: pl.DataFrame) -> pl.DataFrame:
    return events.select("received_at", "cost_usd").drop_nulls()


def daily_cost_at(costs: pl.DataFrame, times: pl.Series) -> pl.Series:
    ordered = costs.sort("received_at")
    totals = pl.concat([pl.Series("cost_usd", [0.0]), ordered["cost_usd"].cum_sum()])

    def total_by(until: pl.Series) -> pl.Series:
        return totals.gather(ordered["received_at"].search_sorted(until, side="right"))

    return (total_by(times) - total_by(times - DAY_S)).alias(FLEET_COST)
