"""The prefix cache: what the model has computed for each distinct prefix of the contexts so far."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from critswarm.backends.local.layout import KVCache
from critswarm.backends.local.network import Network
from critswarm.backends.local.prefix_tree import Branch, PrefixTree
from critswarm.tokens import Tokens


class PrefixCache:
    """Keys, values and states, by the nodes of a prefix tree.

    Adding a context costs no arithmetic. Its new tokens go through the model when logits are next asked for,
    together with those of every other context. The caller keeps it within `capacity`.
    """

    def __init__(self, network: Network, capacity: int, batch_tokens: int) -> None:
        self._network = network
        self._capacity = capacity
        self._batch_tokens = batch_tokens
        self._tree = PrefixTree()
        self._keys_and_values = KVCache(capacity)
        self._states = torch.empty(
            (capacity, network.state_width), dtype=network.dtype, device=network.device
        )
        self.computed = 0
        """How many tokens have gone through the model."""

    @property
    def free(self) -> int:
        """How many more tokens fit."""
        return self._capacity - len(self._tree)

    def clear(self) -> None:
        self._tree = PrefixTree()

    def add(self, tokens: Tokens, agent: int, prefix_path: Sequence[int] = ()) -> list[int]:
        """The node at each position of an agent's context."""
        return self._tree.add(tokens, prefix_path, self._network.adapter_of(agent))

    def next_logits(self, nodes: Sequence[int]) -> Iterator[Tensor]:
        """The logits of the token after each node, as chunks of [network.logit_rows, vocabulary]."""
        network = self._network
        for branches in self._micro_batches(self._tree.take_branches()):
            states = network.states(branches, self._keys_and_values)
            first = branches[0].first_new_node
            self._states[first : first + len(states)] = states
            self.computed += len(states)
        chunks = torch.tensor(nodes, device=network.device).split(network.logit_rows)
        return (network.logits(network.finish(self._states[chunk])) for chunk in chunks)

    def _micro_batches(self, branches: Sequence[Branch]) -> Iterator[list[Branch]]:
        batch: list[Branch] = []
        tokens = 0
        for branch in branches:
            batch.append(branch)
            # A model that cannot share prefixes computes the known positions again.
            tokens += len(branch.new_positions if self._network.shares_prefixes else branch.path)
            if tokens >= self._batch_tokens:
                yield batch
                batch = []
                tokens = 0
        if batch:
            yield batch
