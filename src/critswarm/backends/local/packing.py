"""Pack trajectories into micro-batches, with one entry for each position that is trained."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor

from critswarm.backends.local.tree import PrefixTree, Row
from critswarm.backends.protocols import Trajectory
from critswarm.tokens import Tokens


@dataclass(frozen=True)
class Pack:
    rows: list[Row]
    paths: dict[int, list[int]]
    """The node at each position of each sequence, by the sequence's index."""


def packs(sequences: Sequence[Tokens], batch_tokens: int, shares_prefixes: bool) -> Iterator[Pack]:
    """Sorting puts sequences with a common prefix into the same pack."""
    tree, paths, plain = PrefixTree(), {}, 0
    for count, index in enumerate(sorted(range(len(sequences)), key=sequences.__getitem__), 1):
        paths[index] = tree.add(sequences[index])
        plain += len(sequences[index])
        if (len(tree) if shares_prefixes else plain) >= batch_tokens or count == len(sequences):
            yield Pack(tree.take_rows(), paths)
            tree, paths, plain = PrefixTree(), {}, 0


@dataclass(frozen=True)
class Targets:
    nodes: Tensor
    """The node whose hidden state predicts the target."""
    outcomes: Tensor
    """A token, or 1 for an open gate and 0 for a shut one."""
    weights: Tensor
    advantages: Tensor
    old: Tensor
    """The sampler's log-probability of a token, or its logit of a gate."""
    sparsity: Tensor

    @classmethod
    def of(cls, entries: list[tuple[int, int, float, float, float, float]], device: torch.device) -> Self:
        columns = list(zip(*entries, strict=True)) or [()] * 6
        dtypes = [torch.int64] * 2 + [torch.float32] * 4
        return cls(*(torch.tensor(c, dtype=t, device=device) for c, t in zip(columns, dtypes, strict=True)))

    def chunks(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self.nodes), size):
            yield replace(self, **{f.name: getattr(self, f.name)[start : start + size] for f in fields(self)})


def targets(pack: Pack, trajectories: Sequence[Trajectory], device: torch.device) -> tuple[Targets, Targets]:
    """The pack's text targets and its gate targets."""
    texts, gates = [], []
    for index, path in pack.paths.items():
        trajectory = trajectories[index]
        for text in trajectory.texts:
            length = text.end - text.start
            for at, old in zip(range(text.start, text.end), text.logprobs or (0.0,) * length, strict=True):
                texts.append(
                    (path[at - 1], trajectory.tokens[at], text.weight / length, text.advantage, old, 0.0)
                )
        for gate in trajectory.gates:
            node = path[gate.position - 1]
            gates.append((node, int(gate.opened), gate.weight, gate.advantage, gate.logit, gate.sparsity))
    return Targets.of(texts, device), Targets.of(gates, device)
