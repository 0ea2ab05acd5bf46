"""Cut a trace into cascades: the weakly connected components of its causal graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from critswarm.stats.arrays import Flags, Ints, Table
from critswarm.stats.components import component_labels
from critswarm.stats.trace import Trace

_MAX_CENSORED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Cascades(Table):
    """A table with one row for each cascade."""

    episode: Ints
    agents: Ints
    """The swarm size N of its episode."""
    size: Ints
    """Its number of broadcasts."""
    duration: Ints
    """The steps from its first broadcast to its last, both included."""
    productive: Flags
    """Whether it holds a leaf."""
    censored: Flags
    """Whether its episode ended while it was alive, which makes its size and duration lower bounds."""

    def count_uncensored(self) -> int:
        return int((~self.censored).sum())

    def sit_in_one_peak(self) -> bool:
        """Whether no size is over twice the median, and too few were cut off to hide such a tail."""
        if self.censored.mean() > _MAX_CENSORED_SHARE:
            return False
        return bool(self.size.max() <= 2 * np.median(self.size))

    def by_swarm_size(self) -> dict[int, Self]:
        """The cascades at each N, smallest N first."""
        return {int(agents): self.where(self.agents == agents) for agents in np.unique(self.agents)}


def cascade_labels(trace: Trace) -> Ints:
    """For each broadcast, the row of its cascade in `find_cascades`."""
    return component_labels(len(trace), trace.parent, trace.child)


def find_cascades(trace: Trace, labels: Ints | None = None) -> Cascades:
    """The trace's cascades. A caller that has the `cascade_labels` saves time by passing them."""
    if labels is None:
        labels = cascade_labels(trace)
    size = np.bincount(labels)

    episode = np.zeros_like(size)
    episode[labels] = trace.episode

    first_step = np.full_like(size, np.iinfo(np.int64).max)
    np.minimum.at(first_step, labels, trace.step)
    last_step = np.zeros_like(size)
    np.maximum.at(last_step, labels, trace.step)

    return Cascades(
        episode=episode,
        agents=trace.agents[episode],
        size=size,
        duration=last_step - first_step + 1,
        productive=np.bincount(labels[trace.leaf], minlength=len(size)) > 0,
        censored=np.bincount(labels[trace.censored], minlength=len(size)) > 0,
    )
