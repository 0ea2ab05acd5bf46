"""The LoRA adapter on a frozen model, and the merged copy of the model that samples."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor

from critswarm.backends.local.router import Router
from critswarm.config.schema import ModelConfig
from critswarm.errors import UserError

_LLAMA_TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "up_proj", "down_proj"]


class Adapter:
    """One LoRA adapter for the swarm, which PEFT puts into the given model's own layers."""

    router: Router | None = None
    """Only a model with several adapters has one."""

    def __init__(self, model: Any, config: ModelConfig, seed: int, fused: bool) -> None:
        """`fused` replaces the forward pass of PEFT's layers with a faster one."""
        self.merged = _copy_sharing_weights(model)
        """The copy that samples. It shares the model's weights, except those that `merge` replaces."""
        lora = LoraConfig(
            r=config.lora_rank,
            lora_alpha=config.lora_alpha,
            target_modules=_target_modules(model, config),
            # GPT-2's Conv1D is a linear layer that stores its weight transposed.
            fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in model.modules()),
            task_type="CAUSAL_LM",
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._peft = get_peft_model(model, lora).eval()

        self._layers: dict[str, Any] = {
            name: module for name, module in model.named_modules() if isinstance(module, LoraLayer)
        }
        for layer in self._layers.values():
            layer.cast_input_dtype_enabled = False  # Autocast does it, and in the faster direction.
            if fused and type(layer.get_base_layer()) is torch.nn.Linear:
                layer.forward = partial(_fused_forward, layer)
        self.parameters: dict[str, Tensor] = {
            name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad
        }

    @property
    def merged_parameters(self) -> int:
        """How many weights the sampling copy has of its own."""
        return sum(layer.get_base_layer().weight.numel() for layer in self._layers.values())

    def snapshot(self) -> dict[str, Tensor]:
        """A copy of the weights, which training leaves alone."""
        return {name: parameter.detach().clone() for name, parameter in self.parameters.items()}

    @torch.no_grad()
    def take(self, factors: Mapping[str, Tensor]) -> None:
        """Copy in another adapter's factors, by names such as `LAYER.lora_A.weight`. All must fit."""
        own = {
            f"{name}.{factor}.weight": getattr(layer, factor)["default"].weight
            for name, layer in self._layers.items()
            for factor in ("lora_A", "lora_B")
        }
        if own.keys() != factors.keys():
            name = min(own.keys() ^ factors.keys())
            has = "lacks" if name in own else "has a further weight,"
            raise UserError(f"the adapter does not fit model.name and model.lora_targets: it {has} {name}")
        for name, weight in own.items():
            if factors[name].shape != weight.shape:
                shapes = f"{list(factors[name].shape)}, not {list(weight.shape)}"
                raise UserError(f"the adapter does not fit model.name: its {name} has the shape {shapes}")
            if not factors[name].isfinite().all():
                raise UserError(f"the adapter is damaged: its {name} is not finite")
            weight.copy_(factors[name])

    @contextmanager
    def holding(self, weights: Mapping[str, Tensor]) -> Iterator[None]:
        """Run with other adapter weights for a while. It leaves gradients and optimiser state alone."""
        own = {name: parameter.data for name, parameter in self.parameters.items()}
        try:
            for name, parameter in self.parameters.items():
                parameter.data = weights[name]
            yield
        finally:
            for name, parameter in self.parameters.items():
                parameter.data = own[name]

    @torch.no_grad()
    def merge(self) -> None:
        """Fold the adapter into the sampling copy. Frozen weights are only read, so no error builds up."""
        for name, layer in self._layers.items():
            frozen = layer.get_base_layer().weight
            weight = (frozen.float() + layer.get_delta_weight("default")).to(frozen.dtype)
            self.merged.get_submodule(name).weight = torch.nn.Parameter(weight, requires_grad=False)

    def end_warm_start(self) -> None:
        """Give every agent what the warm start taught. With one adapter, they have it already."""

    def export(self, folder: Path) -> None:
        """Write the adapter in PEFT's format."""
        lora: Any = self._peft.peft_config["default"]
        lora.target_modules = sorted(lora.target_modules)  # A set's order differs from process to process.
        self._peft.save_pretrained(str(folder), save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # PEFT's model card is an empty form.


def _copy_sharing_weights(model: Any) -> Any:
    already_copied = {id(parameter): parameter for parameter in model.parameters()}
    return copy.deepcopy(model, already_copied)


def _fused_forward(layer: Any, inputs: Tensor) -> Tensor:
    """PEFT's sum of the frozen layer and the adapter, with two passes fewer over the activations."""
    rows = inputs.flatten(0, -2)
    up = layer.lora_B["default"].weight * layer.scaling["default"]
    outputs: Tensor = torch.addmm(layer.base_layer(rows), layer.lora_A["default"](rows), up.T)
    return outputs.view(*inputs.shape[:-1], -1)


def _target_modules(model: Any, config: ModelConfig) -> list[str] | str:
    """The layers that `model.lora_targets` names, as PEFT takes them."""
    names = {
        path.rpartition(".")[2]
        for path, module in model.base_model.named_modules()
        if type(module).__name__ in ("Linear", "Conv1D")
    }
    if config.lora_targets == ("auto",):
        return _LLAMA_TARGETS if names.issuperset(_LLAMA_TARGETS) else "all-linear"
    for name in config.lora_targets:
        if name not in names:
            raise UserError(
                f"model.lora_targets: {config.name} has no layer {name}. It has {', '.join(sorted(names))}"
            )
    return list(config.lora_targets)
