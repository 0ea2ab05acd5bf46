"""Repeat the whole fit, x_min included, on simulated samples: for the p-value and for the interval."""

from collections.abc import Callable

import numpy as np

from critswarm.stats.powerlaw.law import Sampler
from critswarm.stats.powerlaw.result import TooLittleData
from critswarm.stats.powerlaw.sample import Sample
from critswarm.stats.powerlaw.tail import Tail, fit_tail

# With 199 resamples the 5th from each end marks 2.5% exactly.
_RESAMPLES, _RANK = 199, 5


def goodness_of_fit(
    sample: Sample, tail: Tail, xmin: int | None, repeats: int, rng: np.random.Generator
) -> float:
    """The share of samples from the fitted law that lie at least as far from their own fit."""
    simulate = _simulator(sample, tail, rng)
    distances = np.array([fit.distance for fit in _refits(simulate, xmin, repeats)])
    # Small samples repeat the observed one exactly, and rounding must not break those ties.
    return float(np.mean(distances >= tail.distance - 1e-9))


def resampled_interval(sample: Sample, xmin: int | None, rng: np.random.Generator) -> tuple[float, float]:
    exponents = sorted(fit.exponent for fit in _refits(lambda: sample.resample(rng), xmin, _RESAMPLES))
    return exponents[_RANK - 1], exponents[-_RANK]


def _simulator(sample: Sample, tail: Tail, rng: np.random.Generator) -> Callable[[], Sample]:
    """Samples that follow the law inside the tail and the data outside it, censored as the data were."""
    law = Sampler(tail.exponent, tail.xmin, sample.xmax)
    start = sample.index(tail.xmin)
    # Every value above xmax is alike to the fit, so one stands for all.
    outside = np.append(sample.values[:start], sample.xmax + 1)
    shares = np.append(
        -np.diff(sample.survival[: start + 1]), [sample.beyond, sample.survival[start] - sample.beyond]
    )
    limits, cumulative = sample.limits()

    def simulate() -> Sample:
        counts = rng.multinomial(sample.size, shares)
        values = np.append(np.repeat(outside, counts[:-1]), law.draw(counts[-1], rng))
        if not cumulative.size:
            return Sample.tally(values, np.zeros(values.size, dtype=bool), sample.xmax)
        limit = limits[np.searchsorted(cumulative, rng.random(values.size), side="right")]
        return Sample.tally(np.minimum(values, limit), values >= limit, sample.xmax)

    return simulate


def _refits(simulate: Callable[[], Sample], xmin: int | None, repeats: int) -> list[Tail]:
    """The data could be fitted, so they are compared only with samples that can be."""
    fits = []
    for _ in range(100 + 20 * repeats):
        try:
            fits.append(fit_tail(simulate(), xmin))
        except TooLittleData:
            continue
        if len(fits) == repeats:
            return fits
    raise TooLittleData("too few samples like this one can be fitted: the bootstrap needs 1 in 20 to be")
