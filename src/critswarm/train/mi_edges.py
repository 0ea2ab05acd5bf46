"""The causal edges that L_MI is computed on, each with its InfoNCE negatives and its weight."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from critswarm.backends.protocols import Edge
from critswarm.swarm.credit.assign import Credited, Group
from critswarm.swarm.credit.cascades import causal_graph
from critswarm.train.negatives import Negatives


def group_edges(
    group: Group,
    indices: Sequence[range],
    negatives: Negatives,
    cascades: Literal["productive", "all", "fallback"],
) -> list[Edge]:
    """One group's edges, from the cascades that `loss.mi_cascades` names.

    `indices` has, for each episode, where its broadcasts stand in the batch.
    """
    if cascades == "all":
        return _all_edges(group, indices, negatives)
    edges = _productive_edges(group, indices, negatives)
    if not edges and cascades == "fallback":
        return _all_edges(group, indices, negatives)
    return edges


def _productive_edges(group: Group, indices: Sequence[range], negatives: Negatives) -> list[Edge]:
    """Each weighs the credit that it carries, A(C)/|parents(C)|, over all the credit in the group.

    The weights sum to about 0.6, against 1 in the baseline B5 and about 0.9 in B8.
    """
    total = sum(sum(map(abs, credited.attribution.values())) for credited in group)
    edges = []
    for credited, own in zip(group, indices, strict=True):
        productive = [b for cascade in credited.cascades if cascade.productive for b in cascade.broadcasts]
        for edge in _edges_from(productive, credited, own, negatives):
            child = own.index(edge.child)
            shares = len(credited.parents[child]) ** credited.dilution
            # A broadcast that was blamed is not one to bind more closely to its parent.
            carried = max(0.0, credited.attribution.get(child, 0.0)) / shares
            edges.append(replace(edge, weight=carried / total if carried else 0.0))
    return edges


def _all_edges(group: Group, indices: Sequence[range], negatives: Negatives) -> list[Edge]:
    """The edges of every cascade, all with one weight, as in the baseline B5."""
    edges = []
    for credited, own in zip(group, indices, strict=True):
        edges += _edges_from(list(credited.parents), credited, own, negatives)
    return [replace(edge, weight=1 / len(edges)) for edge in edges]


def _edges_from(parents: Sequence[int], credited: Credited, own: range, negatives: Negatives) -> list[Edge]:
    """The edges that leave these broadcasts, unweighted. One with no negatives has nothing to teach."""
    graph = causal_graph(credited.parents)
    pairs = [(own[parent], own[child]) for parent in sorted(parents) for child in graph.successors(parent)]
    edges = [Edge(parent, child, negatives.of(parent, child), weight=0.0) for parent, child in pairs]
    return [edge for edge in edges if edge.negatives]
