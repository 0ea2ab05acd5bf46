"""Expected children, against the count that the rule for causal edges gives at every value of the noise."""

from dataclasses import replace
from types import SimpleNamespace

import kit
import numpy as np
import pytest
from scipy.special import logit

from critswarm.config.schema import FaultsConfig
from critswarm.rng import uniform
from critswarm.swarm.credit.edges import trace_back
from critswarm.swarm.credit.offspring import expected_children
from critswarm.swarm.driver import play
from critswarm.swarm.episode import Episode
from critswarm.swarm.gate import Gate
from critswarm.swarm.probe import Probe
from critswarm.swarm.rules import Rules
from critswarm.tasks.turns import broadcasts_in

LEVELS = 8
NOISES = logit((np.arange(LEVELS) + 0.5) / LEVELS)
"""One value in each eighth of the noise's range. That is exact for a gate that opens with so many eighths."""


class Whimsical(kit.Puppet):
    """Its gate is a hash of all that it has seen, so messages inhibit, cover for and need each other.

    It also relays late, and reads for the words of what it hears.
    """

    def __init__(self, gate):
        super().__init__(does=self._reads)
        self.gate = gate

    @staticmethod
    def _reads(view):
        heard = kit.messages(view.new)
        return f"read {heard[0].split()[-1]}" if heard and view.agent % 2 else "wait"

    def gates(self, views):
        seen = [[(o.broadcast, o.request) for o in view.observations()] for view in views]
        draws = [uniform(*view.key, repr(own)) for view, own in zip(views, seen, strict=True)]
        eighths = np.floor(np.array(draws) ** 2 * (LEVELS + 1))
        return list(logit(eighths / LEVELS) * (self.gate.temperature or 1) - self.gate.offset + 1e-12)


def seeded_cascade(probe, policy):
    episode = probe.episode
    (parents,) = trace_back([episode], [range(len(episode.broadcasts))], policy)
    kept = {}
    for number in sorted(parents):
        causes = tuple(cause for cause in parents[number] if cause in kept)
        if causes or number in probe.seed_broadcasts:
            kept[number] = causes
    return kept


def by_brute_force(episode, cascade, policy):
    """The second generation, with each turn's noise set to every value in turn."""
    roots = {number for number in cascade if not cascade[number]}
    first = {number for number in cascade if roots & set(cascade[number])}
    total = 0
    for turn in episode.all_turns():
        heard = broadcasts_in(turn.view.observations())
        noises = NOISES if len(heard) <= 4 and np.isfinite(turn.view.noise) else [turn.view.noise]
        for noise in noises if heard else ():
            if episode.gate.opens(turn.logit, noise):
                # Number -1 is this turn, and the earlier broadcasts keep their numbers.
                spoken = [*episode.broadcasts, replace(turn, view=replace(turn.view, noise=noise))]
                causes = trace_back([SimpleNamespace(broadcasts=spoken, gate=episode.gate)], [[-1]], policy)
                total += bool(first & set(causes[0][-1]) and not roots & set(causes[0][-1])) / len(noises)
    return total


@pytest.mark.parametrize(
    ("rules", "seeds"),
    [
        (Rules(Gate(), 5), [0]),
        (Rules(Gate(), 5), [0, 3]),
        (Rules(Gate(threshold=0.7, temperature=0.4, bias=1.5), 5), [0]),
        (Rules(Gate(temperature=0), 5), [0]),
        (Rules(Gate(), 5, always_awake=True), [0]),
        (Rules(Gate(), 5, faults=FaultsConfig(agents=0.2, messages=0.2)), [0]),
    ],
)
def test_expected_children_are_the_mean_of_the_count_over_the_noise(rules, seeds):
    setup = kit.setup("swarm.agents=12", "swarm.degree=4", "task.decoys=0", "task.lookalikes=0")
    task = kit.task(setup)
    policy = Whimsical(rules.gate)
    policy.does = lambda view: Whimsical._reads(view) if view.past else f"read {view.question.key}"
    probes = [Probe(task, seeds, rules, (number,)) for number in range(5)]
    play(probes, policy)
    episodes = [probe.episode for probe in probes]
    cascades = [seeded_cascade(probe, policy) for probe in probes]

    expected = [sum(children.values()) for children in expected_children(episodes, cascades, policy)]
    assert expected == pytest.approx(
        [by_brute_force(*pair, policy) for pair in zip(episodes, cascades, strict=True)]
    )
    assert sum(expected) > 1


def test_two_parents_share_a_child_that_either_would_have_had():
    class Relay(kit.Puppet):
        def gates(self, views):
            chance = {0: 1, 1: 1, 2: 1, 3: 0.3}
            first_news = [bool(kit.messages(view.new)) and not kit.has_spoken(view) for view in views]
            first_news = [
                news or (v.agent, v.step) == (0, 0) for news, v in zip(first_news, views, strict=True)
            ]
            return [logit(chance[view.agent] * news) for view, news in zip(views, first_news, strict=True)]

    setup = kit.setup("swarm.agents=4", "swarm.degree=2", "task.decoys=0")
    diamond = kit.graph_of([(0, 1), (0, 2), (1, 3), (2, 3)])
    episode = Episode(kit.task(setup), Rules(Gate(), 3), (0,), graph=diamond)
    play([episode], Relay())
    edges = trace_back([episode], [range(len(episode.broadcasts))], Relay())
    assert expected_children([episode], edges, Relay()) == [pytest.approx({1: 0.15, 2: 0.15})]
