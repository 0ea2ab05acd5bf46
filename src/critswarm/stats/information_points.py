"""The mean Î at each graph distance, with a bootstrap over the groups of episodes that gave its pairs.

Pairs of one group share a task, ancestors and negatives, so only whole groups are independent.
"""

from dataclasses import dataclass
from typing import NotRequired

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from critswarm.errors import UserError
from critswarm.stats.arrays import Floats, Table
from critswarm.stats.results import Estimate, InformationPoint

MIN_GROUPS = 3
"""A distance whose pairs come from fewer groups gets no interval."""
_RESAMPLES = 500


class PointWithInterval(InformationPoint):
    """A point with the 95% interval of its mean, if enough groups of episodes had pairs there."""

    low: NotRequired[float]
    high: NotRequired[float]


@dataclass(frozen=True, eq=False)
class Points(Table):
    """A table with one row for each distance, nearest first."""

    distance: Floats
    information: Floats
    group_pairs: Floats
    """[distance, group]"""
    resamples: Floats
    """[distance, resample] The mean Î under each resample of the groups."""

    @property
    def pairs(self) -> Floats:
        pairs: Floats = self.group_pairs.sum(axis=1)
        return pairs

    def estimates(self) -> list[Estimate | None]:
        rows = zip(self.information, self.resamples, self.group_pairs, strict=True)
        return [
            interval(value, resamples, pairs) if np.count_nonzero(pairs) >= MIN_GROUPS else None
            for value, resamples, pairs in rows
        ]

    def overall(self) -> Estimate:
        """The mean Î of the pairs at all these distances."""
        weights = self.pairs / self.pairs.sum()
        mean = float(weights @ self.information)
        return interval(mean, weights @ self.resamples, self.group_pairs.sum(axis=0))

    def as_list(self) -> list[InformationPoint]:
        points: list[InformationPoint] = []
        for row, estimate in enumerate(self.estimates()):
            point = PointWithInterval(
                distance=float(self.distance[row]),
                information=float(self.information[row]),
                pairs=int(self.pairs[row]),
            )
            if estimate:
                point["low"] = estimate["low"]
                point["high"] = estimate["high"]
            points.append(point)
        return points


def pool_by_distance(
    distance: ArrayLike, information: ArrayLike, pairs: ArrayLike, group: ArrayLike | None, seed: int
) -> Points:
    """Check the entries, and average those at each distance by their pair counts.

    Without `group`, all come from one group.
    """
    distance = np.asarray(distance, dtype=np.float64)
    information = np.asarray(information, dtype=np.float64)
    pairs = np.asarray(pairs, dtype=np.float64)
    group = np.zeros_like(distance) if group is None else np.asarray(group)
    if distance.ndim != 1 or not distance.shape == information.shape == pairs.shape == group.shape:
        raise UserError("distances, estimates, pair counts and groups must be lists of one length")
    kept = pairs != 0
    finite = np.isfinite([distance[kept], information[kept], pairs[kept]]).all()
    if not finite or (distance[kept] < 0).any() or (pairs < 0).any():
        raise UserError("distances and pair counts must be finite and not negative, and estimates finite")

    distances, rows = np.unique(distance[kept], return_inverse=True)
    groups, columns = np.unique(group[kept], return_inverse=True)
    counts = np.zeros((len(distances), len(groups)))
    sums = np.zeros_like(counts)
    np.add.at(counts, (rows, columns), pairs[kept])
    np.add.at(sums, (rows, columns), pairs[kept] * information[kept])

    # Groups get exponential weights (the Bayesian bootstrap), so that no resample lacks a distance.
    weights = np.random.default_rng(seed).standard_exponential((len(groups), _RESAMPLES))
    return Points(
        distances, sums.sum(axis=1) / counts.sum(axis=1), counts, sums @ weights / (counts @ weights)
    )


def interval(value: float, resamples: Floats, influence: Floats) -> Estimate:
    """A statistic's 95% interval. `influence` says how much each group weighs in it.

    Percentiles are far too narrow with the handful of groups that a diagnosis has. So the resamples give a
    standard error, which is widened for Kish's effective number of groups. For the mean of equal groups,
    that is Student's interval.
    """
    groups = max(2.0, influence.sum() ** 2 / (influence**2).sum())
    error = resamples.std() * np.sqrt((groups + 1) / (groups - 1))
    half_width = float(stdtrit(groups - 1, 0.975) * error)
    return Estimate(value=float(value), low=float(value - half_width), high=float(value + half_width))
