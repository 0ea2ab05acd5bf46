"""A sample as a table of distinct values, with its Kaplan-Meier estimates.

A censored value c says only that X ≥ c. The model is that each value has a limit, independent of it,
and is seen whole if it stays below that limit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from critswarm.stats.powerlaw.law import Floats


def suffix_sums(terms: Floats) -> Floats:
    return np.cumsum(terms[::-1])[::-1]


@dataclass(frozen=True)
class Sample:
    values: Floats
    """Distinct and ascending."""
    complete: Floats
    censored: Floats
    xmax: float

    @classmethod
    def tally(cls, values: Floats, censored: NDArray[np.bool_], xmax: float) -> "Sample":
        distinct, counts = np.unique(values, return_counts=True)
        bounds = np.bincount(np.searchsorted(distinct, values[censored]), minlength=distinct.size)
        return cls(distinct, (counts - bounds).astype(float), bounds.astype(float), xmax)

    def resample(self, rng: np.random.Generator) -> "Sample":
        cells = np.stack([self.complete, self.censored])
        drawn = rng.multinomial(self.size, cells.ravel() / self.size).reshape(cells.shape).astype(float)
        seen = drawn.any(axis=0)
        return Sample(self.values[seen], drawn[0, seen], drawn[1, seen], self.xmax)

    @cached_property
    def at_least(self) -> Floats:
        """How many observations are at or above each value."""
        return suffix_sums(self.complete + self.censored)

    @property
    def size(self) -> int:
        return int(self.at_least[0])

    def index(self, x: float) -> int:
        """Where the values at or above x begin."""
        return int(np.searchsorted(self.values, x))

    @cached_property
    def stop(self) -> int:
        """Where the values above `xmax` begin."""
        return int(np.searchsorted(self.values, self.xmax, side="right"))

    @cached_property
    def survival(self) -> Floats:
        """P(X ≥ each value), and last P(X > the largest)."""
        hazard = self.complete / np.maximum(self.at_least - self.censored, 1)
        return np.concatenate([[1.0], np.cumprod(1 - hazard)])

    @cached_property
    def beyond(self) -> float:
        """P(X > xmax). If no value exceeds `xmax`, it is taken for a limit that none can."""
        return float(self.survival[self.stop]) if self.stop < self.values.size else 0.0

    @cached_property
    def censored_within(self) -> Floats:
        """The censored counts up to `xmax`, each weighted by the chance that its true value is too."""
        return self.censored[: self.stop] * (1 - self.beyond / self.survival[: self.stop])

    def limits(self) -> tuple[Floats, Floats]:
        """The censoring limits and their cumulative probabilities: Kaplan-Meier with the roles swapped."""
        seen = self.censored > 0
        cumulative = 1 - np.cumprod(1 - self.censored[seen] / self.at_least[seen])
        return np.append(self.values[seen], np.inf), cumulative
