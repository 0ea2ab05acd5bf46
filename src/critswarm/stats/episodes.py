"""What each episode contributes to the branching ratio, the growth exponent and their caveats."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from critswarm.stats.cascades import cascade_labels, find_cascades
from critswarm.stats.trace import Flags, Floats, Ints, Trace


@dataclass(frozen=True, eq=False)
class EpisodeCounts:
    """One entry per episode. `reach` sums, over cascades, the number of distinct agents in each."""

    broadcasts: Floats
    cascades: Floats
    censored: Floats
    reach: Floats
    reach_squared: Floats
    roots: Floats
    first_generation: Floats  # each counted for the share of its children that had time to appear
    cut_short: Floats  # what that took off
    second_generation: Floats
    echoes: Floats  # second-generation broadcasts by agents who had already spoken in the cascade

    def __len__(self) -> int:
        return len(self.broadcasts)

    def where(self, keep: Flags) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[keep] for field in fields(self)})


def count_episodes(trace: Trace) -> EpisodeCounts:
    def total(episode: Ints, weights: Floats | None = None) -> Floats:
        return np.bincount(episode, weights, minlength=len(trace.agents)).astype(np.float64)

    labels = cascade_labels(trace)
    cascades = find_cascades(trace, labels)
    stride = int(trace.agent.max(initial=0)) + 1
    speaker = labels * stride + trace.agent
    reach = np.bincount(_distinct(speaker) // stride, minlength=len(cascades)).astype(np.float64)

    roots = np.bincount(trace.child, minlength=len(trace)) == 0
    first = _children(trace, roots)
    second = _children(trace, first) & ~first
    new_in_second = np.setdiff1d(speaker[second], speaker[roots | first]) // stride
    exposure = _exposure(trace, first, cascades.censored[labels])
    return EpisodeCounts(
        broadcasts=total(trace.episode),
        cascades=total(cascades.episode),
        censored=total(cascades.episode[cascades.censored]),
        reach=total(cascades.episode, reach),
        reach_squared=total(cascades.episode, reach**2),
        roots=total(trace.episode[roots]),
        first_generation=total(trace.episode[first], exposure),
        cut_short=total(trace.episode[first], 1 - exposure),
        second_generation=total(trace.episode[second]),
        echoes=total(trace.episode[second]) - total(cascades.episode[new_in_second]),
    )


def _distinct(values: Ints) -> Ints:
    # Sorting beats the hash table behind np.unique several times over when most values are distinct.
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _children(trace: Trace, parents: Flags) -> Flags:
    children = np.zeros(len(trace), dtype=bool)
    children[trace.child[parents[trace.parent]]] = True
    return children


def _exposure(trace: Trace, first: Flags, censored: Flags) -> Floats:
    """For each first-generation broadcast, the share of its children that had time to appear.

    One made in the last step of an episode that was cut off can have no children, and counting it in full
    would pull m down. The share comes from the delays along the trace's edges.
    """
    exposure = np.ones(int(first.sum()))
    if (cut := censored[first]).any():
        end = np.zeros(len(trace.agents), dtype=np.int64)
        np.maximum.at(end, trace.episode, trace.step)
        delays = np.sort(trace.step[trace.child] - trace.step[trace.parent])
        time_left = (end[trace.episode[first]] - trace.step[first])[cut]
        exposure[cut] = np.searchsorted(delays, time_left, side="right") / len(delays)
    return exposure
