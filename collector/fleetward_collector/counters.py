"""Thread-safe counters of accepted and refused telemetry, for `/metrics`."""

import threading
from collections import Counter

from fleetward_core.records import Batch

SIGNALS = ("spans", "logs", "metrics")


def sizes(batch: Batch) -> dict[str, int]:
    return {signal: len(getattr(batch, signal)) for signal in SIGNALS}


class Counters:
    """One count for each label, safe to share between threads."""

    def __init__(self, *labels: str) -> None:
        self._counts = Counter(dict.fromkeys(labels, 0))
        self._lock = threading.Lock()

    def add(self, **amounts: int) -> None:
        with self._lock:
            self._counts.update(amounts)

    def read(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)
