"""Run a job over many episodes, in this process or on the workers that hold copies of the policy."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from critswarm.rollout.finite import FiniteSampler
from critswarm.rollout.setup import Setup
from critswarm.swarm.policies.tokens import TokenPolicy
from critswarm.tasks.turns import Policy

T = TypeVar("T")
R = TypeVar("R")

Job = Callable[[Setup, Policy, Sequence[T]], list[R]]
"""Gives one result for each item, whatever other items it is given. It holds no setup or policy itself."""


@runtime_checkable
class RemoteSampler(Protocol):
    """A sampler that has copies in other processes."""

    @property
    def workers(self) -> int: ...

    def run_job(self, setup: Setup, job: Job[T, R], items: Sequence[T]) -> list[R]: ...


def run_job(setup: Setup, policy: Policy, job: Job[T, R], items: Sequence[T]) -> list[R]:
    """The job's results, in the order of the items, from wherever the policy runs."""
    remote = _remote_sampler(setup, policy)
    if remote is None:
        return job(setup, policy, items)
    return remote.run_job(setup, job, items)


def worker_count(setup: Setup, policy: Policy) -> int:
    """How many processes share the items of a job."""
    remote = _remote_sampler(setup, policy)
    return 1 if remote is None else remote.workers


def _remote_sampler(setup: Setup, policy: Policy) -> RemoteSampler | None:
    """Workers play the setup's own policy. Any other, such as a script, is played here."""
    if isinstance(policy, TokenPolicy) and isinstance(policy.sampler, FiniteSampler):
        sampler = policy.sampler.sampler
        if isinstance(sampler, RemoteSampler) and policy == setup.policy(sampler):
            return sampler
    return None
