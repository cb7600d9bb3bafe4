"""Rebuilds the table that the first-day forest is fitted on.

usage: python -m benchmarks.healthy_windows RUNS > models/fleetward_models/healthy_windows.csv
RUNS holds labels.csv and otlp/.
"""

import sys
from pathlib import Path

import polars as pl

from fleetward.replay import History, batches, load_history
from fleetward_analytics.features import compute_features
from fleetward_core.settings import Settings
from fleetward_models.detectors import DETECTORS
from fleetward_models.detectors.anomaly import anomaly
from fleetward_models.forest import forest_inputs

_WINDOWS_PER_RUN = 10  # the same for each, so that a few long runs do not define health


def healthy_windows(history: History, healthy: list[str]) -> pl.DataFrame:
    """Successful runs hold real loops and hangs too, so windows in which a rule holds are out."""
    settings = Settings()
    rules = [detector(settings.detect).holds for detector in DETECTORS if detector is not anomaly]
    features = pl.concat(
        compute_features(events, ticks, settings.detect)
        for events, ticks in batches(history, settings)
    ).filter(
        pl.col("instance").is_in(healthy), "mid_turn", ~pl.any_horizontal(rules).fill_null(False)
    )
    slot = (pl.int_range(pl.len()) * _WINDOWS_PER_RUN // pl.len()).over("instance")
    spread = features.with_columns(slot=slot).unique(
        ["instance", "slot"], keep="last", maintain_order=True
    )
    return forest_inputs(spread).select(pl.all().round(2)).sort(pl.all())


if __name__ == "__main__":
    runs = Path(sys.argv[1])
    labels = pl.read_csv(runs / "labels.csv").filter(label="healthy")
    table = healthy_windows(load_history([runs / "otlp"]), labels["instance"].to_list())
    print("# Made by benchmarks/healthy_windows.py from public runs; NOTICE has the credit.")
    print(table.write_csv(), end="")
