"""Every setting with its type and range. The values come from the presets."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


T = TypeVar("T")
_Number = Annotated[T, BeforeValidator(_not_a_flag)]
Count = Annotated[_Number[int], Field(ge=0)]
Size = Annotated[_Number[int], Field(ge=1)]
Weight = Annotated[_Number[float], Field(ge=0)]
Positive = Annotated[_Number[float], Field(gt=0)]
Share = Annotated[_Number[float], Field(ge=0, le=1)]
Probability = Annotated[_Number[float], Field(gt=0, lt=1)]
Choices = Annotated[
    tuple[T, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,)),
    PlainSerializer(lambda values: values[0] if len(values) == 1 else list(values)),
]
"""One value, or a list of them."""


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelConfig(_Section):
    name: Annotated[str, Field(min_length=1)]
    trust_remote_code: bool
    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "fp32", "bf16"]
    threads: Count
    context: Size
    instructions: Literal["brief", "full"]
    lora_rank: Size
    lora_alpha: Size
    lora_targets: Choices[str]
    cache_mb: Size
    batch_tokens: Size


class TaskConfig(_Section):
    generator: Annotated[str, Field(min_length=1)]
    corpus: str
    corpus_tokens: Choices[Size]
    slots: Choices[Annotated[int, Field(ge=2, le=4)]]
    decoys: Choices[Annotated[Count, Field(le=64)]]
    lookalikes: Annotated[Count, Field(le=1024)]
    linkage: Literal["star", "chain"]
    depth: tuple[Share, Share]
    reads: Literal["query", "span", "both"]
    window: Size
    budget: Choices[Positive]
    budget_unit: Literal["windows", "share"]
    matcher: Annotated[str, Field(min_length=1)]
    success_reward: Weight
    slot_reward: Weight
    read_cost: Share


class SwarmConfig(_Section):
    agents: Choices[Size]
    degree: Choices[Size]
    topology: Annotated[str, Field(min_length=1)]
    max_steps: Size
    turns_per_agent: Size
    gate_threshold: Probability
    gate_temperature: Weight
    gate_bias: _Number[float]
    thinking: bool
    temperature: Positive
    block_tokens: Size


class CreditConfig(_Section):
    leaves: Literal["cheap", "counterfactual"]
    leaf_steps: Size
    leaf_similarity: Share
    all_edges_share: Share
    sharpness: Weight
    episode_weight: Weight


class LossConfig(_Section):
    clip: Probability
    kl: Weight
    text_kl: Weight
    exact_kl: bool
    mi: Weight
    mi_temperature: Positive
    critic_rank: Size
    critic_learning_rate: Positive
    sparsity: Weight


class WarmStartConfig(_Section):
    steps: Count
    relay_rate: Probability
    learning_rate: Positive
    sequences: Size


class TrainConfig(_Section):
    phase_steps: tuple[Count, Count, Count, Count]
    hold: Count
    on_unmet: Literal["continue", "stop"]
    solo_corpus_tokens: Size
    mixed_agents: Choices[Size]
    group_size: Size
    groups: Size
    updates: Size
    learning_rate: Positive
    max_grad_norm: Positive
    check_every: Size
    check_tasks: Size
    diagnose_every: Size
    diagnose_episodes: Count
    checkpoint_every: Size
    keep_checkpoints: Size


class EvalConfig(_Section):
    tasks: Size
    seed: Count
    sizes: Choices[Annotated[int, Field(ge=2)]]
    size_tasks: Count
    probes: Count
    probe_turns: Size
    probe_steps: Size
    bootstrap: Count


class LogConfig(_Section):
    tensorboard: bool
    wandb: str


class Config(_Section):
    seed: Count
    model: ModelConfig
    task: TaskConfig
    swarm: SwarmConfig
    credit: CreditConfig
    loss: LossConfig
    warm_start: WarmStartConfig
    train: TrainConfig
    eval: EvalConfig
    log: LogConfig
