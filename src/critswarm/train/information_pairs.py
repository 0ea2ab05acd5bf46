"""Sample pairs of an ancestor and a descendant from whole cascades, and have the critic score them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import networkx as nx
import numpy as np

from critswarm.backends.protocols import Batch, Edge, Learner
from critswarm.rng import Key, generator
from critswarm.rollout.setup import Setup
from critswarm.swarm.credit.assign import Group, for_measuring
from critswarm.swarm.credit.cascades import causal_graph
from critswarm.train.batch import BatchLayout
from critswarm.train.negatives import Negatives

T = TypeVar("T")

_MOST_ANCESTORS = 64
"""Of one episode. Pairs grow as the square of its broadcasts."""
_MOST_PAIRS = 64
"""Of one group at one distance."""
_MOST_NEGATIVES = 64
"""Î's ceiling is log(1 + negatives). It must not grow with the swarm, as the distances do."""


class ScoredPair(NamedTuple):
    """An ancestor and a descendant, as the critic sees them."""

    distance: int
    """The number of hops between their senders."""
    information: float
    after_report: bool
    """Whether the descendant was said in the talk that ran on."""


def scored_pairs(group: Group, setup: Setup, learner: Learner, key: Key) -> list[ScoredPair]:
    """A sample of the pairs in a group's whole cascades, which `key` decides."""
    config = setup.config
    rng = generator(*key)
    layout = BatchLayout(setup.transcript)
    wholes = [credited.whole for credited in group]
    indices = [layout.add(one.episode, [0.0] * len(one.episode.graph), weight=0.0) for one in wholes]
    after_report = {
        index for one, own in zip(group, indices, strict=True) for index in own[len(one.episode.broadcasts) :]
    }
    credit = for_measuring(config.credit, counterfactual=False)
    negatives = Negatives(wholes, indices, layout.contexts(config.mi_form), credit)

    edges = []
    distances = []
    for distance, pairs in sorted(_pairs_by_distance(wholes, indices, rng).items()):
        for ancestor, descendant in _at_most(_MOST_PAIRS, pairs, rng):
            unrelated = _at_most(_MOST_NEGATIVES, negatives.of(ancestor, descendant), rng)
            if unrelated:
                edges.append(Edge(ancestor, descendant, tuple(unrelated), weight=0.0))
                distances.append(distance)
    if not edges:
        return []
    batch = Batch(
        trajectories=layout.trajectories,
        speak=setup.transcript.speak,
        gate_offset=0.0,
        gate_temperature=0.0,
        broadcasts=layout.broadcasts,
        edges=edges,
        messages=layout.messages,
    )
    return [
        ScoredPair(distance, information, edge.child in after_report)
        for distance, information, edge in zip(distances, learner.information(batch), edges, strict=True)
    ]


def _pairs_by_distance(
    group: Group, indices: Sequence[range], rng: np.random.Generator
) -> dict[int, list[tuple[int, int]]]:
    """Some ancestors of each episode with each of their descendants, as indices in the batch."""
    pairs = defaultdict(list)
    for credited, own in zip(group, indices, strict=True):
        causes = causal_graph(credited.parents)
        swarm: nx.Graph[int] = nx.from_dict_of_lists(dict(enumerate(credited.episode.graph)))
        senders = [turn.view.agent for turn in credited.episode.broadcasts]
        ancestors = [broadcast for broadcast in causes if causes.out_degree(broadcast)]
        for ancestor in _at_most(_MOST_ANCESTORS, ancestors, rng):
            hops = nx.single_source_shortest_path_length(swarm, senders[ancestor])
            for descendant in sorted(nx.descendants(causes, ancestor)):
                pairs[hops[senders[descendant]]].append((own[ancestor], own[descendant]))
    return pairs


def _at_most(count: int, items: Sequence[T], rng: np.random.Generator) -> Sequence[T]:
    """All of the items, or that many of them by lot."""
    if len(items) <= count:
        return items
    return [items[index] for index in rng.choice(len(items), count, replace=False)]
