"""Score finished episodes and work out who earned the reward."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from critswarm.config.schema import Config, TaskConfig
from critswarm.credit.attribution import attribute
from critswarm.credit.cascades import Cascade, find_cascades
from critswarm.credit.edges import Parents, trace_back
from critswarm.credit.leaves import Leaves, cheap_leaves, counterfactual_leaves
from critswarm.swarm.episode import Episode
from critswarm.swarm.turns import Policy
from critswarm.task.matching import Matcher
from critswarm.task.scoring import Score, score


@dataclass(frozen=True, eq=False)
class Credited:
    episode: Episode
    score: Score
    leaves: Leaves
    parents: Parents
    whole: bool
    """Whether every broadcast was tested. If not, `parents` covers the leaves and their ancestors."""

    @cached_property
    def attribution(self) -> dict[int, float]:
        return attribute(self.parents, self.leaves, self.score.events)

    @cached_property
    def by_agent(self) -> NDArray[np.float64]:
        owed = np.zeros(self.episode.task.scenario.agents)
        for broadcast, value in self.attribution.items():
            owed[self.episode.broadcasts[broadcast].view.agent] += value
        return owed

    @cached_property
    def cascades(self) -> list[Cascade]:
        steps = [turn.view.step for turn in self.episode.broadcasts]
        return find_cascades(self.parents, steps, all_leaves(self.leaves), self.episode.live)


def all_leaves(leaves: Leaves) -> set[int]:
    return {broadcast for broadcasts in leaves.values() for broadcast in broadcasts}


def score_episode(episode: Episode, matcher: Matcher, config: TaskConfig) -> Score:
    return score(
        episode.task.answer, episode.report, episode.reader.used / episode.reader.budget, matcher, config
    )


def assign_credit(
    episodes: Sequence[Episode],
    policy: Policy,
    matcher: Matcher,
    config: Config,
    whole: Sequence[bool],
    counterfactual: bool,
) -> list[Credited]:
    scores = [score_episode(episode, matcher, config.task) for episode in episodes]
    if counterfactual:
        leaves = counterfactual_leaves(episodes, [s.events for s in scores], policy, matcher)
    else:
        leaves = [
            cheap_leaves(episode, s.events, matcher.similarity, config.credit)
            for episode, s in zip(episodes, scores, strict=True)
        ]
    starts = [
        range(len(episode.broadcasts)) if everything else all_leaves(found)
        for episode, found, everything in zip(episodes, leaves, whole, strict=True)
    ]
    return list(map(Credited, episodes, scores, leaves, trace_back(episodes, starts, policy), whole))
