"""Run a relay process: many episodes at once, one step at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from critswarm.errors import UserError
from critswarm.stats.reference.graphs import graph_pool
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.trace import Ints, Trace

_STRAY_STEPS = 8
_BATCH_SEATS = 2**21
_NO_PARENT = -1

# A seat is one agent in one episode: episode × agents + agent. A prompt is a set of seats that would
# speak at a given step, each with the broadcast that set it off and that broadcast's sender.
_Prompt = tuple[Ints, Ints, Ints]


def simulate(process: RelayProcess, sizes: Sequence[int], episodes: int, rng: np.random.Generator) -> Trace:
    """`episodes` episodes at each swarm size. A leaf is a broadcast that one random agent hears."""
    if episodes < 1:
        raise UserError(f"episodes must be 1 or more, not {episodes}")
    for agents in sizes:
        process.check_size(agents)
    batches = []
    for agents in sizes:
        batch = max(1, _BATCH_SEATS // agents)
        for done in range(0, episodes, batch):
            batches.append(_run(process, agents, min(batch, episodes - done), rng))
    return Trace.join(batches)


def as_records(trace: Trace) -> Iterator[dict[str, Any]]:
    """A simulated trace in the trace-line format, episode by episode."""
    parents = trace.parent[np.argsort(trace.child, kind="stable")].tolist()
    starts = [0, *np.cumsum(np.bincount(trace.child, minlength=len(trace))).tolist()]
    for row in np.argsort(trace.episode, kind="stable").tolist():
        episode = int(trace.episode[row])
        record = {
            "episode": f"e{episode}",
            "agents": int(trace.agents[episode]),
            "degree": int(trace.degree[episode]),
            "id": f"b{row}",
            "agent": int(trace.agent[row]),
            "step": int(trace.step[row]),
            "parents": [f"b{parent}" for parent in parents[starts[row] : starts[row + 1]]],
        }
        yield record | {key: True for key in ("leaf", "censored") if getattr(trace, key)[row]}


def _run(process: RelayProcess, agents: int, episodes: int, rng: np.random.Generator) -> Trace:
    pool = graph_pool(agents, process.degree)
    neighbours = pool.reshape(-1, process.degree)
    graph_start = rng.integers(len(pool), size=episodes) * agents
    reporter = rng.integers(agents, size=episodes)
    speeches = np.zeros(episodes * agents, dtype=np.min_scalar_type(process.speeches))
    place = np.empty(episodes * agents, dtype=np.int32)
    size = np.zeros(episodes, dtype=np.int64)
    pending = _unprompted(process, agents, episodes, rng)
    columns: dict[str, list[Any]] = defaultdict(list)
    made = 0

    while pending and (process.steps is None or min(pending) < process.steps):
        step = min(pending)
        seat, cause, sender = (np.concatenate(part) for part in zip(*pending.pop(step), strict=True))
        speakers = np.sort(seat[speeches[seat] < process.speeches])
        speakers = speakers[np.diff(speakers, prepend=-1) > 0]
        if process.max_size is not None:
            speakers = _within_limit(speakers, agents, size, process.max_size)
        speeches[speakers] += 1
        place[seat] = -1
        place[speakers] = np.arange(len(speakers))
        answer = place[seat].astype(np.int64)
        edge = np.flatnonzero((answer >= 0) & (cause != _NO_PARENT))
        episode, agent = np.divmod(speakers, agents)
        hearers = neighbours.take(graph_start[episode] + agent, axis=0)

        columns["episode"].append(episode)
        columns["agent"].append(agent)
        columns["step"].append(np.full(len(speakers), step))
        columns["parent"].append(cause[edge])
        columns["child"].append(made + answer[edge])
        leaf = np.zeros(len(speakers), dtype=bool)
        leaf[np.flatnonzero(hearers == reporter[episode, None]) // process.degree] = True
        columns["leaf"].append(leaf)

        prompter = np.full(len(speakers), _NO_PARENT)
        prompter[answer[edge]] = sender[edge]
        relays = (rng.random(hearers.shape) < process.relay_probability) & (hearers != prompter[:, None])
        message = np.flatnonzero(relays)
        source = message // process.degree
        prompt = (episode[source] * agents + hearers.take(message), made + source, agent[source])
        _schedule(pending, prompt, step + 1, process.max_delay, rng)
        made += len(speakers)

    joined = {name: np.concatenate(parts) for name, parts in columns.items()}
    # Alive means that a message may still be on its way, whether or not it would have been relayed.
    censored = joined["step"] + process.max_delay >= (process.steps or np.inf)
    return Trace(np.full(episodes, agents), np.full(episodes, process.degree), censored=censored, **joined)


def _unprompted(
    process: RelayProcess, agents: int, episodes: int, rng: np.random.Generator
) -> dict[int, list[_Prompt]]:
    def prompt(episode: Ints, agent: Ints) -> _Prompt:
        nobody = np.full(len(episode), _NO_PARENT)
        return episode * agents + agent, nobody, nobody

    pending: dict[int, list[_Prompt]] = defaultdict(list)
    # An agent's number says nothing about its place in a random graph, so a run of numbers is a random set.
    woken = (rng.integers(agents, size=(episodes, 1)) + np.arange(process.roots)) % agents
    pending[0].append(prompt(np.repeat(np.arange(episodes), process.roots), woken.ravel()))
    if process.stray_rate:
        episode = np.repeat(np.arange(episodes), rng.poisson(process.stray_rate * agents, size=episodes))
        _schedule(pending, prompt(episode, rng.integers(agents, size=len(episode))), 1, _STRAY_STEPS, rng)
    return pending


def _schedule(
    pending: dict[int, list[_Prompt]], prompt: _Prompt, earliest: int, spread: int, rng: np.random.Generator
) -> None:
    seat, cause, sender = prompt
    if spread == 1:
        if len(seat):
            pending[earliest].append(prompt)
        return
    wait = rng.integers(spread, size=len(seat))
    for steps in np.unique(wait).tolist():
        due = np.flatnonzero(wait == steps)
        pending[earliest + steps].append((seat[due], cause[due], sender[due]))


def _within_limit(speakers: Ints, agents: int, size: Ints, limit: int) -> Ints:
    """Those of the sorted seats that fit in their episodes. Updates `size`."""
    episode = speakers // agents
    fits = size[episode] + np.arange(len(episode)) - np.searchsorted(episode, episode) < limit
    size += np.bincount(episode[fits], minlength=len(size))
    return speakers[fits]
