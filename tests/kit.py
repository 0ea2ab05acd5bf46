"""What several test files build."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from critswarm.config.load import load_config
from critswarm.config.scenario import scenarios
from critswarm.learners import load_learner
from critswarm.progress import Progress
from critswarm.study.stored import opened_run
from critswarm.swarm.actions import parse_action
from critswarm.swarm.driver import play
from critswarm.swarm.episode import Episode
from critswarm.swarm.gate import Gate
from critswarm.swarm.rules import Rules
from critswarm.swarm.turns import Reply
from critswarm.world import load_world

BOOKS = Path(__file__).parents[2] / "shared" / "data" / "corpora"
needs_books = pytest.mark.skipif(not BOOKS.is_dir(), reason="../shared/data/corpora is absent")


@cache
def _base_world(window):
    return load_world(load_config(["smoke", f"task.window={window}"]), print)


def world(*layers):
    """The smoke preset's world under other settings, without cutting the corpus again."""
    config = load_config(["smoke", "model.precision=fp32", "model.device=cpu", *layers])
    base = _base_world(config.task.window)
    return replace(base, config=config, transcript=type(base.transcript)(base.corpus.tokenizer, config))


def learner(world):
    return load_learner(world.config, print)


def task(world, seed=0, split="train"):
    return world.task(scenarios(world.config), split, (seed,))


def played(world, policy, seeds, gate=None, same_task=False):
    rules = Rules(gate or Gate(), world.config.swarm.max_steps)
    episodes = [Episode(task(world, 0 if same_task else seed), rules, (seed,)) for seed in seeds]
    play(episodes, policy)
    return episodes


def on_graph(edges, policy, *layers, max_steps=32):
    """Play `policy` on a graph given by its edges, with a gate that follows the logit's sign."""
    agents = 1 + max(map(max, edges))
    graph = tuple(tuple(sorted(b for e in edges if a in e for b in e if b != a)) for a in range(agents))
    made = task(
        world(f"swarm.agents={agents}", f"swarm.degree={min(2, agents - 1)}", "task.decoys=0", *layers)
    )
    episode = Episode(made, Rules(Gate(temperature=0), max_steps), (0,), graph)
    play([episode], policy)
    return episode


class Puppet:
    """A policy made of plain functions of the view."""

    def __init__(
        self, speaks=lambda view: False, does=lambda view: "wait", says=lambda view: f"from {view.agent}"
    ):
        self.speaks, self.does, self.says = speaks, does, says
        self.scored = []

    def prepare(self, views):
        return list(views)

    def gates(self, views):
        self.scored += views
        return [9.0 if self.speaks(view) else -9.0 for view in views]

    def replies(self, views, speak):
        return [
            Reply(
                parse_action(self.does(v), v.question.slots, "both"),
                self.does(v),
                self.says(v) if s else None,
            )
            for v, s in zip(views, speak, strict=True)
        ]


def has_spoken(view):
    return any(exchange.reply.message for exchange in view.past)


def messages(observations):
    return [seen.text for seen in observations if seen.broadcast is not None]


def stored(path, overrides=(), progress=None):
    """A local run's world and learner, which need no closing."""
    with opened_run(path, overrides, progress or Progress()) as (world, learner, _):
        return world, learner
