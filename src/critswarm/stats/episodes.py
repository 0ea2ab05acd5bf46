"""What each episode contributes to the branching ratio, the growth exponent and their cautions.

Roots are generation 0, and any other broadcast is one more than its parents' smallest generation.
"""

from dataclasses import dataclass

import numpy as np

from critswarm.stats.arrays import Flags, Floats, Ints, Table, distinct
from critswarm.stats.cascades import cascade_labels, find_cascades
from critswarm.stats.trace import Trace


@dataclass(frozen=True, eq=False)
class EpisodeCounts(Table):
    """A table with one row for each episode."""

    turns: Ints
    """0 where the trace does not give them."""
    broadcasts: Floats
    cascades: Floats
    censored_cascades: Floats
    speakers: Floats
    """Σ s over the episode's cascades, where s is the number of distinct agents in one."""
    speakers_squared: Floats
    """Σ s² over the same."""
    roots: Floats
    first_generation: Floats
    """Each broadcast counts for its exposure: the share of its children that had time to appear."""
    first_generation_lost: Floats
    """What counting by exposure took off."""
    second_generation: Floats
    expected_second_generation: Floats
    """The first generation's `expected_children`. It is NaN if one of them lacks these."""
    expected_squares: Floats
    """The sum of the squares of the same."""
    second_generation_repeats: Floats
    """Second-generation broadcasts by agents who had already spoken in the cascade."""


def count_episodes(trace: Trace) -> EpisodeCounts:
    labels = cascade_labels(trace)
    cascades = find_cascades(trace, labels)

    # A speaker is one agent in one cascade, packed into one integer: `speaker // stride` is the cascade.
    stride = int(trace.agent.max(initial=0)) + 1
    speaker = labels * stride + trace.agent
    speakers = np.bincount(distinct(speaker) // stride, minlength=len(cascades)).astype(np.float64)

    is_root = np.bincount(trace.child, minlength=len(trace)) == 0
    is_first = _children_of(trace, is_root)
    is_second = _children_of(trace, is_first) & ~is_first
    exposure = _exposure(trace, is_first, in_censored_cascade=cascades.censored[labels])
    new_speakers = np.setdiff1d(speaker[is_second], speaker[is_root | is_first])

    def per_episode(episode: Ints, weights: Floats | None = None) -> Floats:
        """Count some items, or sum their weights, given the episode of each."""
        return np.bincount(episode, weights, minlength=len(trace.agents)).astype(np.float64)

    second_generation = per_episode(trace.episode[is_second])
    return EpisodeCounts(
        turns=trace.turns,
        broadcasts=per_episode(trace.episode),
        cascades=per_episode(cascades.episode),
        censored_cascades=per_episode(cascades.episode[cascades.censored]),
        speakers=per_episode(cascades.episode, speakers),
        speakers_squared=per_episode(cascades.episode, speakers**2),
        roots=per_episode(trace.episode[is_root]),
        first_generation=per_episode(trace.episode[is_first], exposure),
        first_generation_lost=per_episode(trace.episode[is_first], 1 - exposure),
        second_generation=second_generation,
        expected_second_generation=per_episode(trace.episode[is_first], trace.expected_children[is_first]),
        expected_squares=per_episode(trace.episode[is_first], trace.expected_children[is_first] ** 2),
        second_generation_repeats=second_generation - per_episode(cascades.episode[new_speakers // stride]),
    )


def edge_delays(trace: Trace) -> Ints:
    """For each edge, the steps from the parent to the child."""
    return trace.step[trace.child] - trace.step[trace.parent]


def _children_of(trace: Trace, is_parent: Flags) -> Flags:
    """For each broadcast, whether one of its parents is among those marked."""
    is_child = np.zeros(len(trace), dtype=bool)
    is_child[trace.child[is_parent[trace.parent]]] = True
    return is_child


def _exposure(trace: Trace, is_first: Flags, in_censored_cascade: Flags) -> Floats:
    """For each first-generation broadcast, the share of its children that had time to appear.

    One made in the last step of an episode that was cut off can have no children, and counting it in full
    would pull m down. The share is that of the trace's delays that fit into the time left.
    """
    exposure = np.ones(int(is_first.sum()))
    cut_off = in_censored_cascade[is_first]
    if cut_off.any():
        last_step = np.zeros(len(trace.agents), dtype=np.int64)
        np.maximum.at(last_step, trace.episode, trace.step)
        time_left = last_step[trace.episode[is_first]] - trace.step[is_first]
        delays = np.sort(edge_delays(trace))
        exposure[cut_off] = np.searchsorted(delays, time_left[cut_off], side="right") / len(delays)
    return exposure
