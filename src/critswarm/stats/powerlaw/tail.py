"""Choose x_min: the tail whose fitted law is nearest to it by Kolmogorov-Smirnov distance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from critswarm.stats.powerlaw.law import Floats, log_ratio, log_sum
from critswarm.stats.powerlaw.likelihood import Likelihood
from critswarm.stats.powerlaw.result import TooLittleData
from critswarm.stats.powerlaw.sample import Sample, suffix_sums

FEWEST = 5
"""Complete values needed for any fit."""
RELIABLE = 50
"""Complete values needed in a tail whose x_min is estimated."""
# One parameter fits a handful of neighbouring integers almost exactly, so such tails would win unfairly.
_FEWEST_DISTINCT = 4
_NARROWEST = 4
_MOST_CANDIDATES = 400


@dataclass(frozen=True)
class Tail:
    xmin: float
    exponent: float
    distance: float


def fit_tail(sample: Sample, xmin: int | None) -> Tail:
    _require_enough(sample, xmin)
    xmins = _candidates(sample) if xmin is None else np.array([float(xmin)])
    likelihood = Likelihood(sample, xmins)
    exponents = likelihood.exponent(likelihood.maximise())
    starts = np.searchsorted(sample.values, xmins)
    lengths = sample.stop - starts

    def distance(i: int) -> float:
        points = np.arange(starts[i], sample.stop)[:, None]
        return _largest_gap(sample, xmins[i : i + 1], exponents[i : i + 1], points).item()

    if xmins.size == 1:
        return Tail(float(xmins[0]), float(exponents[0]), distance(0))
    # The gap at a few points is a lower bound on the distance, which rules out most candidates cheaply.
    points = starts + (np.linspace(0, 0.8, 8)[:, None] ** 3 * lengths).astype(int)
    bounds = _largest_gap(sample, xmins, exponents, points)
    best = (np.inf, 0)
    for i in np.argsort(bounds).tolist():
        if bounds[i] > best[0]:
            break
        best = min(best, (distance(i), i))
    return Tail(float(xmins[best[1]]), float(exponents[best[1]]), best[0])


def _largest_gap(sample: Sample, xmins: Floats, exponents: Floats, points: NDArray[np.intp]) -> Floats:
    """The largest gap between the law's and the sample's survival, on either side of the given values."""
    x = sample.values[points]
    mass = -exponents * log_ratio(x, xmins) - log_sum(exponents, xmins, sample.xmax)
    at = np.exp(mass + log_sum(exponents, x, sample.xmax))
    after = at - np.exp(mass)
    total = sample.survival[np.searchsorted(sample.values, xmins)] - sample.beyond
    gap_at = np.abs((sample.survival[points] - sample.beyond) / total - at)
    gap_after = np.abs((sample.survival[points + 1] - sample.beyond) / total - after)
    # Past a value that was only ever censored, the sample need not say anything.
    return np.asarray(np.maximum(gap_at, gap_after * (sample.complete[points] > 0)).max(axis=0))


def _candidates(sample: Sample) -> Floats:
    values, complete = sample.values[: sample.stop], sample.complete[: sample.stop]
    usable = (
        (suffix_sums(complete) >= RELIABLE)
        & (suffix_sums(np.sign(complete)) >= _FEWEST_DISTINCT)
        & (values * _NARROWEST <= sample.xmax)
    )
    usable[0] = True
    xmins = values[usable]
    if xmins.size <= _MOST_CANDIDATES:
        return xmins
    half = _MOST_CANDIDATES // 2
    return np.append(xmins[:half], xmins[np.linspace(half, xmins.size - 1, half).astype(int)])


def _require_enough(sample: Sample, xmin: int | None) -> None:
    inside = slice(sample.index(xmin or 1), sample.stop)
    complete = sample.complete[inside]
    count, distinct = int(complete.sum()), sample.values[inside][complete > 0]
    kind = "uncensored values" if sample.censored.any() else "values"
    span = f"of {xmin or 1} or more" if np.isinf(sample.xmax) else f"from {xmin or 1} to {sample.xmax:.0f}"
    if count > 1 and distinct.size == 1:
        raise TooLittleData(
            f"all {kind} {span} are equal ({count} times {distinct[0]:.0f}): "
            "a fit needs at least 2 different values"
        )
    if xmin is None and count < RELIABLE:
        raise TooLittleData(
            f"estimating xmin needs at least {RELIABLE} {kind} {span}, and the sample has {count}; "
            f"with xmin given, a fit needs {FEWEST}"
        )
    if count < FEWEST:
        raise TooLittleData(f"a fit needs at least {FEWEST} {kind} {span}, and the sample has {count}")
    if sample.xmax - (xmin or sample.values[0]) < 2:
        raise TooLittleData("a fit needs at least 3 integers from xmin to xmax: any 2 lie on a power law")
