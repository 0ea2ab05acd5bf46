"""Pass the reward from the leaves up the causal graph."""

from collections import defaultdict
from collections.abc import Mapping

from critswarm.credit.edges import Parents
from critswarm.credit.leaves import Leaves


def attribute(parents: Parents, leaves: Leaves, worth: Mapping[str, float]) -> dict[int, float]:
    """A(B): what B holds as a leaf, plus an equal share of what each of its children holds."""
    held: defaultdict[int, float] = defaultdict(float)
    for slot, broadcasts in leaves.items():
        for broadcast in broadcasts:
            held[broadcast] += worth[slot]
    # A parent is always numbered before its child, so each broadcast is complete when its turn comes.
    for broadcast in sorted(parents, reverse=True):
        if broadcast in held:
            for parent in parents[broadcast]:
                held[parent] += held[broadcast] / len(parents[broadcast])
    return dict(held)
