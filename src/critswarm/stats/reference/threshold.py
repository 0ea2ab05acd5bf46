"""Find the critical point of the plain relay process on any family of graphs, by finite-size scaling.

The criterion is the ratio of the second-largest cluster to the largest. As N grows, it rises towards 1 below
the critical point and falls towards 0 above it. So the curves of two sizes cross at that point, whatever the
exponents are. The two largest sizes give the answer, and the next pair shows whether it holds still.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from critswarm.stats.arrays import Floats
from critswarm.stats.bands import M_TOLERANCE
from critswarm.stats.reference.graph_reference import GraphReference, without_point
from critswarm.stats.reference.percolation import Clusters, Generations, Neighbours, percolate
from critswarm.stats.results import Estimate

GRAPHS = 512
"""How many graphs are drawn at each size, unless they are very large."""
_FEWEST_GRAPHS = 16
_MOST_LINKS = 2**18
"""In all the graphs of one size."""
_TRIALS = 32
_PROBABILITIES = 32
_LOWEST_M = 0.7
"""The search starts here. Far below it clusters hold a few agents, and the curves cross by accident."""
_SIZE_STEP = 1.5
"""The curves of sizes that are closer than this are too alike to compare."""
_SMALLEST_TRUSTED = 64
_PLAUSIBLE_GROWTH = (1 / 3, 1.0)
"""At a threshold, D lies between these. A star or a complete graph has m = 1 with quite another D."""
_RESAMPLES = 400
_STANDARD_ERRORS = 4
"""How far apart two curves must be for their order to count."""
_LARGEST_ERROR = 0.01
"""Curves that are noisier than this may hide a crossing."""


def find_reference(
    draw: Callable[[int, int], Neighbours], sizes: Sequence[int], *, seed: int = 0, graphs: int = GRAPHS
) -> GraphReference:
    """The critical point on the graphs that `draw` gives for a swarm size and a running number."""
    sizes = sorted(set(sizes))
    compared = _compared_sizes(sizes)
    if len(compared) < 2:
        sentence = (
            "The critical point of this run's graphs is unknown: finding it takes "
            f"two of eval.sizes that differ by a factor of {_SIZE_STEP:g} or more."
        )
        return without_point("unknown", sizes, sentence)

    drawn = {agents: _draw_graphs(draw, agents, graphs) for agents in sizes}
    generations = Generations(drawn[sizes[-1]])
    lowest = generations.relay_probability(_LOWEST_M)
    if lowest is None:
        return _no_critical_point(sizes)

    rng = np.random.default_rng(seed)
    probabilities = np.geomspace(lowest, 1, _PROBABILITIES)
    clusters = {agents: percolate(drawn[agents], probabilities, _TRIALS, rng) for agents in sizes}
    curves = _Curves(probabilities, clusters, generations, rng)

    largest, middle, *smaller = compared
    gap = curves.gap(largest, middle)
    if gap.is_noisy and not (gap.breaks_up and gap.grows_together):
        sentence = "The critical point of this run's graphs is unknown: the simulation was too noisy to tell."
        return without_point("unknown", sizes, sentence)
    if not gap.grows_together:
        return _no_critical_point(sizes)
    if not gap.breaks_up:
        return _falling_threshold(curves)
    earlier = curves.gap(middle, smaller[0]) if smaller else None
    return _crossing_point(curves, gap, earlier)


def _compared_sizes(sizes: Sequence[int]) -> list[int]:
    """The largest size, and then each that is far enough below the last."""
    compared = [sizes[-1]]
    for agents in reversed(sizes):
        if agents * _SIZE_STEP <= compared[-1]:
            compared.append(agents)
    return compared


def _draw_graphs(draw: Callable[[int, int], Neighbours], agents: int, most: int) -> list[Neighbours]:
    first = draw(agents, 0)
    links = max(agents, sum(map(len, first)) // 2)
    count = min(most, max(_FEWEST_GRAPHS, _MOST_LINKS // links))
    return [first, *(draw(agents, number) for number in range(1, count))]


class _Gap:
    """The criterion at a larger size less that at a smaller one, by relay probability."""

    def __init__(self, probabilities: Floats, values: Floats, resamples: Floats) -> None:
        self._probabilities = probabilities
        self._values = values
        self._resamples = resamples
        errors = resamples.std(axis=0)
        margin = _STANDARD_ERRORS * errors
        self.is_noisy = bool(errors.max() > _LARGEST_ERROR)
        self.breaks_up = bool((values > margin).any())
        """Whether there is a subcritical side."""
        self.grows_together = bool((values < -margin).any())
        """Whether there is a supercritical side."""

    def crossing(self) -> Estimate:
        """The relay probability at which the gap changes its sign."""
        low, high = np.quantile([self._zero_of(values) for values in self._resamples], [0.025, 0.975])
        return Estimate(value=self._zero_of(self._values), low=float(low), high=float(high))

    def _zero_of(self, values: Floats) -> float:
        """Noise may change the sign several times. This change best parts the positive from the negative."""
        last_positive = int(np.argmax(np.cumsum(values[:-1])))
        around = [last_positive + 1, last_positive]
        return float(np.interp(0, values[around], self._probabilities[around]))


class _Curves:
    """What the simulation measured, against the relay probability."""

    def __init__(
        self,
        probabilities: Floats,
        clusters: Mapping[int, Clusters],
        generations: Generations,
        rng: np.random.Generator,
    ) -> None:
        self.sizes = sorted(clusters)
        self.generations = generations
        self._probabilities = probabilities
        self._clusters = clusters
        self._rng = rng

    def gap(self, larger: int, smaller: int) -> _Gap:
        gaps = self._criterion(larger) - self._criterion(smaller)
        return _Gap(self._probabilities, values=gaps[0], resamples=gaps[1:])

    def growth_exponent(self, p: float) -> float:
        """D, as the verdict measures it."""
        log_ratios = []
        for agents in self.sizes:
            clusters = self._clusters[agents]
            moment_ratio = clusters.cubes.sum(axis=0) / clusters.squares.sum(axis=0)
            log_ratios.append(np.interp(p, self._probabilities, np.log(moment_ratio)))
        return float(np.polyfit(np.log(self.sizes), log_ratios, 1)[0])

    def peak_of_second_largest(self) -> float:
        """The relay probability past which the largest cluster swallows the others, at the largest size."""
        second_largest = self._clusters[self.sizes[-1]].second_largest.mean(axis=0)
        return float(self._probabilities[np.argmax(second_largest)])

    def _criterion(self, agents: int) -> Floats:
        """The second-largest cluster over the largest: first on the graphs, and then on resamples of them."""
        clusters = self._clusters[agents]
        count = len(clusters)
        resamples = self._rng.multinomial(count, np.full(count, 1 / count), size=_RESAMPLES)
        weights = np.vstack([np.ones(count), resamples])
        ratios: Floats = (weights @ clusters.second_largest) / (weights @ clusters.largest)
        return ratios


def _no_critical_point(sizes: list[int]) -> GraphReference:
    sentence = (
        f"This run's graphs show no critical point up to N = {sizes[-1]}: as on a ring, "
        "cascades do not keep up with the swarm's size unless every message is relayed."
    )
    if sizes[-1] < _SMALLEST_TRUSTED:
        return without_point("unknown", sizes, f"{sentence} Larger eval.sizes may show one.")
    return without_point("none", sizes, sentence)


def _falling_threshold(curves: _Curves) -> GraphReference:
    """The threshold at the largest size alone, between m = 1 and the second-largest cluster's peak."""
    if curves.sizes[-1] < _SMALLEST_TRUSTED:
        sentence = "The critical point of this run's graphs is unknown: finding it takes larger eval.sizes."
        return without_point("unknown", curves.sizes, sentence)
    sentence = (
        "This run's graphs have no fixed critical point: "
        "as on scale-free graphs, the threshold falls as N grows."
    )
    p = curves.generations.relay_probability(1)
    least, most = _PLAUSIBLE_GROWTH
    if p is None or not least < curves.growth_exponent(p) < most:
        return without_point("none", curves.sizes, sentence)

    growth = curves.growth_exponent(p)
    highest = max(1.0, curves.generations.branching_ratio(curves.peak_of_second_largest()))
    sentence += (
        f" At N = {curves.sizes[-1]} it lies between m = 1 and {highest:.2f}, "
        f"and a plain relay process with m = 1 has D = {growth:.2f}."
    )
    return GraphReference(
        status="falling",
        sizes=curves.sizes,
        relay_probability=p,
        branching_ratio=Estimate(value=1.0, low=1.0, high=highest),
        growth_exponent=growth,
        sentence=sentence,
    )


def _crossing_point(curves: _Curves, gap: _Gap, earlier: _Gap | None) -> GraphReference:
    """The crossing of the two largest sizes. It may yet move by as much as since the `earlier` pair."""
    m_at = curves.generations.branching_ratio
    crossing = gap.crossing()
    p = crossing["value"]
    m = m_at(p)
    growth = curves.growth_exponent(p)
    if earlier is None or curves.sizes[-1] < _SMALLEST_TRUSTED:
        sentence = (
            f"The critical point of this run's graphs may lie near m = {m:.2f}. Placing it takes three of "
            f"eval.sizes, a factor of {_SIZE_STEP:g} apart, that reach {_SMALLEST_TRUSTED} or more."
        )
        return without_point("unknown", curves.sizes, sentence)

    others = [crossing["low"], crossing["high"], earlier.crossing()["value"]]
    doubt = max(abs(m_at(other) - m) for other in others)
    sentence = (
        f"On this run's graphs a plain relay process is critical at m = {m:.2f} ± {doubt:.2f} "
        f"and D = {growth:z.2f}, where a random graph has 1 and 2/3."
    )
    if doubt > M_TOLERANCE:
        sentence += " That is too rough to call a swarm critical, and larger eval.sizes may narrow it."
    return GraphReference(
        status="unsure" if doubt > M_TOLERANCE else "found",
        sizes=curves.sizes,
        relay_probability=p,
        branching_ratio=Estimate(value=m, low=max(0.0, m - doubt), high=m + doubt),
        growth_exponent=growth,
        sentence=sentence,
    )
