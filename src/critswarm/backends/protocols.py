"""The two protocols of a back end, and the token-level data that crosses them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from critswarm.tokens import Tokens


@dataclass(frozen=True, slots=True)
class Prompt:
    tokens: Tokens
    seed: int
    agent: int = 0
    """Who is asking. It matters only where each agent has its own adapter."""


@dataclass(frozen=True, slots=True)
class Sample:
    """The tokens as they were drawn, with the one that stopped them."""

    tokens: Tokens
    logprobs: tuple[float, ...]


class Sampler(Protocol):
    @property
    def capacity(self) -> int:
        """How many tokens of context it can remember between calls."""

    def token_logits(self, prompts: Sequence[Tokens], token: int, agents: Sequence[int] = ()) -> list[float]:
        """log(p / (1 − p)), where p is the probability that `token` follows the prompt.

        `agents` says whose each prompt is, if not agent 0's.
        """

    def generate(
        self, prompts: Sequence[Prompt], max_tokens: int, stop: Set[int], temperature: float
    ) -> list[Sample]:
        """Sample from the whole distribution. A temperature of 0 is greedy."""


@dataclass(frozen=True, slots=True)
class TextTarget:
    """A block of text: the tokens `start:end` of its sequence."""

    start: int
    end: int
    weight: float
    """The block's weight in the loss, which its tokens share equally."""
    advantage: float = 0.0
    logprobs: tuple[float, ...] = ()
    kind: str = ""


@dataclass(frozen=True, slots=True)
class GateTarget:
    """The decision at token `position`, with the logit that the sampler or the teacher gave it."""

    position: int
    logit: float
    opened: bool
    weight: float
    advantage: float = 0.0
    sparsity: float = 0.0
    """The weight of σ(ℓ) in the sparsity term."""


@dataclass(slots=True)
class Trajectory:
    """One context as an agent really had it. Only its targets are trained on."""

    tokens: Tokens = ()
    texts: list[TextTarget] = field(default_factory=list)
    gates: list[GateTarget] = field(default_factory=list)
    agent: int = 0


@dataclass(frozen=True)
class Edge:
    """A parent, its child and the negatives, as indices into `Batch.broadcasts`."""

    parent: int
    child: int
    negatives: tuple[int, ...]
    weight: float
    """Its weight within its group, divided by the number of groups."""
    group: int = 0


@dataclass(frozen=True)
class Batch:
    trajectories: Sequence[Trajectory]
    speak: int
    gate_offset: float
    gate_temperature: float
    """A gate opened with probability σ((ℓ + offset) / temperature). 0 means that it was not random."""
    mi_weight: float = 0.0
    sparsity_weight: float = 0.0
    broadcasts: Sequence[tuple[int, int]] = ()
    """The trajectory and position of the token that opens each broadcast."""
    edges: Sequence[Edge] = ()
    messages: Sequence[str] = ()
    """The text of each broadcast."""
    groups: int = 1


class Learner(Protocol):
    def describe(self) -> Mapping[str, str]:
        """What the run's record should say about this back end."""

    def imitate(
        self, trajectories: Sequence[Trajectory], speak: int, learning_rate: float
    ) -> Mapping[str, float]:
        """One supervised update. A gate's label is σ(logit)."""

    def freeze_reference(self) -> None:
        """End the warm start: the current weights become the reference, and the optimiser starts afresh."""

    def step(self, batch: Batch, decay: float = 1.0) -> Mapping[str, float | None]:
        """Update on one batch of experience, at `decay` times the adapter's learning rate."""

    def information(self, batch: Batch) -> list[float]:
        """The critic's estimate Î for each edge of the batch. Nothing is trained."""

    def gradient_norm(self, batch: Batch) -> float | None:
        """The norm of the adapter's gradient, or None if the back end cannot tell. Nothing is trained."""

    def usage(self) -> Mapping[str, float]:
        """What a remote service was asked since the last call: `requests`, `retries`, `queue_seconds`, ..."""

    def sampler(self, reference: bool = False) -> Sampler:
        """A sampler with the current weights, or the warm start's. It is valid until the next call."""

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...

    def discard(self, folder: Path) -> None:
        """Free whatever a checkpoint holds outside its folder, which is about to be removed."""

    def export_adapter(self, folder: Path) -> None: ...

    def close(self) -> None:
        """End connections and workers. Nothing may be called afterwards."""
