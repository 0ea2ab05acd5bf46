"""Causal edges: P is a parent of C if, without P and with the same noise, C's gate would have stayed shut."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from critswarm.rng import uniform
from critswarm.swarm.credit.causes import Removal, find_causes
from critswarm.swarm.episode import Episode
from critswarm.tasks.turns import Policy, View, broadcasts_in

Parents = dict[int, tuple[int, ...]]
"""The parents of each broadcast that was tested. A root has none."""


class _Broadcast(NamedTuple):
    """A broadcast among several episodes: its episode's index, and its number there."""

    episode: int
    number: int


class EdgeCount(NamedTuple):
    """An episode's causal edges, and how many of them rest only on "the agent would have slept"."""

    edges: int
    slept: int


def trace_back(
    episodes: Sequence[Episode],
    starts: Sequence[Iterable[int]],
    policy: Policy,
    pair_share: float = 1.0,
    jointly: bool = True,
) -> list[Parents]:
    """Test each episode's `starts` and all their ancestors, one generation of all episodes at a time.

    With the defaults every edge is found. The others are the textbook's shortcuts.
    """

    still_opens = partial(_still_opens, episodes, policy)
    found: list[Parents] = [{} for _ in episodes]
    frontier = {_Broadcast(episode, number) for episode, numbers in enumerate(starts) for number in numbers}
    while frontier:
        suspects = {child: _suspects(_view_of(episodes, child), pair_share) for child in sorted(frontier)}
        causes = find_causes(suspects, still_opens, jointly)
        for child, parents in causes.items():
            found[child.episode][child.number] = parents
        reached = {_Broadcast(child.episode, parent) for child in causes for parent in causes[child]}
        frontier = {parent for parent in reached if parent.number not in found[parent.episode]}
    return found


def count_edges(episodes: Sequence[Episode], policy: Policy) -> list[EdgeCount]:
    """Find every edge, and count those whose deciding counterfactual left the child's sender nothing new.

    That counterfactual lacks the parent or, for a joint cause, every message.
    """
    opened: dict[tuple[_Broadcast, Removal], bool] = {}

    def still_opens(tests: list[tuple[_Broadcast, Removal]]) -> list[bool]:
        opened.update(zip(tests, _still_opens(episodes, policy, tests), strict=True))
        return [opened[test] for test in tests]

    heard = {
        _Broadcast(index, number): broadcasts_in(turn.view.observations())
        for index, episode in enumerate(episodes)
        for number, turn in enumerate(episode.broadcasts)
    }
    slept: list[list[bool]] = [[] for _ in episodes]
    for child, parents in find_causes(heard, still_opens).items():
        for parent in parents:
            is_joint = opened[child, frozenset({parent})]
            removed = set(heard[child]) if is_joint else {parent}
            slept[child.episode].append(not _view_of(episodes, child).without(removed).wakes)
    return [EdgeCount(edges=len(own), slept=sum(own)) for own in slept]


def counterfactual_logits(views: Sequence[View], policy: Policy) -> list[float | None]:
    """Each view's ℓ, or None where the agent would have slept, which needs no forward pass."""
    logits = iter(policy.gates([view for view in views if view.wakes]))
    return [next(logits) if view.wakes else None for view in views]


def _still_opens(
    episodes: Sequence[Episode], policy: Policy, tests: list[tuple[_Broadcast, Removal]]
) -> list[bool]:
    """Whether each broadcast's gate opens without those messages, under the same noise."""
    views = [_view_of(episodes, broadcast).without(removed) for broadcast, removed in tests]
    gates = [episodes[broadcast.episode].gate for broadcast, _ in tests]
    logits = counterfactual_logits(views, policy)
    return [
        logit is not None and gate.opens(logit, view.noise)
        for view, gate, logit in zip(views, gates, logits, strict=True)
    ]


def _view_of(episodes: Sequence[Episode], broadcast: _Broadcast) -> View:
    return episodes[broadcast.episode].broadcasts[broadcast.number].view


def _suspects(view: View, pair_share: float) -> list[int]:
    """The messages in a context that are tested as parents."""
    messages = broadcasts_in(view.observations())
    if pair_share == 1:
        return messages
    return [message for message in messages if uniform(*view.key, message, "pair") < pair_share]
