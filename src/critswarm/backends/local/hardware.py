"""Choose the device and the precision."""

import torch

from critswarm.config.schema import ModelConfig
from critswarm.errors import UserError


def choose_device(config: ModelConfig) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if config.device == "auto":
        return torch.device(next(name for name, present in available.items() if present))
    if not available[config.device]:
        raise UserError(f"model.device = {config.device}, but torch finds no such device on this machine")
    return torch.device(config.device)


def choose_dtype(config: ModelConfig, device: torch.device) -> torch.dtype:
    """bf16 only where the hardware has it: emulated, it is far slower than fp32."""
    if config.precision != "auto":
        return torch.bfloat16 if config.precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32
