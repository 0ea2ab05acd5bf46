"""Likelihood-ratio tests against the lognormal and the exponential, on the same range and censoring."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import exprel, log_ndtr

from critswarm.stats.powerlaw.law import Floats, log_ratio, log_sum
from critswarm.stats.powerlaw.result import LikelihoodRatio
from critswarm.stats.powerlaw.sample import Sample
from critswarm.stats.powerlaw.tail import Tail

# The log of a law's weight on the integers from the first argument to the second, up to a constant.
_LogWeight = Callable[[Floats, Floats], Floats]


class Contest:
    """The tail's observations, each a range of integers: one value, or a lower bound and all above it."""

    def __init__(self, sample: Sample, tail: Tail) -> None:
        inside = slice(sample.index(tail.xmin), sample.stop)
        values = sample.values[inside]
        counts = np.append(sample.complete[inside], sample.censored_within[inside])
        seen = counts > 0
        self._xmin, self._counts = tail.xmin, counts[seen]
        # The last range is the whole support, which normalises the others.
        self._first = np.append(np.tile(values, 2)[seen], tail.xmin)
        self._last = np.append(np.append(values, np.full(values.size, sample.xmax))[seen], sample.xmax)
        self._power_law = self._log_likelihoods(
            lambda first, last: (
                np.where(last > first, log_sum(tail.exponent, first, sample.xmax), 0)
                - tail.exponent * log_ratio(first, tail.xmin)
            )
        )

    def exponential(self) -> LikelihoodRatio:
        scale = float(np.average(self._first[:-1] - self._xmin, weights=self._counts))
        bounded = math.isfinite(self._last[-1])

        def law(t: float) -> _LogWeight:
            # Under a cut-off the rate may be negative, as the power law's exponent may.
            rate = (math.sinh(t) if bounded else math.exp(t)) / scale
            if not bounded:
                return lambda first, last: (
                    np.log(-np.expm1(-rate * (last - first + 1))) - rate * (first - self._xmin)
                )
            return lambda first, last: (
                np.log((last - first + 1) * exprel(-abs(rate) * (last - first + 1)))
                - rate * ((first if rate > 0 else last) - self._xmin)
            )

        best = minimize_scalar(
            lambda t: self._loss(law(t)), bounds=(-30, 30), method="bounded", options={"xatol": 1e-9}
        )
        return self._vuong(law(best.x), "exponential")

    def lognormal(self) -> LikelihoodRatio:
        """A continuous lognormal, rounded to the nearest integer."""
        logs = log_ratio(self._first[:-1], self._xmin)
        mean = float(np.average(logs, weights=self._counts))
        spread = math.sqrt(np.average((logs - mean) ** 2, weights=self._counts))

        def law(point: Floats) -> _LogWeight:
            # On power-law data μ and σ run off to infinity together. The log-density's slope and
            # curvature at the data's centre stay finite, so the search uses those.
            slope, sigma = point[0] / spread, spread / math.hypot(point[1], 0.003)
            return lambda first, last: _log_normal_mass(
                (log_ratio(first - 0.5, self._xmin) - mean) / sigma + slope * sigma,
                np.log1p((last - first + 1) / (first - 0.5)) / sigma,
            )

        best = minimize(
            lambda point: self._loss(law(point)),
            [0.0, 1.0],
            method="Nelder-Mead",
            options={"initial_simplex": [[0, 1], [1, 0.2], [0.5, 1]], "xatol": 1e-4, "fatol": 1e-9},
        )
        return self._vuong(law(best.x), "lognormal")

    def _log_likelihoods(self, law: _LogWeight) -> Floats:
        weights = law(self._first, self._last)
        return np.asarray(weights[:-1] - weights[-1])

    def _loss(self, law: _LogWeight) -> float:
        return -float(self._counts @ self._log_likelihoods(law) / self._counts.sum())

    def _vuong(self, rival: _LogWeight, name: str) -> LikelihoodRatio:
        differences = self._power_law - self._log_likelihoods(rival)
        ratio = float(self._counts @ differences)
        variance = float(self._counts @ (differences - ratio / self._counts.sum()) ** 2)
        # Where both laws fit exactly, ratio and variance are both rounding error.
        p_value = math.erfc(abs(ratio) / math.sqrt(2 * max(variance, 1e-8)))
        return LikelihoodRatio(
            ratio, p_value, "neither" if p_value >= 0.1 else "power law" if ratio > 0 else name
        )


def _log_normal_mass(start: Floats, width: Floats) -> Floats:
    """log(Φ(start + width) - Φ(start)), far into either tail and for very narrow ranges."""
    near = np.where(start > 0, -start, start + width)
    far = np.where(start > 0, -start - width, start)
    narrow = width * (1 + np.abs(start)) < 1e-3
    upper = log_ndtr(near)
    wide = upper + np.log(-np.expm1(np.where(narrow, -1, log_ndtr(far) - upper)))
    step = np.where(narrow, width, 1)
    return np.where(narrow, np.log(step / math.sqrt(2 * math.pi)) - (start + step / 2) ** 2 / 2, wide)
