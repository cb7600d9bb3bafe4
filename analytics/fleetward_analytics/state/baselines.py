"""An agent's baselines, such as its usual wait for the model, from its own past.

A baseline is None until there are enough samples. Samples from a loop are excluded, and so are
those so far above earlier ones that they were a hang or a slow-down. This keeps a baseline from
drifting towards the fault that it should reveal.
"""

import math
from array import array
from bisect import bisect_left, insort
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
WORK_GAP, TOKEN = map([measure.name for measure in MEASURES].index, ("work_gap_s", "token_s"))

Sample = tuple[float | None, ...]  # what one event measured: a value or None for each measure


class _Baseline:
    """One measure's latest samples. Arrays, as a fleet's floats would not fit in the cache."""

    __slots__ = ("_every", "_least", "_quantile", "_sound", "_sound_by_size", "_trouble", "usual")

    def __init__(self, measure: Measure) -> None:
        self.usual: float | None = None
        self._quantile, self._trouble = measure.quantile, measure.never_trouble_below
        self._every, self._sound, self._sound_by_size = array("d"), array("d"), array("d")
        self._least = math.inf  # of `_every`

    def add(self, sample: float) -> bool:
        """Returns whether it is sound. The lower quartile holds until three in four are bad."""
        every, is_sound = self._every, True
        is_high = sample > self._trouble and sample > _TIMES_USUAL * self._least
        if is_high and len(every) >= _MIN_SAMPLES:
            is_sound = sample <= _TIMES_USUAL * sorted(every)[int((len(every) - 1) / 4 + 0.5)]
        every.append(sample)
        if sample < self._least:
            self._least = sample
        if len(every) > _SAMPLES and every.pop(0) == self._least < sample:
            self._least = min(every)
        if not is_sound:
            return False

        sound, by_size, quantile = self._sound, self._sound_by_size, self._quantile
        sound.append(sample)
        if (count := len(sound)) > _SAMPLES:
            count, oldest = _SAMPLES, sound.pop(0)
            if oldest == sample:
                return True
            if quantile:
                del by_size[bisect_left(by_size, oldest)]
        if quantile:
            insort(by_size, sample)
        if count >= _MIN_SAMPLES:
            self.usual = (
                by_size[int((count - 1) * quantile + 0.5)] if quantile else sum(sound) / count
            )
        return True


class Baselines:
    __slots__ = ("_baselines", "usual")

    def __init__(self) -> None:
        self.usual: list[float | None] = [None] * len(MEASURES)
        self._baselines = [_Baseline(measure) for measure in MEASURES]

    def add(self, samples: Sample) -> Sample:
        """Returns the samples with None for the unsound."""
        sound = samples
        for position, sample in enumerate(samples):
            if sample is not None:
                if (baseline := self._baselines[position]).add(sample):
                    self.usual[position] = baseline.usual
                else:
                    sound = (*sound[:position], None, *sound[position + 1 :])
        return sound
