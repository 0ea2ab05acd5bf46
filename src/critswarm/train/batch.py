"""Turn credited episodes into the learner's batch: what is trained on, and with which weight."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import networkx as nx

from critswarm.backends.protocols import Batch, Edge, GateTarget, TextTarget, Trajectory
from critswarm.config.schema import Config
from critswarm.credit.advantages import advantages
from critswarm.credit.assign import Credited
from critswarm.credit.cascades import causal_graph
from critswarm.swarm.episode import Episode
from critswarm.swarm.transcript import Transcript
from critswarm.swarm.turns import BlockKind, Turn
from critswarm.train.trajectories import place

Group = Sequence[Credited]


def build_batch(groups: Sequence[Group], transcript: Transcript, config: Config, total_loss: bool) -> Batch:
    """Without `total_loss` the MI and sparsity terms are measured, but do not move the adapter."""
    layout, edges = BatchLayout(transcript), []
    for group in groups:
        per_agent = advantages([c.by_agent for c in group], [c.score.reward for c in group], config.credit)
        firsts = [
            layout.add(credited.episode, values.tolist(), 1 / (len(groups) * len(group)))
            for credited, values in zip(group, per_agent, strict=True)
        ]
        edges += _edges(group, firsts, 1 / len(groups))
    gate = groups[0][0].episode.rules.gate
    return Batch(
        layout.trajectories,
        transcript.speak,
        gate.offset if gate.random else 0.0,
        gate.temperature if gate.random else 0.0,
        config.loss.mi * total_loss,
        config.loss.sparsity * total_loss,
        layout.broadcasts,
        edges,
    )


@dataclass
class BatchLayout:
    transcript: Transcript
    trajectories: list[Trajectory] = field(default_factory=list)
    broadcasts: list[tuple[int, int]] = field(default_factory=list)

    def add(self, episode: Episode, advantages: Sequence[float], weight: float) -> int:
        """Add an episode, and return the index that its first broadcast gets."""
        openings: dict[Turn, tuple[int, int]] = {}
        per_agent = weight / len(episode.turns)
        # A gate that is not random was not a choice, so it takes no share of the agent's weight.
        random = episode.rules.gate.random
        for turns, advantage in zip(episode.turns, advantages, strict=True):
            blocks = sum(
                random or block.kind is not BlockKind.GATE for t in turns for block in t.reply.blocks
            )
            for turn, (index, at) in zip(
                turns, place(turns, self.transcript, self.trajectories), strict=True
            ):
                trajectory, share = self.trajectories[index], per_agent / blocks
                if turn.logit is not None:
                    opened, sparsity = turn.reply.message is not None, per_agent / episode.rules.max_steps
                    trajectory.gates.append(
                        GateTarget(at, turn.logit, opened, share * random, advantage, sparsity)
                    )
                for block in turn.reply.blocks:
                    if block.kind is not BlockKind.GATE:
                        text = TextTarget(at + block.start, at + block.end, share, advantage, block.logprobs)
                        trajectory.texts.append(text)
                    if block.kind is BlockKind.BROADCAST:
                        openings[turn] = index, at + block.start - 1
        self.broadcasts += [openings[turn] for turn in episode.broadcasts]
        return len(self.broadcasts) - len(episode.broadcasts)


def unrelated(graph: "nx.DiGraph[int]", broadcast: int, first: int, everyone: range) -> tuple[int, ...]:
    """The batch indices in `everyone` with no known causal path to or from an episode's broadcast."""
    related = {
        first + b for b in (broadcast, *nx.ancestors(graph, broadcast), *nx.descendants(graph, broadcast))
    }
    return tuple(index for index in everyone if index not in related)


def _edges(group: Group, firsts: Sequence[int], weight: float) -> list[Edge]:
    everyone = range(firsts[0], firsts[-1] + len(group[-1].episode.broadcasts))
    total = sum(sum(credited.attribution.values()) for credited in group)
    edges = []
    for credited, first in zip(group, firsts, strict=True):
        graph = causal_graph(credited.parents)
        for parent in sorted(b for c in credited.cascades if c.productive for b in c.broadcasts):
            if graph[parent] and (negatives := unrelated(graph, parent, first, everyone)):
                for child in graph[parent]:
                    share = credited.attribution.get(child, 0.0) / len(credited.parents[child])
                    edges.append(
                        Edge(first + parent, first + child, negatives, share and weight * share / total)
                    )
    return edges
