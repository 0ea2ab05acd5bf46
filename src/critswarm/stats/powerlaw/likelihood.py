"""The exponent's maximum-likelihood estimate, for many choices of x_min at once."""

import math

import numpy as np
from scipy.optimize import brentq

from critswarm.stats.powerlaw.law import Floats, log_ratio, log_sum
from critswarm.stats.powerlaw.result import TooLittleData
from critswarm.stats.powerlaw.sample import Sample, suffix_sums

_STEP = 1e-4
_STENCIL = np.array([[-_STEP], [0.0], [_STEP]])
_HALF_CHI2_95 = 1.920729410347062


class Likelihood:
    """The log-likelihood of the tail above each of `xmins`.

    It is a function of t, a coordinate for the exponent in which every real number is valid and
    a step of 1 is a moderate one, however steep or flat the law.
    """

    def __init__(self, sample: Sample, xmins: Floats) -> None:
        self._xmins, self._xmax = xmins, sample.xmax
        values, weights = sample.values[: sample.stop], sample.censored_within
        counts = sample.complete[: sample.stop] + weights
        starts = np.searchsorted(values, xmins)
        self.size = suffix_sums(counts)[starts]
        # Summing over the gaps between values keeps every term positive, so nothing cancels.
        gaps = np.append(log_ratio(values[1:], values[:-1]) * suffix_sums(counts)[1:], 0)
        self._mean_log = suffix_sums(gaps)[starts] / self.size + log_ratio(values[starts], xmins)
        # Here the exponent would be below about -10^5, where rounding drowns the likelihood's slope.
        if (self._mean_log > (1 - 1e-6) * log_ratio(sample.xmax, xmins)).any():
            raise TooLittleData(
                "the values crowd against xmax: a fit needs them to spread over "
                "at least a millionth of the range from xmin to xmax, in logarithms"
            )
        bounds = values[weights > 0]
        self._bounds = bounds[:, None, None]
        self._shares = (weights[weights > 0][:, None] * (bounds[:, None] >= xmins) / self.size)[:, None]

    def exponent(self, t: Floats) -> Floats:
        if math.isinf(self._xmax):
            return 1 + np.exp(t)
        return 1 + np.sinh(t) / log_ratio(self._xmax + 1, self._xmins)

    def mean(self, t: Floats) -> Floats:
        """Per observation. `t` has a column for each x_min."""
        a = self.exponent(t)
        result = -a * self._mean_log - log_sum(a, self._xmins, self._xmax)
        if self._bounds.size:
            result += (self._shares * log_sum(a, self._bounds, self._xmax)).sum(axis=0)
        return result

    def maximise(self) -> Floats:
        """Newton's method, bisecting whenever a step would leave the bracket found so far."""
        t = -np.log(self._mean_log - np.log1p(-0.5 / self._xmins))  # The continuous law's estimate.
        if math.isfinite(self._xmax):
            t = np.arcsinh(np.exp(t) * log_ratio(self._xmax + 1, self._xmins) - 2)
        low, high = t - 100, t + 100
        for _ in range(200):
            left, centre, right = self.mean(t + _STENCIL)
            slope, bend = (right - left) / (2 * _STEP), (2 * centre - left - right) / _STEP**2
            low, high = np.where(slope > 0, t, low), np.where(slope < 0, t, high)
            ahead = t + np.clip(slope / np.maximum(bend, 1e-12), -1, 1)
            ahead = np.where((low <= ahead) & (ahead <= high), ahead, (low + high) / 2)
            if np.abs(ahead - t).max() < 1e-5:
                return np.asarray(ahead)
            t = ahead
        raise ArithmeticError("the power-law likelihood's maximum was not found")


def likelihood_interval(sample: Sample, xmin: float) -> tuple[float, float]:
    """The exponents that a likelihood-ratio test at the 5% level accepts, given `xmin`."""
    likelihood = Likelihood(sample, np.array([xmin]))
    best = likelihood.maximise().item()
    floor = likelihood.mean(np.array([[best]])).item() - _HALF_CHI2_95 / likelihood.size.item()

    def excess(t: float) -> float:
        return likelihood.mean(np.array([[t]])).item() - floor

    def end(reach: float) -> float:
        while excess(best + reach) > 0:
            reach *= 2
        return likelihood.exponent(np.array(brentq(excess, best, best + reach))).item()

    return end(-0.25), end(0.25)
