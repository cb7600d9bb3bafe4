"""Computes 95% confidence intervals for shares, rates and means.

They treat runs as independent, although runs of one task are somewhat correlated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def share(count: int, out_of: int) -> Estimate | None:
    if out_of == 0:
        return None
    interval = stats.binomtest(count, out_of).proportion_ci(method="wilson")
    return Estimate(count / out_of, float(interval.low), float(interval.high))


def rate(count: int, exposure: float) -> Estimate | None:
    """The exact interval of a Poisson rate."""
    if exposure <= 0:
        return None
    low = stats.gamma.ppf(0.025, count) if count else 0
    return Estimate(*(float(n / exposure) for n in (count, low, stats.gamma.ppf(0.975, count + 1))))


def mean(values: Sequence[float]) -> Estimate | None:
    """Returns the mean with a seeded bootstrap interval."""
    if not values:
        return None
    means = np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1)
    return Estimate(float(np.mean(values)), *np.quantile(means, [0.025, 0.975]).tolist())
