"""How many probes to play next, and at which swarm sizes. Real probes and the calibration both ask here.

Each size first gets a look of its own. Further rounds then go on until the verdict is decided, until more
probes cannot help, or until a budget of turns is spent. A round is always finished, because stopping inside
one would drop its largest cascades. Nothing here depends on a cache or on the number of workers.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from critswarm.stats.arrays import Floats
from critswarm.stats.bands import CriticalBand, widened
from critswarm.stats.branching import Branching, measure_branching, slope_weights
from critswarm.stats.objections import MIN_EPISODES_FOR_CRITICAL, open_regimes
from critswarm.stats.results import RANDOM_GRAPH, CriticalPoint, Estimate
from critswarm.stats.trace import Trace
from critswarm.stats.verdict import judge

FIRST_ROUND = 4
ROUND_TURNS = 3072
"""About the most turns in one round of a first look."""
FEWEST_PROBES = 24
"""Enough probes for a swarm size to count in the verdict, whatever they cost."""
MERGED_SIZES = 2
"""How many of the smallest swarm sizes are also probed with merged news. D needs two."""

_FIRST_LOOK_GROWTH = 4
_FURTHER_GROWTH = 1 / 3
"""A further round's turns, as a share of those so far. Few looks at the verdict give few chances to err."""
_STOPPING_MARGIN = 1.25
"""Probing stops on a verdict that holds with intervals this many times as wide.

That is 2.45 standard errors, about Pocock's bound for six looks at a level of 5% in all.
"""
_GIVING_UP_MARGIN = 1.5
"""It gives up once intervals this many times as wide, about 3 standard errors, rule out every verdict."""


@dataclass
class Spent:
    """The probes so far at one swarm size, and the turns that they took."""

    probes: int = 0
    turns: int = 0

    def probes_for(self, turns: int) -> int:
        """How many more probes it takes, at their mean cost so far, to use up that many turns."""
        return turns * self.probes // max(self.turns, 1) + 1


def first_look_round(spent: Spent, probes: int, turns: int) -> int:
    """How many probes a size plays next. It is 0 once it has that many `probes`, or has used the `turns`."""
    wanted = probes - spent.probes
    if spent.probes == 0:
        return min(wanted, FIRST_ROUND)
    if spent.turns >= turns and spent.probes >= FEWEST_PROBES:
        return 0
    affordable = max(spent.probes_for(turns - spent.turns), FEWEST_PROBES - spent.probes)
    return min(wanted, affordable, _FIRST_LOOK_GROWTH * spent.probes, spent.probes_for(ROUND_TURNS))


def further_round(
    trace: Trace, budget: int, *, seed: int = 0, critical: CriticalPoint = RANDOM_GRAPH
) -> dict[int, int]:
    """How many more probes to play at each swarm size, or nothing if it is time to stop.

    `trace` holds the probes so far with their turns, and `budget` is the turns that all may take.
    """
    spent = int(trace.turns.sum())
    if spent >= budget:
        return {}
    branching = measure_branching(trace, seed)
    cautious = _with_margin(branching)
    verdict, _ = judge(cautious, critical)
    regimes = open_regimes(branching, critical, _GIVING_UP_MARGIN)
    if verdict != "inconclusive" or not regimes:
        return {}

    sizes = branching.by_size
    played = np.array([size["episodes"] for size in sizes])
    cost = np.array([size["turns"] for size in sizes]) / played
    turns = min(_FURTHER_GROWTH * spent, budget - spent)

    # Neyman's allocation: n ∝ √(variance / cost) gives the least variance in all for a number of turns.
    shares = np.sqrt(_variances(cautious, critical) / cost)
    targets = shares * (spent + turns) / (shares @ cost)
    fewest = MIN_EPISODES_FOR_CRITICAL if "critical" in regimes else FEWEST_PROBES
    shortfall = np.maximum(np.maximum(targets, fewest) - played, 0)
    counts = np.ceil(shortfall * turns / (shortfall @ cost))
    return {size["agents"]: int(count) for size, count in zip(sizes, counts, strict=True) if count}


def _with_margin(branching: Branching) -> Branching:
    def wider(estimate: Estimate | None) -> Estimate | None:
        return estimate and widened(estimate, _STOPPING_MARGIN)

    return replace(
        branching,
        branching_ratio=wider(branching.branching_ratio),
        new_speaker_ratio=wider(branching.new_speaker_ratio),
        growth_exponent=wider(branching.growth_exponent),
    )


def _variances(cautious: Branching, critical: CriticalPoint) -> Floats:
    """For each size, the variance that one probe brings to what is undecided, in units of its tolerance."""
    sizes = cautious.by_size
    m = cautious.branching_ratio
    growth = cautious.growth_exponent
    ratios = [size["moment_ratio"] for size in sizes if size["moment_ratio"]]
    if growth is None or len(ratios) < len(sizes):
        return np.ones(len(sizes))

    of_m = np.zeros(len(sizes))
    if m is None:  # Only the largest size can supply the first generation that m lacks.
        of_m[-1] = 1
        return of_m

    m_band = CriticalBand.of_branching_ratio(critical)
    growth_band = CriticalBand.of_growth_exponent(critical)
    of_m[-1] = ((m["high"] - m["low"]) / m_band.tolerance) ** 2
    log_widths = np.array([_STOPPING_MARGIN * math.log(ratio["high"] / ratio["low"]) for ratio in ratios])
    of_growth = (slope_weights([size["agents"] for size in sizes]) * log_widths / growth_band.tolerance) ** 2

    undecided = of_m + of_growth
    if m_band.regime(m) and not growth_band.regime(growth):
        undecided = of_growth
    elif growth_band.regime(growth) and not m_band.regime(m):
        undecided = of_m
    variances: Floats = undecided * [size["episodes"] for size in sizes]
    return variances if variances.any() else np.ones(len(sizes))
