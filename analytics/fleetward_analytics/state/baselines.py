"""An agent's baselines, such as its usual wait for the model, from its own past.

A baseline is None until there are enough samples. Samples from a loop are excluded, and so are
those so far above earlier ones that they were a hang or a slow-down. This keeps a baseline from
drifting towards the fault that it should reveal.
"""

import math
from array import array
from bisect import bisect_left, insort
from collections.abc import Sequence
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


class _Baseline:
    """One measure's latest samples. Arrays, as a fleet's floats would not fit in the cache."""

    __slots__ = ("_every", "_least", "_measure", "_sound", "_sound_by_size", "usual")

    def __init__(self, measure: Measure) -> None:
        self.usual: float | None = None
        self._measure = measure
        self._every, self._sound, self._sound_by_size = array("d"), array("d"), array("d")
        self._least = math.inf  # of `_every`

    def add(self, sample: float) -> bool:
        """Returns whether it is sound. The lower quartile holds until three in four are bad."""
        every, measure, is_sound = self._every, self._measure, True
        is_high = sample > measure.never_trouble_below and sample > _TIMES_USUAL * self._least
        if is_high and len(every) >= _MIN_SAMPLES:
            is_sound = sample <= _TIMES_USUAL * _quantile(sorted(every), 0.25)
        every.append(sample)
        if sample < self._least:
            self._least = sample
        if len(every) > _SAMPLES and every.pop(0) == self._least < sample:
            self._least = min(every)
        if is_sound:
            self._add_sound(sample, measure.quantile)
        return is_sound

    def _add_sound(self, sample: float, quantile: float | None) -> None:
        sound, by_size = self._sound, self._sound_by_size
        sound.append(sample)
        oldest = sound.pop(0) if len(sound) > _SAMPLES else None
        if quantile is not None:
            if oldest is not None:
                del by_size[bisect_left(by_size, oldest)]
            insort(by_size, sample)
        if len(sound) >= _MIN_SAMPLES:
            self.usual = _quantile(by_size, quantile) if quantile else sum(sound) / len(sound)


def _quantile(by_size: Sequence[float], quantile: float) -> float:
    return by_size[int((len(by_size) - 1) * quantile + 0.5)]


class Baselines:
    __slots__ = ("_baselines", "usual")

    def __init__(self) -> None:
        self.usual: dict[str, float | None] = {measure.name: None for measure in MEASURES}
        self._baselines = [(measure.name, _Baseline(measure)) for measure in MEASURES]

    def add(self, samples: Sequence[float | None]) -> list[float | None]:
        """Takes a sample or None for each measure. Returns them with None for the unsound."""
        sound = list(samples)
        for position, sample in enumerate(samples):
            if sample is not None:
                name, baseline = self._baselines[position]
                if baseline.add(sample):
                    self.usual[name] = baseline.usual
                else:
                    sound[position] = None
        return sound
