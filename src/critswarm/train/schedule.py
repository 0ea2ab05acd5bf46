"""Where a run is in its phases. This is all the state that a checkpoint needs beside the learner's."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from critswarm.config.schema import TrainConfig

PHASES = 4


@dataclass
class Schedule:
    step: int = 0
    phase_step: int = 0
    held_since: int | None = None
    """The first of the unbroken checks at which the criterion was met."""
    ended: list[dict[str, Any]] = field(default_factory=list)
    stopped: bool = False

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return cls(**values)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def phase(self) -> int:
        return len(self.ended)

    @property
    def finished(self) -> bool:
        return self.stopped or self.phase == PHASES

    def advance(self) -> None:
        self.step += 1
        self.phase_step += 1

    def check_due(self, config: TrainConfig) -> bool:
        return self.phase_step % config.check_every == 0 or self._at_cap(config)

    def accept(self, met: bool | None, sentence: str, config: TrainConfig) -> None:
        """Take a check's result, and end the phase if the criterion has held or the cap is reached."""
        if not met:
            self.held_since = None
        elif self.held_since is None:
            self.held_since = self.step
        if self.held_since is not None and self.step - self.held_since >= config.hold:
            self.end("met", sentence)
        elif self._at_cap(config):
            if met:
                sentence += f" It had not yet held for {config.hold} steps."
            self.end("not measured" if met is None else "not met", sentence)
            self.stopped = config.on_unmet == "stop"

    def end(self, status: str, sentence: str) -> None:
        self.ended.append(
            {"phase": self.phase, "steps": self.phase_step, "status": status, "sentence": sentence}
        )
        self.phase_step, self.held_since = 0, None

    def _at_cap(self, config: TrainConfig) -> bool:
        return self.phase_step >= config.phase_steps[self.phase]
