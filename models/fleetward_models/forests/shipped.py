"""Builds the default model, which is in use until the user trains one.

It is fitted at start-up on the tables in `first_day/`, which come from healthy public runs.
"""

from functools import cache
from importlib.resources import files

import polars as pl

from fleetward_models.forests.fitting import calibrated, scorers_of
from fleetward_models.forests.model import Model

SHIPPED = "shipped"
SEED = 0


@cache
def shipped_model() -> Model:
    windows, peaks, seen = (
        pl.read_csv((files(__package__) / "first_day" / f"{name}.csv").read_bytes())
        for name in ("windows", "peaks", "seen")
    )
    scorers = calibrated(scorers_of(windows, None, SEED), peaks)
    return Model(SHIPPED, scorers, frozenset(seen["digest"]), {"runs": len(peaks)})
