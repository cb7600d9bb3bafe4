"""Fits the shipped model anew.

usage: python -m benchmarks.first_day RUNS LABELS [RUNS LABELS ...]

Only the runs that are labelled healthy are used. Give it no run whose licence does not allow
that, and credit each source in NOTICE.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fleetward_core.settings import Settings
from fleetward_models.evaluation.examples import examples
from fleetward_models.evaluation.labels import HEALTHY, read_labels
from fleetward_models.forests.fitting import fit
from fleetward_models.forests.shipped import replace_shipped_model
from fleetward_models.replay.history import load_history


def healthy_ticks(runs: Path, labels_file: Path) -> pl.DataFrame:
    labels = [label for label in read_labels(labels_file) if label.label == HEALTHY]
    history = load_history([runs]).only({label.instance for label in labels})
    return examples(history, labels, Settings()).filter("healthy")


def main(paths: Sequence[Path]) -> None:
    healthy = pl.concat(map(healthy_ticks, paths[::2], paths[1::2]))
    replace_shipped_model(fit(healthy, Settings(), seed=0))


if __name__ == "__main__":
    if len(sys.argv) < 3 or len(sys.argv) % 2 == 0:
        sys.exit(__doc__)
    main([Path(argument) for argument in sys.argv[1:]])
