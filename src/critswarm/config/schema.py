"""Every setting with its type and range. The values come from the presets.

A stored config is read without the presets. So a setting that is added later needs a default here, and
that default must do what critswarm did before the setting existed.
"""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it contains a NUL character")
    return text


MOST_AGENTS = 10_000
MOST_TOKENS = 10**9

T = TypeVar("T")
Text = Annotated[str, AfterValidator(_no_nul)]
Name = Annotated[Text, Field(min_length=1)]
_Number = Annotated[T, BeforeValidator(_not_a_flag)]
Count = Annotated[_Number[int], Field(ge=0, lt=2**63)]
Size = Annotated[_Number[int], Field(ge=1, lt=2**63)]
Agents = Annotated[Size, Field(le=MOST_AGENTS)]
Length = Annotated[Size, Field(le=MOST_TOKENS)]
Weight = Annotated[_Number[float], Field(ge=0)]
Positive = Annotated[_Number[float], Field(gt=0)]
Share = Annotated[_Number[float], Field(ge=0, le=1)]
Probability = Annotated[_Number[float], Field(gt=0, lt=1)]
Choices = Annotated[
    tuple[T, ...],
    Field(min_length=1, max_length=100),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,)),
    PlainSerializer(lambda values: values[0] if len(values) == 1 else list(values)),
]
"""One value, or a list of them."""


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelConfig(_Section):
    name: Name
    trust_remote_code: bool = False
    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "fp32", "bf16"]
    threads: Annotated[Count, Field(le=4096)]
    context: Size
    instructions: Literal["brief", "full"]
    lora_rank: Annotated[Size, Field(le=4096)]
    lora_alpha: Size
    lora_targets: Choices[str]
    cache_mb: Size
    batch_tokens: Size


class TaskConfig(_Section):
    generator: Name = "needle"
    corpus: Text
    corpus_tokens: Choices[Length]
    slots: Choices[Annotated[int, Field(ge=2, le=4)]]
    decoys: Choices[Annotated[Count, Field(le=64)]]
    lookalikes: Annotated[Count, Field(le=1024)]
    linkage: Literal["star", "chain"]
    depth: tuple[Share, Share]
    reads: Literal["query", "span", "both"]
    window: Size
    budget: Choices[Annotated[Positive, Field(le=MOST_TOKENS)]]
    budget_unit: Literal["windows", "share"]
    matcher: Name
    success_reward: Weight
    slot_reward: Weight
    read_cost: Share


class SwarmConfig(_Section):
    agents: Choices[Agents]
    degree: Choices[Size]
    topology: Name = "random_regular"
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
    solo_corpus_tokens: Length
    mixed_agents: Choices[Agents]
    group_size: Size
    groups: Size
    updates: Size
    learning_rate: Positive
    decay_after: Count = 0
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
    sizes: Choices[Annotated[int, Field(ge=2, le=MOST_AGENTS)]]
    size_tasks: Count
    probes: Count
    probe_turns: Size
    probe_steps: Size
    bootstrap: Count


class LogConfig(_Section):
    tensorboard: bool = False
    wandb: Text = ""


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
    log: LogConfig = LogConfig()
