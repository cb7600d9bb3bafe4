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

    __slots__ = ("_every", "_measure", "_sound", "_sound_by_size")

    def __init__(self, measure: Measure) -> None:
        self._measure = measure
        self._every, self._sound, self._sound_by_size = array("d"), array("d"), array("d")

    def is_sound(self, sample: float) -> bool:
        """Notes a sample. The lower quartile holds until three samples in four are bad."""
        every, is_sound = self._every, True
        may_be_bad = sample > self._measure.never_trouble_below and len(every) >= _MIN_SAMPLES
        if may_be_bad and sample > _TIMES_USUAL * min(every):
            is_sound = sample <= _TIMES_USUAL * _quantile(sorted(every), 0.25)
        every.append(sample)
        del every[:-_SAMPLES]
        return is_sound

    def usual_with(self, sample: float) -> float | None:
        """Adds a sound sample, and returns the baseline."""
        sound, by_size, quantile = self._sound, self._sound_by_size, self._measure.quantile
        sound.append(sample)
        oldest = sound.pop(0) if len(sound) > _SAMPLES else None
        if quantile is None:
            return sum(sound) / len(sound) if len(sound) >= _MIN_SAMPLES else None
        if oldest is not None:
            del by_size[bisect_left(by_size, oldest)]
        insort(by_size, sample)
        return _quantile(by_size, quantile) if len(sound) >= _MIN_SAMPLES else None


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
                if baseline.is_sound(sample):
                    self.usual[name] = baseline.usual_with(sample)
                else:
                    sound[position] = None
        return sound
