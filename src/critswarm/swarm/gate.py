"""The rule that turns a policy's logit into the decision to speak."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Gate:
    threshold: float = 0.5
    temperature: float = 1.0
    bias: float = 0.0

    @property
    def offset(self) -> float:
        """The gate opens with probability σ((ℓ + offset) / temperature)."""
        return self.bias - math.log(self.threshold / (1 - self.threshold))

    @property
    def random(self) -> bool:
        """Whether the outcome has a probability that training can move."""
        return self.temperature > 0 and math.isfinite(self.bias)

    def opens(self, logit: float, noise: float) -> bool:
        """σ(ℓ + bias + T·ε) > τ. An infinite bias or noise forces the outcome."""
        if math.isinf(self.bias) or math.isinf(noise):
            return (self.bias if math.isinf(self.bias) else noise) > 0
        return logit + self.offset + self.temperature * noise > 0


SHUT = Gate(bias=-math.inf)
