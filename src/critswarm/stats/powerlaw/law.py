"""The discrete power law: its normalising sum, and draws from it."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import exprel

Floats = NDArray[np.float64]

_EDGE = 8
_OFFSETS = np.arange(float(_EDGE))
# B_2k / (2k)! for k = 1..6
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000)
_TABLE = 4096


def log_sum(exponent: ArrayLike, start: ArrayLike, xmax: float) -> Floats:
    """log Σ (k/start)^-exponent over the integers k from `start` to `xmax`, which may be infinite.

    SciPy's Hurwitz zeta needs an exponent above 1 and underflows for steep laws, so this adds the
    terms at each end directly and the rest by the Euler-Maclaurin formula.
    """
    a, lo = np.asarray(exponent, dtype=float), np.asarray(start, dtype=float)
    steps = _OFFSETS.reshape(-1, *[1] * max(a.ndim, lo.ndim))
    first = lo + _EDGE
    if math.isinf(xmax):
        head = np.exp(-a * np.log1p(steps / lo)).sum(axis=0)
        rest = np.exp(-a * np.log1p(_EDGE / lo)) * (first / (a - 1) + 0.5 + _correction(a, first))
        return np.asarray(np.log(head + rest))

    length = xmax - lo
    peak = np.maximum(-a * np.log1p(length / lo), 0)  # Dividing by the largest term prevents overflow.

    def term(offset: Floats | float) -> Floats:
        return np.asarray(np.exp(-a * np.log1p(np.clip(offset, 0, length) / lo) - peak))

    ends = (term(steps) * (steps <= length) + term(length - steps) * (length - steps >= _EDGE)).sum(axis=0)
    last = np.maximum(xmax - _EDGE, first)
    at_first, at_last, width = term(_EDGE), term(last - lo), np.log1p((last - first) / first)
    integral = np.where(a > 1, at_first * first, at_last * last) * width * exprel(-abs(a - 1) * width)
    middle = integral + at_first * (0.5 + _correction(a, first)) + at_last * (0.5 - _correction(a, last))
    return np.asarray(peak + np.log(ends + np.where(length >= 2 * _EDGE, middle, 0)))


def _correction(a: Floats, x: Floats) -> Floats:
    """The Euler-Maclaurin derivative terms at x, as a multiple of x^-a."""
    inverse = 1 / x
    square = inverse * inverse
    total: Floats | float = _BERNOULLI[-1]
    for k in range(len(_BERNOULLI) - 1, 0, -1):
        total = _BERNOULLI[k - 1] + total * square * ((a + (2 * k - 1)) * (a + 2 * k))
    return total * a * inverse


def log_ratio(x: ArrayLike, base: ArrayLike) -> Floats:
    """log(x/base), accurate when the two are large and close."""
    return np.asarray(np.log1p(np.subtract(x, base) / base))


def log_survival(exponent: ArrayLike, x: ArrayLike, xmin: ArrayLike, xmax: float) -> Floats:
    """log P(X ≥ x), for x from `xmin` to `xmax`."""
    a = np.asarray(exponent, dtype=float)
    return np.asarray(log_sum(a, x, xmax) - a * log_ratio(x, xmin) - log_sum(a, xmin, xmax))


class Sampler:
    """Draws from one law: by table near `xmin`, and past it by rounding a continuous power law.

    Rounding changes the probability of x by a share of about exponent² / 24x², with x above 4,096.
    """

    def __init__(self, exponent: float, xmin: float, xmax: float) -> None:
        self._exponent, self._xmax = exponent, xmax
        self._values = xmin + np.arange(min(_TABLE, xmax - xmin) + 1)
        survival = np.exp(log_survival(exponent, self._values, xmin, xmax))
        self._below = 1 - survival[1:]

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        draws = self._values[np.searchsorted(self._below, rng.random(size), side="right")]
        edge = self._values[-1]
        if edge < self._xmax:
            far = np.flatnonzero(draws == edge)
            draws[far] = np.clip(
                np.rint(self._continuous(edge - 0.5, rng.random(far.size))), edge, self._xmax
            )
        return draws

    def _continuous(self, start: float, uniform: Floats) -> Floats:
        power, width = 1 - self._exponent, math.log((self._xmax + 0.5) / start)
        if power == 0:
            logs = uniform * width
        else:
            inward = -np.log1p(uniform * math.expm1(-abs(power) * width)) / abs(power)
            logs = inward if power < 0 else width - inward
        # An exponent barely above 1 gives draws that a float cannot hold.
        return np.asarray(start * np.exp(np.minimum(logs, 600)))
