"""Cut many episodes into batches that fit a prefix cache, and that share out evenly among the workers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby
from math import ceil
from typing import TypeVar

from critswarm.rollout.dispatch import Job, run_job, worker_count
from critswarm.rollout.setup import Setup
from critswarm.swarm.policies.tokens import TokenPolicy
from critswarm.tasks.turns import Policy

T = TypeVar("T")
R = TypeVar("R")

_MOST_AGENTS = 768
_BATCHES_IN_A_ROUND = 8
"""For each worker. Workers wait for each other at the end of a round, and its results are all in memory."""


def run_in_batches(
    setup: Setup, policy: Policy, job: Job[T, R], items: Sequence[T], agents_of: Callable[[T], float]
) -> Iterator[list[R]]:
    """The job's results in order, a round at a time. `agents_of` says how many agents play in an item."""
    workers = worker_count(setup, policy)
    batches = even_batches(items, list(map(agents_of, items)), _agents_at_once(setup, policy), workers)
    at_once = 1 if workers == 1 else _BATCHES_IN_A_ROUND * workers
    for start in range(0, len(batches), at_once):
        results = run_job(setup, policy, partial(_each_afresh, job), batches[start : start + at_once])
        yield [result for of_batch in results for result in of_batch]


def even_batches(items: Sequence[T], agents: Sequence[float], room: int, workers: int) -> list[list[T]]:
    """Runs of neighbouring items with about as many agents each, at most `room` on average.

    If the items are small enough, every worker can have as many runs.
    """
    total = sum(agents)
    count = workers * ceil(total / room / workers)
    middles = [end - own / 2 for end, own in zip(accumulate(agents), agents, strict=True)]
    runs = groupby(zip(items, middles, strict=True), key=lambda pair: int(pair[1] / total * count))
    return [[item for item, _ in run] for _, run in runs]


def _agents_at_once(setup: Setup, policy: Policy) -> int:
    """How many agents one process should play side by side.

    A batch that overflows the prefix cache is recomputed for every block. With their counterfactuals,
    contexts take under half of their limit.
    """
    if not isinstance(policy, TokenPolicy):
        return _MOST_AGENTS
    fitting = 2 * policy.sampler.capacity // setup.config.model.context
    return max(1, min(_MOST_AGENTS, fitting))


def _each_afresh(job: Job[T, R], setup: Setup, policy: Policy, batches: Sequence[list[T]]) -> list[list[R]]:
    """What an earlier batch left in the cache would make it overflow in the middle of the next."""
    results = []
    for batch in batches:
        if isinstance(policy, TokenPolicy):
            policy.sampler.forget()
        results.append(job(setup, policy, batch))
    return results
