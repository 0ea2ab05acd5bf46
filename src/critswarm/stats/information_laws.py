"""Curves through Î against distance: a power law, an exponential and a straight line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from critswarm.stats.arrays import Floats
from critswarm.stats.information_points import Points, interval
from critswarm.stats.results import Estimate

# The exponents and rates that are tried, in steps of 0.001.
_DECAYS = np.linspace(-8, 8, 16_001)


@dataclass(frozen=True)
class Fit:
    """A law's best curve, and its mean squared distance from the points."""

    amplitude: float
    decay: float
    residual: float


class Law:
    """The curves Î = amplitude · exp(−decay · x) over some points. For a power law, x is log(distance).

    Î is fitted as it stands: noise makes it negative, and a fit of logarithms would drop those points.
    """

    def __init__(self, points: Points, x: Floats) -> None:
        self._points = points
        self._weights = points.pairs / points.pairs.sum()
        log_curves = -_DECAYS[:, None] * x  # [decay, point]
        # Each curve is divided by its peak, so that none overflows.
        self._log_peaks = log_curves.max(axis=1)
        self._curves = np.exp(log_curves - self._log_peaks[:, None])
        self._norms = self._curves**2 @ self._weights

    @classmethod
    def power_law(cls, points: Points) -> Self:
        return cls(points, np.log(points.distance))

    @classmethod
    def exponential(cls, points: Points) -> Self:
        return cls(points, points.distance)

    def fit(self) -> Fit | None:
        """By least squares, weighted by the pair counts. None if no curve above 0 in the range is best."""
        information = self._points.information
        best = self._best(information)
        curve = self._curves[best]
        scale = curve @ (self._weights * information) / self._norms[best]
        if best in (0, len(_DECAYS) - 1) or scale <= 0:
            return None
        return Fit(
            amplitude=float(scale * np.exp(-self._log_peaks[best])),
            decay=round(float(_DECAYS[best]), 3),
            residual=float((information - scale * curve) ** 2 @ self._weights),
        )

    def decay_interval(self) -> Estimate:
        points = self._points
        value = round(float(_DECAYS[self._best(points.information)]), 3)
        resamples = _DECAYS[[self._best(resample) for resample in points.resamples.T]]
        return interval(value, resamples, _leverage(points))

    def can_pass_through(self, estimates: Sequence[Estimate]) -> bool:
        """Whether any of the curves, and not only the best, lies within every point's interval."""
        curves = np.maximum(self._curves, np.finfo(np.float64).eps)
        least_scales = np.array([estimate["low"] for estimate in estimates]) / curves
        most_scales = np.array([estimate["high"] for estimate in estimates]) / curves
        return bool((least_scales.max(axis=1) <= most_scales.min(axis=1)).any())

    def _best(self, information: Floats) -> int:
        """The index of the decay whose curve, at its best positive scale, comes closest to these values."""
        projections = self._curves @ (self._weights * information) / np.sqrt(self._norms)
        return int(projections.argmax())


def slope_of(points: Points) -> Estimate:
    """The slope of Î against distance, by least squares weighted by the pair counts."""
    offsets = _offsets(points)
    coefficients = points.pairs * offsets / (points.pairs @ offsets**2)
    return interval(
        float(coefficients @ points.information), coefficients @ points.resamples, _leverage(points)
    )


def _offsets(points: Points) -> Floats:
    return points.distance - float(np.average(points.distance, weights=points.pairs))


def _leverage(points: Points) -> Floats:
    """How much each group weighs in a trend, in which the nearest and the furthest pairs count most."""
    return _offsets(points) ** 2 @ points.group_pairs
