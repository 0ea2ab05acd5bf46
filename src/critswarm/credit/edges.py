"""Causal edges: P is a parent of C if, without P and with the same noise, C's gate would have stayed shut."""

from collections.abc import Iterable, Sequence

from critswarm.credit.causes import Removal, find_causes, heard, without
from critswarm.swarm.episode import Episode
from critswarm.swarm.turns import Policy, View

Parents = dict[int, tuple[int, ...]]
"""The parents of each broadcast that was tested. A root has none."""

_Broadcast = tuple[int, int]


def trace_back(episodes: Sequence[Episode], starts: Sequence[Iterable[int]], policy: Policy) -> list[Parents]:
    """Test each episode's `starts` and all their ancestors, one generation of all episodes at a time."""

    def view(case: _Broadcast) -> View:
        return episodes[case[0]].broadcasts[case[1]].view

    def still_opens(tests: list[tuple[_Broadcast, Removal]]) -> list[bool]:
        altered = [without(view(case), removed) for case, removed in tests]
        # With nothing new the agent would have slept, which needs no forward pass.
        logits = iter(policy.gates([v for v in altered if v.new]))
        return [
            bool(v.new) and episodes[episode].rules.gate.opens(next(logits), v.noise)
            for ((episode, _), _), v in zip(tests, altered, strict=True)
        ]

    found: list[Parents] = [{} for _ in episodes]
    frontier = {(episode, broadcast) for episode, numbers in enumerate(starts) for broadcast in numbers}
    while frontier:
        causes = find_causes(
            {case: heard(view(case).observations()) for case in sorted(frontier)}, still_opens
        )
        for (episode, broadcast), parents in causes.items():
            found[episode][broadcast] = parents
        frontier = {(e, p) for (e, _), parents in causes.items() for p in parents if p not in found[e]}
    return found
