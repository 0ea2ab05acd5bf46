"""The learner on Tinker. The loss is computed here, and the service gets its gradient at each token."""

import json
from collections.abc import Sequence
from pathlib import Path

import tinker
from torch import Tensor

from critswarm.backends import optimiser
from critswarm.backends.objectives import losses_of_step
from critswarm.backends.protocols import Batch, Sampler, StepLosses, Trajectory
from critswarm.backends.tinker.errors import Failed
from critswarm.backends.tinker.model import STORED_PREFIX, RemoteModel
from critswarm.backends.tinker.objectives import imitation_gradient, policy_gradient
from critswarm.backends.tinker.rows import Rows
from critswarm.backends.tinker.service import Service
from critswarm.backends.tinker.substitutes import substitutes
from critswarm.config.schema import Config
from critswarm.errors import Paused, UserError

_ADDRESSES = "tinker.json"
_TEMPORARY_SECONDS = 7 * 24 * 3600
"""When the service drops a temporary state, should this process be killed before it deletes it."""


class TinkerLearner:
    """The `Learner` on Tinker: two adapters on the service, the policy and its reference."""

    def __init__(self, service: Service, config: Config) -> None:
        self._service = service
        self._config = config
        self._policy = RemoteModel(service.new_client(), service)
        self._frozen: RemoteModel | None = None
        self._sums_losses = self._policy.sums_losses()
        self._temporary_states: list[str] = []
        self._updating = False
        """Whether a step has begun to change the weights, and has not been seen to end."""

    def describe(self) -> dict[str, str]:
        return {
            "name": "tinker",
            "sdk": tinker.__version__,
            "loss_reduction": "sum" if self._sums_losses else "mean, which is undone",
            "substitutes": "; ".join(substitutes(self._config, self._sums_losses)),
        }

    def sampler(self, reference: bool = False) -> Sampler:
        model = self._reference() if reference else self._policy
        return model.sampler()

    def imitate(
        self, trajectories: Sequence[Trajectory], speak: int, learning_rate: float
    ) -> dict[str, float]:
        rows = Rows(trajectories, speak)
        self._service.meter.require(rows.imitation_cost())
        self._require_known_weights()
        logprobs = self._policy.logprobs(rows)
        gradient, losses = imitation_gradient(rows, logprobs)
        norm = self._update(rows, logprobs, gradient, learning_rate)
        self._updating = False
        return losses if norm is None else {**losses, "grad_norm": norm}

    def freeze_reference(self) -> None:
        """The trained model becomes the reference, and a copy without its optimiser trains on."""
        state = self._policy.store("state", _TEMPORARY_SECONDS)
        self._temporary_states.append(state)
        copy = self._restored(state, with_optimiser=False)
        self._frozen = self._policy
        self._policy = copy

    def step(self, batch: Batch, decay: float = 1.0) -> StepLosses:
        train = self._config.train
        rows = Rows(batch.trajectories, batch.speak)
        # The cap must not fall between two updates of one step.
        self._service.meter.require(rows.step_cost(train.updates))
        self._require_known_weights()
        reference = self._reference().logprobs(rows)
        updates = []
        for _ in range(train.updates):
            logprobs = self._policy.logprobs(rows)
            gradient, losses = policy_gradient(rows, logprobs, reference, batch, self._config.loss)
            losses["grad_norm"] = self._update(rows, logprobs, gradient, decay * train.learning_rate)
            updates.append(losses)
        self._updating = False
        return losses_of_step(updates)

    def information(self, batch: Batch) -> list[float]:
        raise UserError("Tinker returns no hidden states, so the MI term needs loss.mi_form = reward")

    def gradient_norm(self, batch: Batch) -> None:
        """The service cannot drop a gradient, so none can be measured without training on it."""

    def usage(self) -> dict[str, float]:
        return self._service.connection.take() | self._service.meter.take()

    def save(self, folder: Path) -> None:
        """Each checkpoint has its own copy of the reference, so that removing one harms no other."""
        self._require_known_weights()
        self._service.connection.try_again()
        states = {"policy": self._policy.store("state")}
        if self._frozen:
            states["reference"] = self._frozen.store("state")
        _write_addresses(folder, states)

    def load(self, folder: Path) -> None:
        states = _read_addresses(folder)
        frozen = None
        try:
            policy = self._restored(states["policy"], with_optimiser=True)
            if "reference" in states:
                frozen = self._restored(states["reference"], with_optimiser=False)
        except Failed as error:
            raise _not_restored(folder, error) from None
        self._policy = policy
        self._frozen = frozen
        self._updating = False

    def load_weights(self, folder: Path) -> None:
        try:
            self._policy = self._restored(_read_addresses(folder)["policy"], with_optimiser=False)
        except Failed as error:
            raise _not_restored(folder, error) from None

    def discard(self, folder: Path) -> None:
        try:
            states = _read_addresses(folder)
        except (OSError, ValueError):  # A damaged checkpoint is pruned like any other.
            return
        for state in states.values():
            name = state.rpartition("/")[2]
            if name.startswith(STORED_PREFIX):  # Never delete what critswarm did not store.
                self._service.delete(state)

    def export_adapter(self, folder: Path) -> None:
        _write_addresses(folder, {"sampler": self._policy.store("sampler")})

    def close(self) -> None:
        self._service.close(self._temporary_states)

    def _reference(self) -> RemoteModel:
        """Without a warm start it is the base model, which is made when it is first needed."""
        if self._frozen is None:
            self._frozen = RemoteModel(self._service.new_client(), self._service)
        return self._frozen

    def _restored(self, state: str, with_optimiser: bool) -> RemoteModel:
        return RemoteModel(self._service.restored_client(state, with_optimiser), self._service)

    def _update(self, rows: Rows, logprobs: Tensor, gradient: Tensor, learning_rate: float) -> float | None:
        """One update of the policy. The caller clears `_updating` after its last."""
        adam = tinker.AdamParams(
            learning_rate=learning_rate,
            beta1=optimiser.BETAS[0],
            beta2=optimiser.BETAS[1],
            eps=optimiser.EPSILON,
            weight_decay=optimiser.WEIGHT_DECAY,
            grad_clip_norm=self._config.train.max_grad_norm,
        )
        self._updating = True
        return self._policy.update(rows, logprobs, gradient, adam, self._sums_losses)

    def _require_known_weights(self) -> None:
        """If the weights of an unfinished step were saved, resuming would take that step on top of them."""
        if self._updating:
            raise Paused("an update on Tinker was cut off, so only a checkpoint has weights that are known")


def _not_restored(folder: Path, error: Failed) -> UserError:
    return UserError(f"the service cannot restore the weights that {folder} names: {error}")


def _write_addresses(folder: Path, addresses: dict[str, str]) -> None:
    (folder / _ADDRESSES).write_text(json.dumps(addresses, indent=2) + "\n", encoding="utf-8", newline="\n")


def _read_addresses(folder: Path) -> dict[str, str]:
    content = json.loads((folder / _ADDRESSES).read_text(encoding="utf-8"))
    return {name: str(address) for name, address in dict(content).items()}
