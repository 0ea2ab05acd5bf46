"""One training step: play, credit, learn."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from critswarm.backends.protocols import Learner
from critswarm.config.scenario import phase_scenarios
from critswarm.credit.assign import assign_credit
from critswarm.swarm.driver import play
from critswarm.swarm.episode import Episode, Rules
from critswarm.swarm.gate import SHUT
from critswarm.train.batch import build_batch
from critswarm.train.metrics import episode_metrics
from critswarm.world import World


def train_step(world: World, learner: Learner, phase: int, step: int) -> dict[str, Any]:
    config, size = world.config, world.config.train.group_size
    rules = Rules.of(config.swarm) if phase else replace(Rules.of(config.swarm), gate=SHUT)
    seconds: dict[str, float] = {}

    with _timed(seconds, "rollout"):
        policy = world.policy(learner.sampler())
        keys = [(config.seed, step, group) for group in range(config.train.groups)]
        tasks = [world.task(phase_scenarios(config, phase), "train", key) for key in keys]
        episodes = [
            Episode(task, rules, (*key, g))
            for task, key in zip(tasks, keys, strict=True)
            for g in range(size)
        ]
        play(episodes, policy)

    with _timed(seconds, "credit"):
        whole = _evenly(config.credit.all_edges_share, step * len(episodes), len(episodes))
        counterfactual = config.credit.leaves == "counterfactual"
        credited = assign_credit(episodes, policy, world.matcher, config, whole, counterfactual)

    with _timed(seconds, "learn"):
        groups = [credited[start : start + size] for start in range(0, len(credited), size)]
        batch = build_batch(groups, world.transcript, config, total_loss=phase >= 2)
        losses = learner.step(batch, decay=min(1.0, (config.train.decay_after or step) / step))

    return {"step": step, "phase": phase, **episode_metrics(credited), **losses, "seconds": seconds}


def _evenly(share: float, first: int, count: int) -> list[bool]:
    """Pick that share of the run's episodes at even intervals, whatever happened in them."""
    return [int((number + 1) * share) > int(number * share) for number in range(first, first + count)]


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - start, 4)
