"""Rebuilds the tables that the shipped model is fitted and calibrated on.

usage: python -m benchmarks.first_day RUNS, where RUNS holds labels.csv and otlp/.
"""

import sys
from pathlib import Path

import polars as pl

from fleetward_core.events import digest
from fleetward_core.settings import Settings
from fleetward_models.evaluation.examples import examples
from fleetward_models.evaluation.labels import HEALTHY, read_labels
from fleetward_models.forests import shipped
from fleetward_models.forests.fitting import held_out_peaks, windows_of
from fleetward_models.replay.history import load_history


def main(runs: Path) -> None:
    labels, settings = read_labels(runs / "labels.csv"), Settings()
    vouched = [label.instance for label in labels if label.label == HEALTHY]
    ticks = examples(load_history([runs / "otlp"]), labels, settings)
    healthy = ticks.filter("healthy", pl.col("instance").is_in(vouched))
    tables = {
        "windows": windows_of(healthy),
        "peaks": held_out_peaks(healthy, None, settings, shipped.SEED).drop("example"),
        "seen": pl.DataFrame({"digest": map(digest, {*healthy["instance"], *healthy["group"]})}),
    }
    for name, table in tables.items():
        file = Path(shipped.__file__).with_name("first_day") / f"{name}.csv"
        table.sort(pl.all()).write_csv(file, float_precision=4 if name == "peaks" else 2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
