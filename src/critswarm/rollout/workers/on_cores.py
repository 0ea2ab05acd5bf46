"""A learner that keeps several cores of this machine busy with a small model."""

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from critswarm.backends.local.hardware import torch_threads
from critswarm.backends.local.learner import LocalLearner
from critswarm.backends.protocols import Batch, StepLosses, Trajectory
from critswarm.config.load import changed
from critswarm.config.schema import Config
from critswarm.rollout.workers.learner import LearnerWithWorkers, SamplerWithWorkers
from critswarm.rollout.workers.start import start_local_pool


class LearnerOnCores(LearnerWithWorkers):
    """This process plays episodes on one core, and a worker on each other. Learning has a thread on each.

    The passes that sample are too short for threads to share, and a third of their time is Python's.
    """

    _start_pool = staticmethod(start_local_pool)

    def __init__(self, inner: LocalLearner, config: Config, cores: int, note: Callable[[str], None]) -> None:
        super().__init__(inner, changed(config, {"ray.workers": cores - 1}), note)
        self._cores = cores
        # As in a worker, unless the calling program has frozen objects of its own.
        self._freezes = not gc.get_freeze_count()
        if self._freezes:
            gc.collect()
            gc.freeze()

    def describe(self) -> Mapping[str, str]:
        return {**super().describe(), "cores": str(self._cores)}

    def sampler(self, reference: bool = False) -> SamplerWithWorkers:
        return replace(super().sampler(reference), workers=self._cores, plays_a_share=True)

    def imitate(
        self, trajectories: Sequence[Trajectory], speak: int, learning_rate: float
    ) -> Mapping[str, float]:
        with torch_threads(self._cores):
            return super().imitate(trajectories, speak, learning_rate)

    def step(self, batch: Batch, decay: float = 1.0) -> StepLosses:
        with torch_threads(self._cores):
            return super().step(batch, decay)

    def information(self, batch: Batch) -> list[float]:
        with torch_threads(self._cores):
            return super().information(batch)

    def gradient_norm(self, batch: Batch) -> float | None:
        with torch_threads(self._cores):
            return super().gradient_norm(batch)

    def close(self) -> None:
        if self._freezes:
            gc.unfreeze()
        super().close()
