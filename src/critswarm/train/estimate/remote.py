"""Estimate the tokens that a paid service will charge for, from scripted episodes. It is not asked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np
from numpy.typing import NDArray

from critswarm.backends.load import billed_for_imitation, billed_for_step
from critswarm.config.scenario import Scenario, phase_scenarios, scenarios, talks, trained_as
from critswarm.rollout.setup import Setup
from critswarm.stats.probing import FEWEST_PROBES, MERGED_SIZES
from critswarm.swarm.interventions import places_can_matter
from critswarm.tasks.turns import BlockKind, View
from critswarm.train.estimate.ranges import one_per_size, relay_rates, token_range
from critswarm.train.estimate.results import RemoteEstimate, RemotePhase, RemoteTokens
from critswarm.train.estimate.workload import Workload
from critswarm.train.warm_start import demonstration_batches

Counts = NDArray[np.float64]
"""Tokens by kind: [prefill, sampled, trained]."""

_NO_TOKENS: Counts = np.zeros(3)
_SAMPLING_ONLY: Counts = np.array([1.0, 1.0, 0.0])
"""The factor for episodes that are played but not trained on."""
_MODEL_CONTROLS = {
    "untrained": 1,
    "untrained_biased": 2,
    "no_comm": 1,
    "swapped_messages": 1,
    "swapped_shards": 1,
}
"""The controls that the model plays, with about how often. The others are scripts, and cost nothing."""
_WARM_START_SAMPLE = 4
"""How many of the warm start's batches stand for them all."""


def bill(setup: Setup) -> RemoteEstimate:
    """The tokens of each part of a run in which every phase goes on to its cap."""
    config = setup.config
    swarms = [_Cost(setup, relay_rate) for relay_rate in relay_rates(config)]
    warm_start = _warm_start(setup)
    phases: list[RemotePhase] = [
        {"phase": phase, "steps": steps, **_ranges(swarm.training(phase) for swarm in swarms)}
        for phase, steps in enumerate(config.train.phase_steps)
        if steps
    ]
    return RemoteEstimate(
        step=_ranges(swarm.step() for swarm in swarms),
        warm_start=_ranges(warm_start for _ in swarms),
        checks=_ranges(swarm.checks() for swarm in swarms),
        final=_ranges(swarm.final() for swarm in swarms),
        total=_ranges(swarm.total(warm_start) for swarm in swarms),
        phases=phases,
    )


def _ranges(by_swarm: Iterable[Counts]) -> RemoteTokens:
    prefill, sampled, trained = zip(*by_swarm, strict=True)
    return RemoteTokens(
        prefill=token_range(prefill), sampled=token_range(sampled), trained=token_range(trained)
    )


@dataclass(frozen=True)
class _MeanEpisode:
    """The mean of a workload's episodes."""

    tokens: Counts
    turns: float


class _Cost:
    """The tokens of each part of a run, for a swarm that relays news at one rate."""

    def __init__(self, setup: Setup, relay_rate: float) -> None:
        self._setup = setup
        self._config = setup.config
        self._relay_rate = relay_rate
        self._played: dict[tuple[Scenario, bool], _MeanEpisode] = {}
        train = setup.config.train
        self._episodes_per_step = train.groups * train.group_size
        self._phases = [phase for phase, steps in enumerate(train.phase_steps) if steps]

    def step(self) -> Counts:
        return self._episodes_per_step * self._trained_episode(scenarios(self._config))

    def training(self, phase: int) -> Counts:
        """A phase's training steps."""
        config = self._config
        episodes = config.train.phase_steps[phase] * self._episodes_per_step
        return episodes * self._trained_episode(phase_scenarios(config, trained_as(config, phase)))

    def checks(self) -> Counts:
        """The checks, diagnostics and audits of all phases."""
        return sum(map(self._checks_of, self._phases), _NO_TOKENS) * _SAMPLING_ONLY

    def final(self) -> Counts:
        """The held-out tasks with their controls, the tasks and probes at each swarm size, and the sweep."""
        config = self._config
        settings = config.eval
        own = scenarios(config)
        names = set(settings.controls) - (set() if places_can_matter(config) else {"swapped_shards"})
        controls = sum(_MODEL_CONTROLS.get(name, 0) for name in names)
        measured = self._episode_tokens(own, run_on=True)
        tokens = settings.tasks * (measured + controls * self._episode_tokens(own))
        if talks(config):
            tokens = tokens + 2 * settings.tasks_logged * self._episode_tokens(own)
            tokens = tokens + self._sizes() + self._sweep()
        return tokens * _SAMPLING_ONLY

    def total(self, warm_start: Counts) -> Counts:
        training = [self.training(phase) for phase in self._phases]
        return sum([warm_start, self.checks(), *training, self.final()], _NO_TOKENS)

    def _sizes(self) -> Counts:
        """The tasks and the probes at each swarm size. An undecided verdict spends all of its turns."""
        config = self._config
        settings = config.eval
        sizes = sorted(set(settings.sizes)) if settings.size_tasks or settings.probes else []
        tokens = _NO_TOKENS
        probe_turns = 0.0
        for agents in sizes:
            episode = self._whole_episode(agents)
            probes = self._first_probes(episode)
            probe_turns += probes * episode.turns
            if agents in sizes[:MERGED_SIZES]:
                probes *= 2  # These have two kinds of probe.
            tasks = 0 if agents in config.swarm.agents else settings.size_tasks
            tokens = tokens + (probes + tasks) * episode.tokens
        if settings.probes and settings.verdict_turns > probe_turns:
            tokens = tokens + (settings.verdict_turns - probe_turns) / episode.turns * episode.tokens
        return tokens

    def _sweep(self) -> Counts:
        """The tasks and probes at each bias, and at the critical point."""
        config = self._config
        settings = config.eval
        if not settings.sweep_biases:
            return _NO_TOKENS
        tasks = settings.tasks_swept * self._episode_tokens(scenarios(config))
        episode = self._whole_episode(max(settings.sizes))
        return (len(settings.sweep_biases) + 1) * (tasks + self._first_probes(episode) * episode.tokens)

    def _first_probes(self, episode: _MeanEpisode) -> float:
        """How many probes a first look plays, if each is as long as this episode."""
        settings = self._config.eval
        return min(settings.probes, max(FEWEST_PROBES, settings.probe_turns / episode.turns))

    def _checks_of(self, phase: int) -> Counts:
        """The episodes that a phase plays beside those that it trains on."""
        train = self._config.train
        steps = train.phase_steps[phase]
        choices = phase_scenarios(self._config, phase)
        checks = ceil(steps / train.check_every)
        if phase == 0:
            return checks * train.check_tasks * self._episode_tokens(choices)

        whole = self._episode_tokens(choices, run_on=True)
        if phase == 1:  # This check plays its tasks a second time, in silence.
            check = 2 * train.check_tasks * self._episode_tokens(choices)
        else:
            check = train.check_tasks * whole + self._further_check_tasks(phase, choices)
        audit_every = self._config.safeguards.audit_every if places_can_matter(self._config) else 0
        audited = steps // audit_every * self._episodes_per_step if audit_every else 0
        diagnosed = ceil(steps / train.diagnose_every) * train.diagnose_episodes
        return checks * check + diagnosed * whole + audited * self._episode_tokens(choices)

    def _further_check_tasks(self, phase: int, choices: Sequence[Scenario]) -> Counts:
        """What a check plays to have its cascades, at one productive cascade a task."""
        train = self._config.train
        sizes = sorted({scenario.agents for scenario in choices})
        missing = max(0, train.check_cascades - train.check_tasks / len(sizes))
        topped_up = sizes[: 1 if phase == 2 else 2]
        return missing * sum((self._whole_episode(agents).tokens for agents in topped_up), _NO_TOKENS)

    def _trained_episode(self, choices: Sequence[Scenario]) -> Counts:
        """A share of them are measured, and so run on after the report."""
        cut_off = self._episode_tokens(choices)
        further = self._episode_tokens(choices, run_on=True) - cut_off
        return cut_off + self._config.credit.all_edges_share * further * _SAMPLING_ONLY

    def _episode_tokens(self, choices: Sequence[Scenario], run_on: bool = False) -> Counts:
        """The mean tokens of an episode that is drawn from these scenarios."""
        by_size = [self._mean_episode(scenario, run_on).tokens for scenario in one_per_size(choices)]
        return sum(by_size, _NO_TOKENS) / len(by_size)

    def _whole_episode(self, agents: int) -> _MeanEpisode:
        return self._mean_episode(scenarios(self._config, [agents])[-1], run_on=True)

    def _mean_episode(self, scenario: Scenario, run_on: bool) -> _MeanEpisode:
        if (scenario, run_on) not in self._played:
            self._played[scenario, run_on] = _count(Workload(self._setup, scenario, self._relay_rate, run_on))
        return self._played[scenario, run_on]


def _count(workload: Workload) -> _MeanEpisode:
    """Each gate and each block of text is a request, and each request pays for its whole prompt."""
    transcript = workload.setup.transcript
    gates = _distinct_gates(workload)
    prefill = sum(gates)
    sampled = len(gates)
    for turn in workload.turns:
        context = len(transcript.prompt(turn.view))
        for block in turn.reply.blocks:
            if block.kind is not BlockKind.GATE:
                prefill += context + block.start
                sampled += block.end - block.start
    updates = workload.setup.config.train.updates
    trained = billed_for_step(workload.batch.trajectories, transcript.speak, updates)
    episodes = len(workload.episodes)
    return _MeanEpisode(np.array([prefill, sampled, trained]) / episodes, len(workload.turns) / episodes)


def _distinct_gates(workload: Workload) -> list[int]:
    """The length of each distinct request for a gate, in the rollout and in the counterfactuals."""
    lengths: dict[int, int] = {}

    def score(views: Sequence[View]) -> None:
        for view in views:
            prompt = workload.setup.transcript.gate_prompt(view)
            # By hash, since a large swarm's prompts would fill the memory. The gate's token is sent too.
            lengths[hash(prompt)] = len(prompt) + 1

    workload.rollout(score, lambda views, replies: None)
    workload.counterfactuals(score)
    return list(lengths.values())


def _warm_start(setup: Setup) -> Counts:
    batches = islice(demonstration_batches(setup), _WARM_START_SAMPLE)
    costs = [billed_for_imitation(batch, setup.transcript.speak) for batch in batches]
    trained = setup.config.warm_start.steps * sum(costs) / len(costs) if costs else 0.0
    return np.array([0.0, 0.0, trained])
