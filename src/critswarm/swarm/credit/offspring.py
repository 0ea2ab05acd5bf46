"""The children that a first-generation broadcast has on average, from the gates' probabilities.

Whether a turn makes a second-generation broadcast depends on its context and on its gate's noise. Averaging
over that noise (Rao-Blackwellisation) leaves the mean of the count as it is, and takes out the coin tosses.

Think of the noise as a uniform u. The gate opens if u is below its probability p, and it still opens without
some messages if u is below their counterfactual p. So the turn's parents change only at those few values of
u, and the rule for causal edges is applied once to each stretch between them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from critswarm.swarm.credit.causes import Removal, find_causes
from critswarm.swarm.credit.edges import Parents, counterfactual_logits
from critswarm.swarm.episode import Episode
from critswarm.swarm.gate import Gate
from critswarm.tasks.turns import Policy, View, broadcasts_in

_MOST_MESSAGES = 4
"""A turn whose context holds more counts by its outcome, since each message costs up to two forward passes.

That choice does not look at the turn's noise, so it adds no bias.
"""


@dataclass
class _Generations:
    """An episode's roots, and its first generation with the children credited to each so far."""

    roots: set[int]
    first: dict[int, float]

    @classmethod
    def of(cls, parents: Parents) -> "_Generations":
        roots = {number for number, causes in parents.items() if not causes}
        return cls(roots, {number: 0.0 for number, causes in parents.items() if roots.intersection(causes)})

    def credit(self, causes: Sequence[int], probability: float) -> None:
        """Count a broadcast with these causes, if it is of the second generation. Its parents share it."""
        if self.roots.isdisjoint(causes):
            parents = [cause for cause in causes if cause in self.first]
            for parent in parents:
                self.first[parent] += probability / len(parents)


@dataclass(eq=False)
class _Chance:
    """A turn that might have made a second-generation broadcast."""

    generations: _Generations
    view: View
    gate: Gate
    probability: float
    without: dict[Removal, float] = field(default_factory=dict)
    """The probability in each counterfactual that has been scored."""

    def stretches(self) -> list["_Stretch"]:
        """The values of u at which the gate opens, cut wherever a known counterfactual's outcome changes."""
        cuts = {0.0, self.probability, *(p for p in self.without.values() if p < self.probability)}
        return [_Stretch(self, low, high) for low, high in pairwise(sorted(cuts))]


class _Stretch(NamedTuple):
    """The values of a turn's u from `low` up to `high`."""

    chance: _Chance
    low: float
    high: float


def expected_children(
    episodes: Sequence[Episode], edges: Sequence[Parents], policy: Policy
) -> list[dict[int, float]]:
    """For each episode, the expected children of each first-generation broadcast among its `edges`."""
    generations = [_Generations.of(parents) for parents in edges]
    chances: list[_Chance] = []
    for episode, parents, known in zip(episodes, edges, generations, strict=True):
        chances += _chances(episode, known)
        for number, causes in parents.items():
            if not _is_averaged(episode.broadcasts[number].view):
                known.credit(causes, probability=1.0)

    for stretch, causes in _causes_by_stretch(chances, policy).items():
        stretch.chance.generations.credit(causes, stretch.high - stretch.low)
    return [known.first for known in generations]


def _is_averaged(view: View) -> bool:
    """Whether a turn counts by its probabilities. A forced gate has none."""
    return math.isfinite(view.noise) and len(broadcasts_in(view.observations())) <= _MOST_MESSAGES


def _chances(episode: Episode, generations: _Generations) -> Iterator[_Chance]:
    """The turns that had heard the first generation, in that step or before."""
    for turn in episode.all_turns():
        has_heard = any(seen.broadcast in generations.first for seen in turn.view.observations())
        if has_heard and turn.logit is not None and _is_averaged(turn.view):
            yield _Chance(generations, turn.view, episode.gate, episode.gate.probability(turn.logit))


def _causes_by_stretch(chances: Sequence[_Chance], policy: Policy) -> dict[_Stretch, tuple[int, ...]]:
    """The parents that each turn's broadcast would have, in each stretch of its noise."""

    def still_opens(tests: list[tuple[_Stretch, Removal]]) -> list[bool]:
        asked = dict.fromkeys((stretch.chance, removed) for stretch, removed in tests)
        unscored = [(chance, removed) for chance, removed in asked if removed not in chance.without]
        logits = counterfactual_logits([chance.view.without(removed) for chance, removed in unscored], policy)
        for (chance, removed), logit in zip(unscored, logits, strict=True):
            chance.without[removed] = 0.0 if logit is None else chance.gate.probability(logit)
        return [stretch.low < stretch.chance.without[removed] for stretch, removed in tests]

    # A counterfactual is scored only once the rule asks for it. It may then cut a stretch in two.
    causes: dict[_Stretch, tuple[int, ...]] = {}
    while True:
        stretches = [stretch for chance in chances for stretch in chance.stretches()]
        if stretches == list(causes):
            return causes
        heard = {stretch: broadcasts_in(stretch.chance.view.observations()) for stretch in stretches}
        causes = find_causes(heard, still_opens)
