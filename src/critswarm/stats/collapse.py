"""Finite-size scaling: do s^τ·P(s; N) fall on one curve when drawn against s / N^(1/σ)?"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from critswarm.stats.cascades import Cascades
from critswarm.stats.powerlaw import TooLittleData
from critswarm.stats.trace import Floats

_BINS_PER_DECADE = 4
_MIN_PER_BIN = 5
_MIN_BINS = 3
_MIN_COMPLETE = 50
_CUTOFF_EXPONENTS = np.linspace(0, 1.5, 76)


@dataclass(frozen=True)
class Curve:
    agents: int
    log_size: list[float]
    log_probability: list[float]


@dataclass(frozen=True)
class Collapse:
    residual: float
    cutoff_exponent: float  # the 1/σ that gives the smallest residual
    unscaled_residual: float | None  # at 1/σ = 0, which is all that sizes independent of N need
    curves: list[Curve]  # in log10, before any scaling


def collapse(cascades: Cascades, size_exponent: float) -> Collapse:
    groups = cascades.by_swarm_size()
    curves = [_curve(agents, group) for agents, group in groups.items() if _complete(group) >= _MIN_COMPLETE]
    curves = [curve for curve in curves if len(curve.log_size) >= _MIN_BINS]
    if len(curves) < 2:
        found = ", ".join(f"{_complete(group):,} at N = {agents}" for agents, group in groups.items())
        raise TooLittleData(
            f"a collapse needs two or more swarm sizes, each with {_MIN_COMPLETE} uncensored cascades that "
            f"fill {_MIN_BINS} size bins with {_MIN_PER_BIN} each, and there are {found or 'none'}"
        )
    residuals = np.array([_residual(curves, size_exponent, cutoff) for cutoff in _CUTOFF_EXPONENTS])
    if np.isinf(residuals).all():
        raise TooLittleData("a collapse needs size curves that overlap by half, and no scaling makes these")
    best = int(residuals.argmin())
    unscaled = float(residuals[0]) if np.isfinite(residuals[0]) else None
    return Collapse(float(residuals[best]), round(float(_CUTOFF_EXPONENTS[best]), 2), unscaled, curves)


def _complete(cascades: Cascades) -> int:
    return int((~cascades.censored).sum())


def _curve(agents: int, cascades: Cascades) -> Curve:
    """Log-binned P(s), by Kaplan and Meier's estimate: a censored size c says only that s ≥ c."""
    seen = np.bincount(cascades.size)
    ended = np.bincount(cascades.size[~cascades.censored], minlength=len(seen))
    at_risk = len(cascades) - np.cumsum(seen) + ended
    mass = -np.diff(np.cumprod(1 - ended / np.maximum(at_risk, 1)), prepend=1)

    largest = int(np.flatnonzero(ended)[-1])
    steps = np.arange(int(np.log10(largest) * _BINS_PER_DECADE) + 1)
    starts = np.unique(np.ceil(10 ** (steps / _BINS_PER_DECADE) - 1e-9).astype(np.int64))
    stops = np.append(starts[1:], largest + 1)
    full = np.add.reduceat(ended, starts) >= _MIN_PER_BIN
    density = np.add.reduceat(mass, starts) / (stops - starts)
    centres = np.sqrt(starts * (stops - 1))
    return Curve(agents, np.log10(centres[full]).tolist(), np.log10(density[full]).tolist())


def _residual(curves: list[Curve], size_exponent: float, cutoff_exponent: float) -> float:
    scaled: list[tuple[Floats, Floats]] = []
    for curve in curves:
        size = np.array(curve.log_size)
        scaled.append(
            (size - cutoff_exponent * np.log10(curve.agents), curve.log_probability + size_exponent * size)
        )
    gaps = []
    for (x1, y1), (x2, y2) in combinations(scaled, 2):
        low, high = max(x1[0], x2[0]), min(x1[-1], x2[-1])
        # Otherwise sliding the curves almost apart would always be the best collapse.
        if high - low < min(np.ptp(x1), np.ptp(x2)) / 2:
            return np.inf
        grid = np.linspace(low, high, 32)
        gaps.append(np.interp(grid, x1, y1) - np.interp(grid, x2, y2))
    return float(np.mean(np.square(gaps)))
