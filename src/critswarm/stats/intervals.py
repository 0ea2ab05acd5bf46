"""95% intervals of means, of shares and of paired differences.

Importing `scipy.stats` is slow, so nothing that `critswarm fit` or `critswarm analyze` needs imports this.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats


def student_interval(
    mean: float, sd: float, count: int, *, least: float = -math.inf, most: float = math.inf
) -> tuple[float, float]:
    """The interval of the mean of `count` values whose sample standard deviation is `sd`.

    It is clipped to the range from `least` to `most` that the quantity can take.
    """
    half_width = float(stats.t.ppf(0.975, count - 1) * sd / count**0.5)
    return max(least, mean - half_width), min(most, mean + half_width)


def mean_interval(
    values: Sequence[float], *, least: float = -math.inf, most: float = math.inf
) -> list[float] | None:
    """Student's interval of the values' mean, as `[low, high]`. A single value gives None."""
    if len(values) < 2:
        return None
    mean = float(np.mean(values))
    sd = float(np.std(values, ddof=1))
    return list(student_interval(mean, sd, len(values), least=least, most=most))


def wilson_interval(share: float, trials: int) -> tuple[float, float]:
    """The interval of a share of successes, taken as the nearest whole number of the `trials`."""
    interval = stats.binomtest(round(share * trials), trials).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def paired_share_interval(differences: Sequence[float]) -> tuple[float, float]:
    """The interval of the mean difference between paired scores that lie between 0 and 1.

    It is Wald's, after adding one pair that each side wins outright, so it stays wide when few pairs differ.
    For scores of 0 or 1, that is the interval of Bonett and Price (2012).
    """
    padded = [*differences, 1.0, -1.0]
    centre = float(np.mean(padded))
    half_width = float(stats.norm.ppf(0.975) * stats.sem(padded, ddof=0))
    return max(-1.0, centre - half_width), min(1.0, centre + half_width)
