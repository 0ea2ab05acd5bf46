"""Play held-out tasks, and sum up how a policy did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from critswarm.config.scenario import Scenario, scenarios
from critswarm.credit.assign import Credited, assign_credit, score_episode
from critswarm.progress import Progress
from critswarm.seeds import Key
from critswarm.swarm.driver import play
from critswarm.swarm.episode import Episode, Rules
from critswarm.swarm.gate import Gate
from critswarm.swarm.model_policy import ModelPolicy
from critswarm.swarm.turns import Policy
from critswarm.world import World

_MOST_AGENTS = 768


def agents_at_once(world: World, policy: Policy) -> int:
    """A batch that overflows the cache is recomputed for every block. Most contexts stay short."""
    if not isinstance(policy, ModelPolicy):
        return _MOST_AGENTS
    return max(1, min(_MOST_AGENTS, 3 * policy.sampler.capacity // world.config.model.context))


@dataclass(frozen=True)
class HeldOut:
    """A set of held-out tasks. Every policy that plays it meets the same tasks, graphs and noise."""

    world: World
    scenarios: Sequence[Scenario]
    count: int
    key: Key
    repeats: int = 1
    """How many episodes in a row share a task, as a group does in training."""

    @classmethod
    def final(cls, world: World) -> "HeldOut":
        """The tasks of the final evaluation, which no check in training has seen."""
        config = world.config
        return cls(world, scenarios(config), config.eval.tasks, (config.eval.seed, "eval"))

    def played(self, policy: Policy, progress: Progress, gate: Gate | None = None) -> Iterator[list[Episode]]:
        rules = Rules.of(self.world.config.swarm)
        rules = replace(rules, gate=gate or rules.gate)
        batch: list[Episode] = []
        most = agents_at_once(self.world, policy)
        for number in range(self.count):
            # Scenarios take turns, so that each gets its share of a small sample.
            index = number // self.repeats
            task = self.world.task(
                [self.scenarios[index % len(self.scenarios)]], "held_out", (*self.key, index)
            )
            batch.append(Episode(task, rules, (*self.key, number)))
            if sum(len(e.turns) for e in batch) >= most or number + 1 == self.count:
                play(batch, policy)
                yield batch
                progress.advance(len(batch))
                batch = []

    def credited(self, policy: Policy, progress: Progress, counterfactual: bool) -> Iterator[Credited]:
        """The episodes with every causal edge."""
        world = self.world
        for batch in self.played(policy, progress):
            yield from assign_credit(
                batch, policy, world.matcher, world.config, [True] * len(batch), counterfactual
            )

    def results(self, policy: Policy, progress: Progress, gate: Gate | None = None) -> dict[str, Any]:
        batches = self.played(policy, progress, gate)
        return summarise([outcome(episode, self.world) for batch in batches for episode in batch])


Outcome = tuple[bool, float, int]
"""An episode's success, efficiency and number of broadcasts."""


def outcome(episode: Episode, world: World) -> Outcome:
    score = score_episode(episode, world.matcher, world.config.task)
    return score.success, score.efficiency, len(episode.broadcasts)


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Means with 95% intervals: Wilson's for success, and Student's for the others."""
    successes, efficiencies, broadcasts = np.array(outcomes, np.float64).T
    wilson = stats.binomtest(int(successes.sum()), len(outcomes)).proportion_ci(method="wilson")
    return {
        "success": float(successes.mean()),
        "success_interval": [float(wilson.low), float(wilson.high)],
        "efficiency": float(efficiencies.mean()),
        "efficiency_interval": _student(efficiencies, 1.0),
        "broadcasts": float(broadcasts.mean()),
        "broadcasts_interval": _student(broadcasts, np.inf),
        "episodes": len(outcomes),
    }


def _student(values: np.ndarray, most: float) -> list[float] | None:
    if len(values) < 2:
        return None
    half = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5
    return [max(0.0, float(values.mean() - half)), min(most, float(values.mean() + half))]
