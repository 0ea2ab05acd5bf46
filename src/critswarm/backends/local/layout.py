"""Which keys each query of a forward pass may see, when the pass holds branches of a prefix tree.

The model sees all new tokens as one unpadded sequence. Only attention regroups them into their contexts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from critswarm.backends.local.prefix_tree import Branch

# How many keys one group of branches may gather at once. On a CPU they should stay in its cache.
_MAX_KEYS_CPU = 2**11
_MAX_KEYS_ACCELERATOR = 2**16


class KVCache:
    """Each layer's keys and values, by node."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._layers: dict[int, Tensor] = {}

    def write(self, layer: int, first_node: int, kv: Tensor) -> Tensor:
        """Store `kv`, which is [tokens, 2, heads, head width], and return the layer's for all nodes."""
        if layer not in self._layers:
            self._layers[layer] = kv.new_empty((self._capacity, *kv.shape[1:]))
        self._layers[layer][first_node : first_node + len(kv)] = kv
        return self._layers[layer]


class Layout:
    """The branches of one forward pass, in groups. Every layer uses the same.

    A group's branches are of similar length, and are padded to one shape for one call of the kernel.
    """

    def __init__(
        self,
        branches: Sequence[Branch],
        filler: int,
        cache: KVCache | None,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        """`filler` tokens follow the real ones. Nothing attends to them, and their output is not used."""
        self.cache = cache
        self.first_node = branches[0].first_new_node
        self.tokens = branches[-1].path[-1] + 1 - self.first_node
        """How many real tokens the pass holds. Their nodes are consecutive."""

        max_keys = _MAX_KEYS_CPU if device.type == "cpu" else _MAX_KEYS_ACCELERATOR
        groups = [_pad(similar) for similar in _grouped(branches, max_keys)]
        queries = np.concatenate([group.queries.ravel() for group in groups]) - self.first_node
        self.queries = torch.from_numpy(queries).to(device)
        """The place of each padded query among the tokens of the pass, with the groups end to end."""
        self.keys = torch.from_numpy(np.concatenate([group.keys.ravel() for group in groups])).to(device)
        """The node of each padded key, likewise."""
        self.query_counts = [group.queries.size for group in groups]
        self.key_counts = [group.keys.size for group in groups]

        # The CPU's fused attention is up to four times faster in fp32 than in bf16.
        dtype = torch.float32 if device.type == "cpu" else dtype
        masks = (np.where(group.visible, np.float32(0), np.float32(-np.inf)) for group in groups)
        self.masks = [torch.from_numpy(mask)[:, None].to(device, dtype) for mask in masks]
        """For each group, [branches, 1, queries, keys]: 0 where a query may see a key, and −∞ elsewhere."""

        real = np.concatenate([group.real.ravel() for group in groups])
        output_rows = np.zeros(self.tokens + filler, np.int64)
        output_rows[queries[real]] = np.flatnonzero(real)
        self.output_rows = torch.from_numpy(output_rows).to(device)
        """[tokens + filler] Where each token's result is among the padded queries."""


def _grouped(branches: Sequence[Branch], max_keys: int) -> Iterator[list[Branch]]:
    """Branches with about as many new tokens, and no more of them than have `max_keys` keys together."""
    buckets = defaultdict[int, list[Branch]](list)
    for branch in sorted(branches, key=lambda branch: -len(branch.path)):
        buckets[_length_bucket(len(branch.new_positions))].append(branch)
    for bucket in buckets.values():
        start = 0
        while start < len(bucket):
            size = max(1, max_keys // len(bucket[start].path))
            yield bucket[start : start + size]
            start += size


def _length_bucket(length: int) -> int:
    """One bucket for each doubling of a short length, and three for a long one, whose padding costs more."""
    if length <= 32:
        return (length - 1).bit_length()
    return (length**3).bit_length()


class _Padded(NamedTuple):
    """Branches of different lengths, as rectangular arrays."""

    queries: NDArray[np.int64]
    """[branches, queries] Nodes. Padding repeats a branch's last query."""
    real: NDArray[np.bool_]
    """[branches, queries] False for padding."""
    keys: NDArray[np.int64]
    """[branches, keys] Nodes. Padding is node 0, which `visible` hides."""
    visible: NDArray[np.bool_]
    """[branches, queries, keys]"""


def _pad(branches: Sequence[Branch]) -> _Padded:
    lengths = np.array([[len(branch.path)] for branch in branches])
    known = np.array([[branch.known] for branch in branches])
    keys = np.zeros((len(branches), lengths.max()), np.int64)
    for row, branch in enumerate(branches):
        keys[row, : len(branch.path)] = branch.path
    padded_positions = known + np.arange((lengths - known).max())
    positions = np.minimum(padded_positions, lengths - 1)
    return _Padded(
        queries=np.take_along_axis(keys, positions, 1),
        real=padded_positions < lengths,
        keys=keys,
        visible=np.arange(keys.shape[1]) <= positions[:, :, None],
    )
