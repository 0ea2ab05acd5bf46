"""A guard against measuring a model whose weights have diverged."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass

from critswarm.backends.protocols import Prompt, Sample, Sampler
from critswarm.errors import UserError
from critswarm.tokens import Tokens


@dataclass(frozen=True)
class FiniteSampler:
    """A sampler that refuses a logit that is not finite.

    A gate that is NaN stays shut, so diverged weights would otherwise be measured as a quiet swarm.
    """

    sampler: Sampler

    @property
    def capacity(self) -> int:
        return self.sampler.capacity

    def forget(self) -> None:
        self.sampler.forget()

    def token_logits(self, prompts: Sequence[Tokens], token: int, agents: Sequence[int] = ()) -> list[float]:
        logits = self.sampler.token_logits(prompts, token, agents)
        if not all(map(math.isfinite, logits)):
            raise UserError("the model's output is not finite: training diverged. Try a lower learning rate")
        return logits

    def generate(
        self, prompts: Sequence[Prompt], max_tokens: int, stop: Set[int], temperature: float
    ) -> list[Sample]:
        return self.sampler.generate(prompts, max_tokens, stop, temperature)
