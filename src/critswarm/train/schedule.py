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
    held_before_cap: int | None = None
    """What `held_since` would be, had the last phase not ended at its cap."""
    warm_step: int | None = None
    """The steps of the warm start that are done, or None once it is over."""
    unlogged: dict[str, Any] | None = None
    """The metrics of a step that has been learned from, but not yet checked and logged."""
    good: str | None = None
    """The newest checkpoint at which success had not fallen. It is spared when others are removed."""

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
        return self.warm_step is None and (self.stopped or self.phase == PHASES)

    @property
    def logged(self) -> int:
        return self.step - bool(self.unlogged)

    @property
    def checkpoint_name(self) -> str:
        if self.warm_step is not None:
            return f"warm-{self.warm_step:08d}"
        return f"step-{self.step:08d}" + "-unlogged" * bool(self.unlogged)

    def settle(self, config: TrainConfig) -> None:
        """Apply the caps, which may have been raised. A phase opens again if no later one has begun."""
        if self.phase_step == 0:
            while self.ended and self.ended[-1]["status"] == "skipped":
                self.ended.pop()
            last = self.ended[-1] if self.ended else None
            if last and last["status"] != "met" and last["steps"] < config.phase_steps[last["phase"]]:
                self.phase_step = self.ended.pop()["steps"]
                self.held_since, self.stopped = self.held_before_cap, False
        self._skip(config)

    def advance(self) -> None:
        self.step += 1
        self.phase_step += 1

    def check_due(self, config: TrainConfig) -> bool:
        return self.phase_step % config.check_every == 0 or self._at_cap(config)

    def accept(self, met: bool | None, sentence: str, config: TrainConfig) -> None:
        """Take a check's result, and end the phase if the criterion has held or the cap is reached."""
        # Under a higher cap, a check that is due only because of the cap would not have been made.
        scheduled, before = self.phase_step % config.check_every == 0, self.held_since
        if not met:
            self.held_since = None
        elif self.held_since is None:
            self.held_since = self.step
        if self.held_since is not None and self.step - self.held_since >= config.hold:
            self._end("met", sentence)
        elif self._at_cap(config):
            if met:
                sentence += f" It had not yet held for {config.hold} steps."
            self.held_before_cap = self.held_since if scheduled else before
            self._end("not measured" if met is None else "not met", sentence)
            self.stopped = config.on_unmet == "stop"
        self._skip(config)

    def _skip(self, config: TrainConfig) -> None:
        while not self.stopped and self.phase < PHASES and not config.phase_steps[self.phase]:
            self._end("skipped", "Its step cap is 0.")

    def _end(self, status: str, sentence: str) -> None:
        self.ended.append(
            {"phase": self.phase, "steps": self.phase_step, "status": status, "sentence": sentence}
        )
        self.phase_step, self.held_since = 0, None

    def _at_cap(self, config: TrainConfig) -> bool:
        return self.phase_step >= config.phase_steps[self.phase]
