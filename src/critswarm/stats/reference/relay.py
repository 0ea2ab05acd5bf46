"""Simulate a relay process: many episodes at once, one step at a time.

The episodes' graphs are taken together as one, in which an agent is node `episode × agents + agent`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from critswarm.errors import UserError
from critswarm.stats.arrays import Flags, Floats, Ints, Table, distinct
from critswarm.stats.reference.graphs import graph_pool
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.trace import Trace, TraceRecord

# Stray broadcasts fall on the steps from 1 to this one.
_STRAY_STEPS = 8
_NODES_PER_BATCH = 2**21
_NONE = -1
_FIRST_LOOK_TURNS = 2


def simulate(
    process: RelayProcess,
    sizes: Sequence[int],
    episodes: int,
    rng: np.random.Generator,
    *,
    as_probes: bool = False,
) -> Trace:
    """`episodes` episodes at each swarm size. A leaf is a broadcast that one random agent hears.

    `as_probes` adds what a run's probes record: the turns, and if the process `keeps_in_step`, the first
    generation's expected children. As in a needle probe, an agent takes two turns for its first look once it
    is reached, and one more in each step that brings it a message.
    """
    if episodes < 1:
        raise UserError(f"episodes must be 1 or more, not {episodes}")
    for agents in sizes:
        process.check_size(agents)

    traces = []
    for agents in sizes:
        episodes_per_batch = max(1, _NODES_PER_BATCH // agents)
        for done in range(0, episodes, episodes_per_batch):
            batch = _Simulation(process, agents, min(episodes_per_batch, episodes - done), rng, as_probes)
            traces.append(batch.run())
    return Trace.join(traces)


def as_records(trace: Trace) -> Iterator[TraceRecord]:
    """A simulated trace in the trace-line format, episode by episode."""
    # The parents of broadcast i are `parents[starts[i] : starts[i + 1]]`.
    parents = trace.parent[np.argsort(trace.child, kind="stable")].tolist()
    starts = [0, *np.cumsum(np.bincount(trace.child, minlength=len(trace))).tolist()]

    for row in np.argsort(trace.episode, kind="stable").tolist():
        episode = int(trace.episode[row])
        record: TraceRecord = {
            "episode": f"e{episode}",
            "agents": int(trace.agents[episode]),
            "degree": int(trace.degree[episode]),
            "id": f"b{row}",
            "agent": int(trace.agent[row]),
            "step": int(trace.step[row]),
            "parents": [f"b{parent}" for parent in parents[starts[row] : starts[row + 1]]],
        }
        if trace.leaf[row]:
            record["leaf"] = True
        if trace.censored[row]:
            record["censored"] = True
        if not np.isnan(trace.expected_children[row]):
            record["expected_children"] = float(trace.expected_children[row])
        if trace.turns[episode] and trace.step[row] == 0:
            record["episode_turns"] = int(trace.turns[episode])
        yield record


@dataclass(frozen=True, eq=False)
class _Activations(Table):
    """Nodes that will broadcast if they still may. One that several messages set off has several rows."""

    node: Ints
    parent: Ints
    """The broadcast that set it off, or `_NONE`."""
    sender: Ints
    """The agent that made that broadcast, or `_NONE`."""

    @classmethod
    def spontaneous(cls, node: Ints) -> Self:
        nobody = np.full(len(node), _NONE)
        return cls(node, parent=nobody, sender=nobody)


@dataclass(frozen=True, eq=False)
class _Broadcasts(Table):
    """The columns of a `Trace` for one step's broadcasts."""

    episode: Ints
    agent: Ints
    step: Ints
    leaf: Flags
    expected_children: Floats


@dataclass(frozen=True, eq=False)
class _Edges(Table):
    """The columns of a `Trace` for the edges into one step's broadcasts."""

    parent: Ints
    child: Ints


class _Simulation:
    """One batch of episodes at one swarm size."""

    def __init__(
        self, process: RelayProcess, agents: int, episodes: int, rng: np.random.Generator, as_probes: bool
    ) -> None:
        self._process = process
        self._as_probes = as_probes
        self._agents = agents
        self._episodes = episodes
        self._rng = rng

        pool = graph_pool(agents, process.degree)
        self._neighbours = pool.reshape(-1, process.degree)  # [graph × agents + agent, neighbour]
        # By episode.
        self._graph = rng.integers(len(pool), size=episodes)
        self._reporter = rng.integers(agents, size=episodes)
        self._episode_size = np.zeros(episodes, dtype=np.int64)
        # By node. The second is scratch space for `_positions`.
        self._times_spoken = np.zeros(episodes * agents, dtype=np.min_scalar_type(process.speeches))
        self._position = np.empty(episodes * agents, dtype=np.int32)
        self._probability = self._draw_probabilities()
        self._woken: list[Ints] = []  # By step: the nodes that its messages wake.

        self._due: dict[int, list[_Activations]] = defaultdict(list)  # By step.
        self._broadcasts: list[_Broadcasts] = []
        self._edges: list[_Edges] = []
        self._broadcast_count = 0

    def run(self) -> Trace:
        """Play until silence or the step limit."""
        self._schedule_roots()
        step_limit = self._process.steps or np.inf
        while self._due and min(self._due) < step_limit:
            step = min(self._due)
            self._play_step(step, _Activations.join(self._due.pop(step)))

        broadcasts = _Broadcasts.join(self._broadcasts)
        edges = _Edges.join(self._edges)
        return Trace(
            agents=np.full(self._episodes, self._agents),
            degree=np.full(self._episodes, self._process.degree),
            turns=self._count_turns(broadcasts),
            episode=broadcasts.episode,
            agent=broadcasts.agent,
            step=broadcasts.step,
            leaf=broadcasts.leaf,
            # Alive means that a message may still be on its way, whether or not it would have been relayed.
            censored=broadcasts.step + self._process.max_delay >= step_limit,
            expected_children=broadcasts.expected_children,
            parent=edges.parent,
            child=edges.child,
        )

    def _draw_probabilities(self) -> Floats:
        """The chance that a message sets an agent off, as [episode, agent]."""
        process = self._process
        by_episode = np.full((self._episodes, 1), process.mean_task_probability)
        by_episode = _varied(by_episode, process.task_variation, self._rng)
        by_agent = np.broadcast_to(by_episode, (self._episodes, self._agents))
        return _varied(by_agent, process.agent_variation, self._rng)

    def _count_turns(self, broadcasts: _Broadcasts) -> Ints:
        """Each episode's turns, or 0 if they were not asked for."""
        if not self._as_probes:
            return np.zeros(self._episodes, dtype=np.int64)
        woken = np.concatenate(self._woken)
        reached = distinct(np.concatenate([woken, broadcasts.episode * self._agents + broadcasts.agent]))
        first_looks = np.bincount(reached // self._agents, minlength=self._episodes)
        return _FIRST_LOOK_TURNS * first_looks + np.bincount(woken // self._agents, minlength=self._episodes)

    def _schedule_roots(self) -> None:
        """Schedule the broadcasts that nothing sets off: those at step 0, and the strays."""
        agents = self._agents
        episodes = np.arange(self._episodes)

        # An agent's number says nothing of its place in the graph, so a run of numbers is a random set.
        first = self._rng.integers(agents, size=(self._episodes, 1))
        woken = (first + np.arange(self._process.roots)) % agents  # [episode, root]
        self._due[0].append(_Activations.spontaneous((episodes[:, None] * agents + woken).ravel()))

        if self._process.stray_rate:
            stray_counts = self._rng.poisson(self._process.stray_rate * agents, size=self._episodes)
            episode = np.repeat(episodes, stray_counts)
            agent = self._rng.integers(agents, size=len(episode))
            self._schedule(_Activations.spontaneous(episode * agents + agent), earliest=1, steps=_STRAY_STEPS)

    def _play_step(self, step: int, activations: _Activations) -> None:
        degree = self._process.degree

        # Each node that may speak makes one broadcast, which its neighbours hear.
        speakers = self._admit(activations.node)
        ids = self._broadcast_count + np.arange(len(speakers))
        self._broadcast_count += len(speakers)
        episode, agent = np.divmod(speakers, self._agents)
        hearers = self._neighbours.take(self._graph[episode] * self._agents + agent, axis=0)
        # Flat indices are much faster here than `any` along so short an axis.
        leaf = np.zeros(len(speakers), dtype=bool)
        leaf[np.flatnonzero(hearers == self._reporter[episode, None]) // degree] = True
        hearing_nodes = episode[:, None] * self._agents + hearers  # [speaker, neighbour]
        if self._as_probes:
            self._woken.append(distinct(hearing_nodes.ravel()))

        # Every message that set a speaker off is a parent of its broadcast.
        position = self._positions(activations.node, speakers)
        causes = np.flatnonzero((position != _NONE) & (activations.parent != _NONE))
        self._edges.append(_Edges(parent=activations.parent[causes], child=ids[position[causes]]))

        # Each hearer relays by chance, except the agent that set the speaker off.
        set_off_by = np.full(len(speakers), _NONE)
        set_off_by[position[causes]] = activations.sender[causes]
        chances = self._probability[episode[:, None], hearers] * (hearers != set_off_by[:, None])
        message = np.flatnonzero(self._rng.random(hearers.shape) < chances)
        speaker = message // degree
        relayed = _Activations(hearing_nodes.take(message), parent=ids[speaker], sender=agent[speaker])
        self._schedule(relayed, earliest=step + 1, steps=self._process.max_delay)

        expected = np.full(len(speakers), np.nan)
        if step == 1 and self._as_probes and self._process.keeps_in_step:
            expected = self._expected_children(hearing_nodes, chances)
        self._broadcasts.append(_Broadcasts(episode, agent, np.full(len(speakers), step), leaf, expected))

    def _expected_children(self, nodes: Ints, chances: Floats) -> Floats:
        """Of the speakers at step 1, from their hearers and each one's chance, as [speaker, neighbour]."""
        has_time = self._process.steps is None or self._process.steps > 2
        chances = chances * (has_time & (self._times_spoken[nodes] < self._process.speeches))

        # An agent that hears several speakers makes one broadcast at most, which they share.
        hearers, hearer = np.unique(nodes, return_inverse=True)
        stays_silent = np.ones(len(hearers))
        np.multiply.at(stays_silent, hearer, 1 - chances)
        total = np.bincount(hearer.ravel(), chances.ravel(), minlength=len(hearers))
        scale = np.divide(1 - stays_silent, total, out=np.zeros(len(hearers)), where=total > 0)
        expected: Floats = (chances * scale[hearer]).sum(axis=1)
        return expected

    def _admit(self, nodes: Ints) -> Ints:
        """Those of the nodes that may still speak, distinct and ascending. Counts them as having spoken."""
        speakers = distinct(nodes[self._times_spoken[nodes] < self._process.speeches])
        if self._process.max_size is not None:
            episode = speakers // self._agents
            rank_in_episode = np.arange(len(episode)) - np.searchsorted(episode, episode)
            fits = self._episode_size[episode] + rank_in_episode < self._process.max_size
            self._episode_size += np.bincount(episode[fits], minlength=self._episodes)
            speakers = speakers[fits]
        self._times_spoken[speakers] += 1
        return speakers

    def _positions(self, nodes: Ints, speakers: Ints) -> Ints:
        """Where each of the nodes is in `speakers`, or `_NONE`. A table is faster than a search."""
        self._position[nodes] = _NONE
        self._position[speakers] = np.arange(len(speakers))
        return self._position[nodes].astype(np.int64)

    def _schedule(self, activations: _Activations, *, earliest: int, steps: int) -> None:
        """Make each activation due at a random one of `steps` steps, from `earliest` on."""
        if not len(activations):
            return
        if steps == 1:
            self._due[earliest].append(activations)
            return
        waits = self._rng.integers(steps, size=len(activations))
        for wait in np.unique(waits).tolist():
            self._due[earliest + wait].append(activations.where(np.flatnonzero(waits == wait)))


def _varied(mean: Floats, variation: float, rng: np.random.Generator) -> Floats:
    """Beta variates with these means, and with a variance of `variation` · mean · (1 − mean)."""
    if not variation:
        return mean
    concentration = 1 / variation - 1
    tiny = np.finfo(np.float64).tiny  # NumPy refuses a shape of 0, which a mean of 0 or 1 would give.
    return rng.beta(concentration * mean + tiny, concentration * (1 - mean) + tiny)
