"""The default model, which is in use until the user trains one.

It was fitted on healthy public runs, and is kept as plain arrays so that it loads quickly.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fleetward_models.forests.model import Model, Scorer
from fleetward_models.forests.quick_forest import QuickForest

SHIPPED = "shipped"

_FILE = Path(__file__).with_name("shipped.npz")
_LISTS = ("inputs", "typical", "high", "peaks")


@cache
def shipped_model() -> Model:
    with np.load(_FILE) as arrays:
        scorers = tuple(_scorer(name, arrays) for name in arrays["scorers"].tolist())
        seen = frozenset(arrays["seen"].tolist())
    return Model(SHIPPED, scorers, seen, {"runs": len(scorers[0].peaks)})


def _scorer(name: str, arrays: Any) -> Scorer:
    forest = QuickForest._make(arrays[f"{name}.{field}"] for field in QuickForest._fields)
    inputs, *lists = (arrays[f"{name}.{field}"].tolist() for field in _LISTS)
    return Scorer(name, tuple(inputs), forest, *lists)


def replace_shipped_model(model: Model) -> None:
    arrays: dict[str, Any] = {
        "scorers": [scorer.name for scorer in model.scorers],
        "seen": sorted(model.seen),
    }
    for scorer in model.scorers:
        parts = scorer.forest._asdict() | {field: getattr(scorer, field) for field in _LISTS}
        arrays |= {f"{scorer.name}.{field}": values for field, values in parts.items()}
    np.savez_compressed(_FILE, **arrays)
