"""What a competent user would write with transformers and PEFT, for each stage of a training step."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from peft.tuners import lora

from critswarm.backends.local.learner import LocalLearner
from critswarm.backends.local.loading import load_model
from critswarm.backends.protocols import Batch, Trajectory
from critswarm.bench.contender import Contender
from critswarm.bench.continuous import continuous_engine
from critswarm.bench.meters import Reading, Work, fastest, measured, timed
from critswarm.bench.plain_sampler import PlainSampler
from critswarm.bench.results import Settings
from critswarm.bench.script import roll_out, scripted_turn
from critswarm.bench.served import ServedRollout
from critswarm.config.schema import Config
from critswarm.tasks.turns import View
from critswarm.train.estimate.workload import Workload

_TRIAL_SEQUENCES = 16
_TRIAL_PARAMETERS = 10**8
"""A trial has fewer sequences once they times the model's parameters pass this."""


class PlainModels:
    """The model under PEFT's adapter, which learns, and a copy with the adapter merged, which samples."""

    def __init__(self, config: Config) -> None:
        self.learner = LocalLearner(load_model(config.model), config, shares_prefixes=False)
        self.learning: Any = self.learner.network.model
        self.sampling: Any = load_model(config.model)

    @torch.no_grad()
    def merge(self) -> None:
        for name, layer in self.learning.named_modules():
            if isinstance(layer, lora.Linear):
                merged = layer.weight + layer.get_delta_weight("default")
                self.sampling.get_submodule(name).weight.copy_(merged)


class Baselines:
    """The baselines on the turns of one workload. As in critswarm, each rollout begins with a merge."""

    def __init__(self, workload: Workload, models: PlainModels) -> None:
        self._workload = workload
        self._models = models
        self._transcript = workload.setup.transcript
        self._batch_tokens = workload.setup.config.model.batch_tokens
        self._sampler = PlainSampler(models.sampling, self._transcript.speak, self._batch_tokens)
        self._trial_size = min(_TRIAL_SEQUENCES, 1 + _TRIAL_PARAMETERS // models.sampling.num_parameters())

    def generate(self) -> Contender:
        """Roll out with a call of `generate` for each block of a batch of turns."""

        def work() -> None:
            self._models.merge()
            roll_out(self._workload, self._sampler.write)

        return Contender("rollout", work, _meter(self._models.sampling), self._sampling_settings)

    def continuous(self) -> Contender:
        """Roll out on one engine of continuous batching, which reuses prefixes from step to step."""
        contexts = [trajectory.tokens for trajectory in self._workload.batch.trajectories]

        def work() -> None:
            self._models.merge()
            with continuous_engine(self._models.sampling, contexts, self._batch_tokens) as engine:
                roll_out(self._workload, ServedRollout(engine).write)

        return Contender("rollout", work, _meter(self._models.sampling), self._sampling_settings)

    def counterfactuals(self) -> Contender:
        """Score each distinct counterfactual gate by a forward pass over its whole prompt."""

        def score(views: Sequence[View]) -> None:
            self._sampler.gates([self._transcript.gate_prompt(view) for view in views])

        work = partial(self._workload.counterfactuals, score)
        return Contender("counterfactuals", work, _meter(self._models.sampling), self._sampling_settings)

    def per_block(self) -> Contender:
        """Learn from one padded sequence for each gate and each block of text."""
        return self._learning(one_sequence_per_block(self._workload.batch))

    def per_agent(self) -> Contender:
        """Learn from one padded sequence for each agent's context."""
        return self._learning(self._workload.batch)

    def _learning(self, batch: Batch) -> Contender:
        work = partial(self._models.learner.backward, batch)
        return Contender("learning", work, _meter(self._models.learning), self._learning_settings)

    @cached_property
    def _sampling_settings(self) -> Settings:
        turns = [
            scripted_turn(self._transcript, turn.view, turn.reply)
            for turn in self._workload.turns[: self._trial_size]
        ]
        return _choose_attention(self._models.sampling, partial(self._sampler.write, turns))

    @cached_property
    def _learning_settings(self) -> Settings:
        batch = self._workload.batch
        trial = replace(batch, trajectories=batch.trajectories[: self._trial_size], edges=())
        return _choose_attention(self._models.learning, partial(self._models.learner.backward, trial))


def _meter(model: Any) -> Callable[[Work], Reading]:
    return partial(measured, device=model.device, models=[model])


def _choose_attention(model: Any, trial: Work) -> Settings:
    """Leave the model with the attention implementation under which it does the trial faster."""

    def seconds(implementation: str) -> float:
        model.set_attn_implementation(implementation)
        return timed(trial, model.device)

    # The first run is cold, and a long trial has no second. So the one that is usually slower goes first.
    choice = fastest(("eager", "sdpa"), seconds) if model._supports_sdpa else "eager"
    model.set_attn_implementation(choice)
    return Settings(attention=choice)


def one_sequence_per_block(batch: Batch) -> Batch:
    """The same loss, with each gate and each block of text at the end of a sequence of its own."""
    sequences: list[Trajectory] = []
    first_sequence: list[int] = []  # Of each of the batch's trajectories.
    for trajectory in batch.trajectories:
        first_sequence.append(len(sequences))
        sequences += [Trajectory(trajectory.tokens[: text.end], texts=[text]) for text in trajectory.texts]
        sequences += [
            Trajectory(trajectory.tokens[: gate.position], gates=[gate]) for gate in trajectory.gates
        ]

    # The token that opens a broadcast is found in the sequence of the first block that follows it.
    broadcasts = []
    for index, position in batch.broadcasts:
        block = bisect_left(batch.trajectories[index].texts, position, key=lambda text: text.start)
        broadcasts.append((first_sequence[index] + block, position))
    return replace(batch, trajectories=sequences, broadcasts=broadcasts)
