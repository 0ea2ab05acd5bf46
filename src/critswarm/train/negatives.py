"""InfoNCE's negatives: the broadcasts of a group that the critic must tell a child from."""

from collections.abc import Hashable, Sequence

import networkx as nx

from critswarm.config.schema import CreditConfig
from critswarm.swarm.credit.assign import Credited, Group
from critswarm.swarm.credit.cascades import causal_graph
from critswarm.tasks.turns import broadcasts_in


class Negatives:
    """The negatives of one group's edges. Every broadcast is named by its index in the batch."""

    def __init__(
        self, group: Group, indices: Sequence[range], contexts: Sequence[Hashable], credit: CreditConfig
    ) -> None:
        """`indices` has each episode's broadcasts, and `contexts` what the critic is shown of each.

        `credit` holds the settings with which the group's edges were tested.
        """
        self._members = [index for own in indices for index in own]
        self._contexts = contexts
        exact = credit.pair_share == 1 and credit.joint_causes
        self._possible_edges = causal_graph(
            {
                index: tuple(own[parent] for parent in _possible_parents(credited, number, exact))
                for credited, own in zip(group, indices, strict=True)
                for number, index in enumerate(own)
            }
        )

    def of(self, parent: int, child: int) -> tuple[int, ...]:
        """Those that can have no causal path to or from the parent, and whose context is not the child's."""
        graph = self._possible_edges
        related = {parent, *nx.ancestors(graph, parent), *nx.descendants(graph, parent)}
        positive = self._contexts[child]
        return tuple(
            index for index in self._members if index not in related and self._contexts[index] != positive
        )


def _possible_parents(credited: Credited, number: int, exact: bool) -> Sequence[int]:
    """A broadcast's parents if they are known for certain, and otherwise every message in its context.

    Only a message in the context can be a parent. So this misses no edge, and it needs no forward pass.
    """
    if exact and number in credited.parents:
        return credited.parents[number]
    return broadcasts_in(credited.episode.broadcasts[number].view.observations())
