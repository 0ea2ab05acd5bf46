"""The base class of a learner that adds something to another."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from critswarm.backends.protocols import Batch, Learner, Sampler, StepLosses, Trajectory

Inner = TypeVar("Inner", bound=Learner)


class LearnerWrapper(Learner, Generic[Inner]):
    """A learner that passes every call to `inner`. A subclass overrides the calls that it changes."""

    def __init__(self, inner: Inner) -> None:
        self.inner = inner

    def describe(self) -> Mapping[str, str]:
        return self.inner.describe()

    def imitate(
        self, trajectories: Sequence[Trajectory], speak: int, learning_rate: float
    ) -> Mapping[str, float]:
        return self.inner.imitate(trajectories, speak, learning_rate)

    def freeze_reference(self) -> None:
        self.inner.freeze_reference()

    def step(self, batch: Batch, decay: float = 1.0) -> StepLosses:
        return self.inner.step(batch, decay)

    def information(self, batch: Batch) -> list[float]:
        return self.inner.information(batch)

    def gradient_norm(self, batch: Batch) -> float | None:
        return self.inner.gradient_norm(batch)

    def usage(self) -> Mapping[str, float]:
        return self.inner.usage()

    def sampler(self, reference: bool = False) -> Sampler:
        return self.inner.sampler(reference)

    def save(self, folder: Path) -> None:
        self.inner.save(folder)

    def load(self, folder: Path) -> None:
        self.inner.load(folder)

    def load_weights(self, folder: Path) -> None:
        self.inner.load_weights(folder)

    def discard(self, folder: Path) -> None:
        self.inner.discard(folder)

    def export_adapter(self, folder: Path) -> None:
        self.inner.export_adapter(folder)

    def close(self) -> None:
        self.inner.close()
