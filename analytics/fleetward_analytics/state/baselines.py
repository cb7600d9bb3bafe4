"""An agent's baselines, such as its usual wait for the model, from its own past.

A baseline is None until there are enough samples. Samples from a loop are excluded, and so are
those so far above earlier ones that they were a hang or a slow-down. This keeps a baseline from
drifting towards the fault that it should reveal.
"""

import math
from bisect import bisect_left, insort
from collections import deque
from dataclasses import dataclass

_SAMPLES = 40  # few enough to follow the slowing that comes with a growing context
_MIN_SAMPLES = 8
_TIMES_USUAL = 3


@dataclass(frozen=True)
class Measure:
    """A quantity that has a baseline, and how that baseline is computed."""

    name: str  # the baseline's column is `usual_<name>`
    quantile: float | None  # None takes the mean
    never_trouble_below: float
    default: float | None  # None if only peers with the same model are comparable


MEASURES = (
    Measure("wait_s", 0.9, 300, 30),  # wait for the model's answer
    Measure("tool_s", 0.9, 300, 30),
    Measure("work_gap_s", None, 300, 60),  # wait for the model, per piece of new work
    Measure("token_s", 0.5, 0, None),  # wait for the model, per token
    Measure("read_token_s", 0.5, 0, None),  # the same, also counting the tokens that it read
    Measure("calls_per_answer", None, math.inf, 0),
)


class _Samples:
    """The latest samples, kept both in the order of their arrival and by size."""

    __slots__ = ("_arrived", "_sorted")

    def __init__(self) -> None:
        self._arrived: deque[float] = deque()
        self._sorted: list[float] = []

    def add(self, sample: float) -> None:
        if len(self._arrived) == _SAMPLES:
            del self._sorted[bisect_left(self._sorted, self._arrived.popleft())]
        self._arrived.append(sample)
        insort(self._sorted, sample)

    def summary(self, quantile: float | None) -> float | None:
        count = len(self._sorted)
        if count < _MIN_SAMPLES:
            return None
        if quantile is None:
            return sum(self._sorted) / count
        return self._sorted[int((count - 1) * quantile + 0.5)]


class Baselines:
    __slots__ = ("_samples", "usual")

    def __init__(self) -> None:
        self.usual: dict[str, float | None] = {measure.name: None for measure in MEASURES}
        self._samples: dict[str, tuple[_Samples, _Samples]] = {}  # all, and the sound ones

    def add(self, measure: Measure, sample: float) -> bool:
        """Returns whether the sample was sound, and so is now part of the baseline."""
        if measure.name not in self._samples:
            self._samples[measure.name] = _Samples(), _Samples()
        every, sound = self._samples[measure.name]
        # The lower quartile holds until three samples in four are bad.
        low = every.summary(0.25) if sample > measure.never_trouble_below else None
        every.add(sample)
        if low is not None and sample > _TIMES_USUAL * low:
            return False
        sound.add(sample)
        self.usual[measure.name] = sound.summary(measure.quantile)
        return True
