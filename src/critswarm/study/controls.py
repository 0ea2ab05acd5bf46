"""The trained swarm beside its controls, on the same held-out tasks."""

from typing import Any

from critswarm.backends.protocols import Learner
from critswarm.progress import Progress
from critswarm.study.evaluate import HeldOut
from critswarm.swarm.gate import SHUT, Gate
from critswarm.swarm.scripted import FLOOD
from critswarm.world import World


def compare(
    world: World, learner: Learner, progress: Progress, trained: dict[str, Any] | None = None
) -> dict[str, dict[str, Any]]:
    """`trained` is the trained swarm's result, if the caller has played those episodes already."""
    tasks = HeldOut.final(world)
    progress.stage("Evaluating", tasks.count * (3 if trained else 4))
    policy = world.policy(learner.sampler())
    trained = trained or tasks.results(policy, progress)
    no_comm = tasks.results(policy, progress, SHUT)
    return {
        "trained": trained,
        "untrained": tasks.results(world.policy(learner.sampler(reference=True)), progress),
        "no_comm": no_comm,
        "flood": tasks.results(FLOOD, progress, Gate()),
    }
