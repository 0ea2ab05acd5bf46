"""The episode bootstrap: percentile intervals from resampling whole episodes.

The episode is the unit because the cascades within one need not be independent.
"""

from dataclasses import dataclass

import numpy as np

from critswarm.stats.arrays import Floats
from critswarm.stats.results import Estimate

_RESAMPLES = 1000
# The draws are a matrix of resamples by kinds of episode. Batches keep it to some 30 MB.
_KINDS_PER_BATCH = 4000
# How many more children than the mean an unseen parent may have. At m = 1 and degree 4, that is all it can.
_UNSEEN_EXCESS = 2


@dataclass(frozen=True, eq=False)
class Bootstrapped:
    """A statistic's value on the data, and its value on each resample."""

    value: float
    resamples: Floats

    def estimate(self) -> Estimate:
        """The value with its 95% percentile interval, widened if need be to hold the value."""
        low, high = np.quantile(self.resamples, [0.025, 0.975], method="nearest")
        return Estimate(
            value=float(self.value),
            low=float(min(low, self.value)),
            high=float(max(high, self.value)),
        )


def bootstrap_ratio(numerator: Floats, denominator: Floats, rng: np.random.Generator) -> Bootstrapped:
    """Σ numerator / Σ denominator, where both have one entry for each episode.

    Resamples whose denominator is 0 are left out.
    """
    # Equal episodes are interchangeable, so draw how often each kind occurs. That is much less work than
    # drawing episodes, and the result doesn't depend on the order of the trace's lines. A complex number
    # holds the pair, which `np.unique` sorts faster than rows. Rounding keeps sums taken in different
    # orders equal.
    kinds, counts = np.unique(numerator + 1j * denominator.round(9), return_counts=True)
    value = float(counts @ kinds.real / (counts @ kinds.imag))

    episodes = len(numerator)
    pairs = np.stack([kinds.real, kinds.imag], axis=1)  # [kind, 2]
    sums = []
    for batch in np.array_split(np.arange(_RESAMPLES), 1 + len(kinds) // _KINDS_PER_BATCH):
        drawn = rng.multinomial(episodes, counts / episodes, size=len(batch))  # [resample, kind]
        sums.append(drawn @ pairs)
    numerators, denominators = np.concatenate(sums).T
    defined = denominators > 0
    return Bootstrapped(value, numerators[defined] / denominators[defined])


def expected_offspring_ratio(children: Floats, parents: Floats, rng: np.random.Generator) -> Estimate:
    """Σ children / Σ parents with its 95% interval, where each episode's children are an expected number.

    Expectations can be all but equal, with a rare episode far from the rest. Plain resamples of a sample that
    lacks one would give an interval of no width. So the episodes get exponential weights (the Bayesian
    bootstrap), and each end of the interval allows for one more parent, of an extreme kind. For 0s and 1s
    with those as the extremes, this construction is Clopper and Pearson's interval.
    """
    # The weights of equal episodes add up to a gamma variate. See `bootstrap_ratio` for the rest.
    kinds, counts = np.unique(children.round(9) + 1j * parents.round(9), return_counts=True)
    pairs = np.stack([kinds.real, kinds.imag], axis=1)  # [kind, 2]
    value = float(counts @ kinds.real / (counts @ kinds.imag))

    batches = np.array_split(np.arange(_RESAMPLES), 1 + len(kinds) // _KINDS_PER_BATCH)
    sums = [rng.standard_gamma(counts, size=(len(batch), len(kinds))) @ pairs for batch in batches]
    numerators, denominators = np.concatenate(sums).T
    unseen = rng.standard_exponential(_RESAMPLES)
    with_barren = numerators / (denominators + unseen)
    with_fertile = (numerators + unseen * (value + _UNSEEN_EXCESS)) / (denominators + unseen)
    return Estimate(
        value=value,
        low=Bootstrapped(value, with_barren).estimate()["low"],
        high=Bootstrapped(value, with_fertile).estimate()["high"],
    )
