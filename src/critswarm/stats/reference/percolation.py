"""Bond percolation on any graphs: the plain relay process, at many relay probabilities at once.

If each message makes its receiver broadcast with probability p, and nobody speaks twice, then a cascade is
the cluster of its root when each link is kept with probability p.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import coo_array, csr_array, triu
from scipy.sparse.csgraph import connected_components

from critswarm.stats.arrays import Floats, Ints, Table

Neighbours = Sequence[Sequence[int]]
"""A graph, as each agent's neighbours."""

_NODES_PER_BATCH = 2**17


class Generations:
    """The exact mean numbers of first- and second-generation broadcasts, with any agent as the root."""

    def __init__(self, graphs: Sequence[Neighbours]) -> None:
        # [common neighbours, linked or not]: how many pairs of agents are like that.
        self._pairs = np.zeros((len(graphs[0]), 2))
        for graph in graphs:
            links = _adjacency(graph)
            kinds = triu(2 * (links @ links) + links, k=1).data
            self._pairs += np.bincount(kinds, minlength=self._pairs.size).reshape(-1, 2)

    def branching_ratio(self, p: float) -> float:
        """m. An agent is in the second generation if the root sets it off only through a common neighbour."""
        unlinked, linked = self._pairs.T
        if not (p and linked.any()):
            return 0.0
        reached_in_two = 1 - (1 - p**2) ** np.arange(len(self._pairs))
        second = reached_in_two @ (unlinked + (1 - p) * linked)
        return float(second / (p * linked.sum()))

    def relay_probability(self, m: float) -> float | None:
        """The lowest p that gives this branching ratio, if any does. On a dense graph m falls again later."""
        for p in np.geomspace(1e-6, 1, 200):
            if self.branching_ratio(p) >= m:
                return float(brentq(lambda lower: self.branching_ratio(lower) - m, 0, p))
        return None


@dataclass(frozen=True, eq=False)
class Clusters(Table):
    """Means over the trials on each graph. Every column is [graph, relay probability]."""

    largest: Floats
    second_largest: Floats
    squares: Floats
    """Σ s² over the clusters, which is N·⟨s⟩ over the cascades."""
    cubes: Floats
    """Σ s³, which is N·⟨s²⟩."""


def percolate(
    graphs: Sequence[Neighbours], probabilities: Floats, trials: int, rng: np.random.Generator
) -> Clusters:
    """The clusters of `trials` trials on each of some graphs of one size, at ascending probabilities."""
    at_once = max(1, _NODES_PER_BATCH // (trials * len(graphs[0])))
    batches = (graphs[first : first + at_once] for first in range(0, len(graphs), at_once))
    return Clusters.join([_percolate_batch(batch, probabilities, trials, rng) for batch in batches])


def _percolate_batch(
    graphs: Sequence[Neighbours], probabilities: Floats, trials: int, rng: np.random.Generator
) -> Clusters:
    """All trials are taken together as one graph, whose links are added as the probability rises."""
    agents = len(graphs[0])
    first_nodes = agents * np.arange(len(graphs) * trials)  # By trial.
    copies = [
        (_links(graph) + offsets[:, None, None]).reshape(-1, 2)
        for graph, offsets in zip(graphs, first_nodes.reshape(-1, trials), strict=True)
    ]
    links = np.concatenate(copies)
    added_at = np.searchsorted(probabilities, rng.random(len(links)))

    cluster = np.arange(agents * len(first_nodes))  # By node.
    sizes = np.ones(len(cluster))  # By cluster.
    measured = []
    for step in range(len(probabilities)):
        ends = cluster[links[added_at == step]]
        joins = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(sizes), len(sizes)))
        # Clusters are numbered in the order of their first nodes, so those of a trial stay together.
        _, merged = connected_components(joins, directed=False)
        cluster = merged[cluster]
        sizes = np.bincount(merged, sizes).astype(np.float64, copy=False)
        measured.append(_measure(sizes, starts=cluster[first_nodes]))
    means = np.stack(measured, axis=-1).reshape(-1, len(graphs), trials, len(probabilities)).mean(axis=2)
    return Clusters(*means)


def _measure(sizes: Floats, starts: Ints) -> Floats:
    """The columns of `Clusters` as [column, trial], given where each trial's clusters start."""
    largest = np.maximum.reduceat(sizes, starts)
    is_largest = sizes == np.repeat(largest, np.diff(starts, append=len(sizes)))
    tied = np.add.reduceat(is_largest, starts) > 1
    second_largest = np.where(tied, largest, np.maximum.reduceat(sizes * ~is_largest, starts))
    squares = sizes * sizes
    return np.stack(
        [largest, second_largest, np.add.reduceat(squares, starts), np.add.reduceat(squares * sizes, starts)]
    )


def _links(graph: Neighbours) -> Ints:
    """Each link once, as [link, end]."""
    pairs = [(a, b) for a, neighbours in enumerate(graph) for b in neighbours if a < b]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _adjacency(graph: Neighbours) -> "csr_array[np.int64]":
    columns = np.fromiter(chain.from_iterable(graph), dtype=np.int64)
    row_starts = np.cumsum([0, *map(len, graph)])
    return csr_array((np.ones_like(columns), columns, row_starts), shape=(len(graph), len(graph)))
