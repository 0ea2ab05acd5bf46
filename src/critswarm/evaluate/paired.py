"""How much better the trained swarm did than another policy, task by task."""

from collections.abc import Sequence

import numpy as np

from critswarm.evaluate.held_out import Outcome
from critswarm.runs.records import Differences, OpenEstimate
from critswarm.stats.intervals import mean_interval, paired_share_interval


def paired_differences(trained: Sequence[Outcome], other: Sequence[Outcome]) -> Differences:
    """The trained swarm's means less the other's, with 95% intervals.

    Both must have played the same tasks, in the same order.
    """
    pairs = list(zip(trained, other, strict=True))
    return Differences(
        success=_of_scores([ours.success - theirs.success for ours, theirs in pairs]),
        efficiency=_of_scores([ours.efficiency - theirs.efficiency for ours, theirs in pairs]),
        broadcasts=_of_counts([len(ours.messages) - len(theirs.messages) for ours, theirs in pairs]),
    )


def _of_scores(differences: Sequence[float]) -> OpenEstimate:
    low, high = paired_share_interval(differences)
    return OpenEstimate(value=float(np.mean(differences)), low=low, high=high)


def _of_counts(differences: Sequence[int]) -> OpenEstimate:
    """Student's interval. A single pair gives no bounds."""
    low, high = mean_interval(differences) or (None, None)
    return OpenEstimate(value=float(np.mean(differences)), low=low, high=high)
