"""Run the packs of a batch side by side, where one pack cannot keep every thread busy."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from critswarm.backends.local.hardware import torch_threads
from critswarm.backends.local.network import Network
from critswarm.backends.local.packing import Pack, packs
from critswarm.backends.protocols import Trajectory

R = TypeVar("R")

_FEWEST_TOKENS = 512
"""In a lane's pack. Smaller packs compute too many of their shared prefixes again."""


def for_each_pack(
    work: Callable[[Pack], R], network: Network, trajectories: Sequence[Trajectory], batch_tokens: int
) -> Iterator[R]:
    """The work's results in the order of the packs, so that sums of them round the same way each time.

    The lanes share `batch_tokens` and torch's threads among them.
    """
    most_lanes = torch.get_num_threads() if network.is_thread_safe else 1
    lanes = max(1, min(most_lanes, batch_tokens // _FEWEST_TOKENS))
    packed = packs_of(network, trajectories, batch_tokens // lanes)
    return map(work, packed) if lanes == 1 else side_by_side(work, packed, lanes)


def packs_of(network: Network, trajectories: Sequence[Trajectory], batch_tokens: int) -> Iterator[Pack]:
    sequences = [(network.adapter_of(trajectory.agent), trajectory.tokens) for trajectory in trajectories]
    return packs(sequences, batch_tokens, network.shares_prefixes)


def side_by_side(work: Callable[[Pack], R], packed: Iterator[Pack], lanes: int) -> Iterator[R]:
    each = torch.get_num_threads() // lanes
    pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(each,))
    with torch_threads(each), pool:  # Part of what a lane sets is the whole process's, and must be put back.
        yield from pool.map(work, packed)
