"""Finite-size scaling: do s^τ·P(s; N) fall on one curve when drawn against s / N^(1/σ)?"""

from itertools import combinations

import numpy as np

from critswarm.stats.arrays import Floats, Ints
from critswarm.stats.cascades import Cascades
from critswarm.stats.powerlaw import TooLittleData
from critswarm.stats.powerlaw.sample import kaplan_meier
from critswarm.stats.results import Collapse, SizeCurve

_BINS_PER_DECADE = (4, 8, 16, 32, 64, 128)
"""The first is the rule. A narrow peak takes the first that resolves it."""
_MIN_PER_BIN = 5
_MIN_BINS = 3
_MIN_UNCENSORED = 50
# The values of 1/σ that are tried: steps of 0.02, and the first means no scaling at all.
_CUTOFF_EXPONENTS = np.linspace(0, 1.5, 76)
_COMPARED_POINTS = 32


class NoOverlap(TooLittleData):
    """The distributions are known, and are too unlike for any scaling to lay them over each other."""


def collapse(cascades: Cascades, size_exponent: float) -> Collapse:
    """Find the 1/σ that best brings the size distributions at each N together, given τ.

    Raises `TooLittleData` unless there are two distributions to compare.
    """
    curves = _usable_curves(cascades)
    residuals = np.array([_residual(curves, size_exponent, cutoff) for cutoff in _CUTOFF_EXPONENTS])
    if np.isinf(residuals).all():
        raise NoOverlap("a collapse needs size curves that overlap by half, and no scaling makes these")
    best = int(residuals.argmin())
    return Collapse(
        residual=float(residuals[best]),
        cutoff_exponent=round(float(_CUTOFF_EXPONENTS[best]), 2),
        unscaled_residual=float(residuals[0]) if np.isfinite(residuals[0]) else None,
        curves=curves,
    )


def _usable_curves(cascades: Cascades) -> list[SizeCurve]:
    groups = cascades.by_swarm_size()
    curves = [
        _resolved_curve(agents, group)
        for agents, group in groups.items()
        if group.count_uncensored() >= _MIN_UNCENSORED
    ]
    curves = [curve for curve in curves if len(curve["log_size"]) >= _MIN_BINS]
    if len(curves) < 2:
        found = ", ".join(f"{group.count_uncensored():,} at N = {agents}" for agents, group in groups.items())
        raise TooLittleData(
            f"a collapse needs two or more swarm sizes, each with {_MIN_UNCENSORED} uncensored cascades that "
            f"fill {_MIN_BINS} size bins with {_MIN_PER_BIN} each, and there are {found or 'none'}"
        )
    return curves


def _resolved_curve(agents: int, cascades: Cascades) -> SizeCurve:
    for bins_per_decade in _BINS_PER_DECADE:
        curve = _size_curve(agents, cascades, bins_per_decade)
        if len(curve["log_size"]) >= _MIN_BINS or not cascades.sit_in_one_peak():
            break
    return curve


def _size_curve(agents: int, cascades: Cascades, bins_per_decade: int) -> SizeCurve:
    """Log-binned P(s), by Kaplan and Meier's estimate: a censored size c says only that s ≥ c."""
    # These arrays are indexed by size.
    largest = int(cascades.size.max())
    ended = np.bincount(cascades.size[~cascades.censored], minlength=largest + 1)
    survival = kaplan_meier(cascades.size, cascades.censored, at=np.arange(largest + 2))
    probability = -np.diff(survival)

    # And these by bin.
    starts, stops = _log_bins(int(np.flatnonzero(ended)[-1]), bins_per_decade)
    density = np.add.reduceat(probability, starts) / (stops - starts)
    centres = np.sqrt(starts * (stops - 1))
    filled = np.add.reduceat(ended, starts) >= _MIN_PER_BIN
    return SizeCurve(
        agents=agents,
        log_size=np.log10(centres[filled]).tolist(),
        log_probability=np.log10(density[filled]).tolist(),
    )


def _log_bins(largest: int, bins_per_decade: int) -> tuple[Ints, Ints]:
    """Each bin's first size and the size after its last, for the sizes from 1 to `largest`."""
    steps = np.arange(int(np.log10(largest) * bins_per_decade) + 1)
    edges = 10 ** (steps / bins_per_decade)
    # The margin keeps rounding error from lifting an edge that is a whole number to the next one.
    starts = np.unique(np.ceil(edges - 1e-9).astype(np.int64))
    return starts, np.append(starts[1:], largest + 1)


def _residual(curves: list[SizeCurve], size_exponent: float, cutoff_exponent: float) -> float:
    """The mean squared gap between all pairs of rescaled curves, or infinity if a pair barely overlaps."""
    rescaled = [_rescale(curve, size_exponent, cutoff_exponent) for curve in curves]
    gaps = []
    for (x1, y1), (x2, y2) in combinations(rescaled, 2):
        overlap_start = max(x1[0], x2[0])
        overlap_end = min(x1[-1], x2[-1])
        shorter_length = min(np.ptp(x1), np.ptp(x2))
        # Otherwise sliding the curves almost apart would always be the best collapse.
        if overlap_end - overlap_start < shorter_length / 2:
            return np.inf
        grid = np.linspace(overlap_start, overlap_end, _COMPARED_POINTS)
        gaps.append(np.interp(grid, x1, y1) - np.interp(grid, x2, y2))
    return float(np.mean(np.square(gaps)))


def _rescale(curve: SizeCurve, size_exponent: float, cutoff_exponent: float) -> tuple[Floats, Floats]:
    """log10 of s / N^(1/σ), and log10 of s^τ·P(s)."""
    log_size = np.array(curve["log_size"])
    x = log_size - cutoff_exponent * np.log10(curve["agents"])
    y = np.array(curve["log_probability"]) + size_exponent * log_size
    return x, y
