"""The InfoNCE critic, which tells a broadcast's child from unrelated broadcasts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from critswarm.backends.protocols import Edge

_MAX_PARAMETERS = 1 << 20


class Critic(torch.nn.Module):
    """Scores z_Pᵀ W z_C / T, W low-rank. States have unit length, so T means the same in any model."""

    def __init__(self, width: int, rank: int, temperature: float, seed: int) -> None:
        super().__init__()
        rank = min(rank, width, _MAX_PARAMETERS // (2 * width))
        # Small enough that the first scores are nearly equal, and not 0, which would pass no gradient.
        spread = (0.3 * temperature / rank**0.5) ** 0.5
        initial = spread * torch.randn((2, width, rank), generator=torch.Generator().manual_seed(seed))
        self.factors, self.temperature = torch.nn.Parameter(initial), temperature

    def forward(self, states_BD: Tensor, edges: Sequence[Edge]) -> tuple[Tensor, Tensor]:
        """Each edge's InfoNCE loss, and its estimate Î = log(1 + negatives) − loss."""
        as_parent_BR, as_child_BR = torch.nn.functional.normalize(states_BD.float(), dim=1) @ self.factors
        candidates_EB = torch.zeros((len(edges), len(states_BD)), dtype=torch.bool)
        for row, edge in enumerate(edges):
            candidates_EB[row, [edge.child, *edge.negatives]] = True
        candidates_EB = candidates_EB.to(states_BD.device)
        parents, children = torch.tensor([(e.parent, e.child) for e in edges], device=states_BD.device).T
        scores_EB = as_parent_BR[parents] @ as_child_BR.T / self.temperature
        losses = torch.nn.functional.cross_entropy(
            scores_EB.masked_fill(~candidates_EB, -torch.inf), children, reduction="none"
        )
        return losses, candidates_EB.sum(1).log() - losses.detach()
