"""One adapter on the service, with its optimiser."""

import uuid
from collections.abc import Mapping
from typing import Any, Literal

import tinker
import torch
from torch import Tensor

from critswarm.backends.protocols import TextTarget, Trajectory
from critswarm.backends.tinker.rows import Row, Rows
from critswarm.backends.tinker.sampler import TinkerSampler
from critswarm.backends.tinker.service import Service
from critswarm.errors import UserError

PREFIX = "critswarm-"


class RemoteModel:
    def __init__(self, client: Any, service: Service) -> None:
        self._client, self._service = client, service
        self._sampler: TinkerSampler | None = None
        self._sequences = 0
        """How many have added to the gradient since the last update."""

    def sampler(self) -> TinkerSampler:
        """Always of the current weights: sampling from an older snapshot makes SkyRL train on from it."""
        if self._sampler is None:
            client = self._service.connection.call(self._client.save_weights_and_get_sampling_client)
            self._sampler = TinkerSampler(client, self._service)
        return self._sampler

    def logprobs(self, rows: Rows) -> Tensor:
        """Of every row's targets, end to end."""
        if not rows.rows:
            return torch.zeros(0, dtype=torch.float64)
        data = [_datum(row, weights=[0.0] * len(row.inputs)) for row in rows.rows]
        self._service.meter.charge(trained_tokens=rows.tokens)
        result = self._service.connection.call(lambda: self._client.forward(data, "cross_entropy"))
        found = [output["logprobs"].data for output in result.loss_fn_outputs]
        if list(map(len, found)) != rows.lengths:
            raise UserError("the server did not return one log-probability for each target token")
        return torch.tensor([logprob for row in found for logprob in row], dtype=torch.float64)

    def sums_losses(self) -> bool:
        """Ask with one token that has no gradient. Tinker reports the sum, and SkyRL's JAX server nothing."""
        rows, zero = Rows([Trajectory((0, 0), [TextTarget(1, 2, 0.0)])], 0), torch.zeros(1)
        metrics = self._accumulate(rows, zero, zero)
        if metrics and "loss:sum" not in metrics:
            raise UserError(
                "this server does not report loss:sum, so how it weights tokens and sequences is unknown. "
                "critswarm trains on Tinker, and on SkyRL with --backend jax"
            )
        return bool(metrics)

    def update(self, rows: Rows, logprobs: Tensor, gradient: Tensor, adam: Any, sums: bool) -> float | None:
        """One step down `gradient`, which is the loss's at `logprobs`. Returns the norm, if it is told."""
        if not rows.rows:
            return None
        if not sums:
            # SkyRL averages over each sequence's positions, and then over the sequences.
            lengths = torch.tensor(rows.lengths)
            gradient = gradient * lengths.repeat_interleave(lengths) * (self._sequences + len(lengths))
        self._accumulate(rows, logprobs, gradient)
        # Not sent along with the gradient: if part of that failed, the update would still be made.
        self._sampler, self._sequences = None, 0
        metrics = self._service.connection.call(lambda: self._client.optim_step(adam)).metrics or {}
        norms = (value for name, value in metrics.items() if "/grad_norm" in name or "grad_l2" in name)
        return next(norms, None)

    def _accumulate(self, rows: Rows, logprobs: Tensor, gradient: Tensor) -> Mapping[str, float]:
        """At a ratio of 1, importance sampling's gradient at a log-probability is minus its advantage.

        The SDK's custom loss puts that gradient into cross-entropy's weights instead. SkyRL divides by
        their sum, which can be 0 or negative.
        """
        pieces = zip(rows.rows, logprobs.split(rows.lengths), (-gradient).split(rows.lengths), strict=True)
        data = [_datum(row, logprobs=old.tolist(), advantages=gain.tolist()) for row, old, gain in pieces]
        self._service.meter.charge(trained_tokens=rows.tokens)
        self._sequences += len(data)
        call = self._service.connection.call
        return dict(call(lambda: self._client.forward_backward(data, "importance_sampling")).metrics)

    def store(self, kind: Literal["state", "sampler"], ttl_seconds: int | None = None) -> str:
        """The address of a new copy: a state with the optimiser's, or weights to sample from."""
        save = self._client.save_state if kind == "state" else self._client.save_weights_for_sampler
        name = f"{PREFIX}{uuid.uuid4().hex}"
        return str(self._service.connection.call(lambda: save(name, ttl_seconds=ttl_seconds)).path)


def _datum(row: Row, **values: list[float]) -> Any:
    shape = [len(row.inputs)]
    inputs = {
        name: tinker.TensorData(data=data, dtype="float32", shape=shape) for name, data in values.items()
    }
    inputs["target_tokens"] = tinker.TensorData(data=list(row.targets), dtype="int64", shape=shape)
    return tinker.Datum(model_input=tinker.ModelInput.from_ints(list(row.inputs)), loss_fn_inputs=inputs)
