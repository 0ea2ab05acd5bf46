"""What a run does instead, where Tinker cannot honour a setting."""

from critswarm.config.schema import Config, ModelConfig
from critswarm.errors import UserError

_PARTS = {"attention": ("q_proj", "k_proj", "v_proj", "o_proj"), "MLP": ("gate_proj", "up_proj", "down_proj")}


def adapted_parts(config: ModelConfig) -> list[str]:
    """Tinker adapts all of the attention or none of it, and likewise the MLP."""
    if config.lora_targets == ("auto",):
        return list(_PARTS)
    known = [name for names in _PARTS.values() for name in names]
    if unknown := [name for name in config.lora_targets if name not in known]:
        raise UserError(f"model.lora_targets: Tinker cannot adapt {unknown[0]}. It has {', '.join(known)}")
    return [part for part, names in _PARTS.items() if set(names) & set(config.lora_targets)]


def substitutes(config: Config, sums: bool) -> list[str]:
    """`sums` is false for SkyRL's JAX server."""
    model = config.model
    parts = " and ".join(adapted_parts(model) if sums else _PARTS)
    found = [
        f"the service sets LoRA's alpha, in place of model.lora_alpha = {model.lora_alpha}",
        f"every projection of the {parts} is adapted, in place of model.lora_targets",
        "the service chooses its device, precision, cache and batches",
        "the MI term takes its reward form",
        "the adapter stays with the service, and adapter/ holds its address",
    ]
    if config.loss.exact_kl:
        found.append("the text's KL is estimated from the sampled tokens, in place of loss.exact_kl")
    if not sums:
        found.append("this server does not clip the gradient to train.max_grad_norm")
    return found
