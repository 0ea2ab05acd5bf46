"""Count the tokens and the arithmetic of a model's passes. It slows them down, so no timed run counts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from critswarm.backends.local import lanes
from critswarm.backends.local.network import Network
from critswarm.backends.local.packing import Pack
from critswarm.backends.local.prefix_tree import Branch

_LEFT_FACTOR = {"mm": 0, "addmm": 1, "addmm_": 1, "linear": 0, "matmul": 0}
"""The operators that multiply by a matrix, and which of their arguments is the other factor."""


@dataclass
class Counts:
    """What went through a model."""

    tokens: int = 0
    """Positions, padding included."""
    flops: float = 0.0
    """In the model's weight matrices alone, the adapter's included."""
    _lock: Lock = field(default_factory=Lock)

    def add(self, tokens: int = 0, flops: float = 0.0) -> None:
        with self._lock:
            self.tokens += tokens
            self.flops += flops


@contextmanager
def counting_modules(counts: Counts, models: Sequence[nn.Module]) -> Iterator[None]:
    """Count the calls of the models' own embedding and linear layers, from any thread."""

    def count_tokens(layer: nn.Embedding, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        counts.add(tokens=inputs[0].numel())

    def count_flops(layer: nn.Linear, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        products = 1
        if torch.is_grad_enabled():
            # The backward pass takes one more product for the input, and one for a trained weight.
            products += sum(tensor.requires_grad for tensor in (inputs[0], layer.weight))
        counts.add(flops=2 * products * output.numel() * layer.in_features)

    with ExitStack() as hooks:
        for model in models:
            # A later embedding is of positions.
            embedding = next(layer for layer in model.modules() if isinstance(layer, nn.Embedding))
            hooks.enter_context(embedding.register_forward_hook(count_tokens))
            for layer in model.modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(layer.register_forward_hook(count_flops))
        yield


@contextmanager
def counting_networks(counts: Counts) -> Iterator[None]:
    """Count the passes of every `Network` and all matrix products, whatever modules they bypass."""
    side_by_side = lanes.side_by_side
    uncounted = Network.states

    def counted(network: Network, branches: Sequence[Branch], *args: Any, **kwargs: Any) -> Tensor:
        states = uncounted(network, branches, *args, **kwargs)
        padded = len(branches) * max(len(branch.tokens) for branch in branches)
        counts.add(tokens=len(states) if network.shares_prefixes else padded)
        return states

    def counted_lanes(work: Callable[[Pack], Any], *args: Any) -> Iterator[Any]:
        def in_its_thread(pack: Pack) -> Any:
            with _MatrixProducts(counts):
                return work(pack)

        return side_by_side(in_its_thread, *args)

    with (
        mock.patch.object(Network, "states", counted),
        mock.patch.object(lanes, "side_by_side", counted_lanes),
        _MatrixProducts(counts),
    ):
        yield


class _MatrixProducts(TorchDispatchMode):
    """Counts the FLOPs of products with a matrix. Attention's are batched, and so are left out."""

    def __init__(self, counts: Counts) -> None:
        TorchDispatchMode.__init__(self)
        self._counts = counts

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        output = operator(*args, **(kwargs or {}))
        left = _LEFT_FACTOR.get(operator.overloadpacket.__name__)
        if left is not None and args[left + 1].ndim == 2:
            self._counts.add(flops=2 * output.numel() * args[left].shape[-1])
        return output
