"""The trained swarm's held-out episodes, with their talk run on to silence and every causal edge found."""

from collections.abc import Callable
from typing import NamedTuple

from critswarm.config.scenario import scenarios, talks
from critswarm.evaluate.held_out import TASKS_AT_ONCE, HeldOut, Outcome, Recorded, summarise
from critswarm.progress import Progress
from critswarm.rollout.setup import Setup
from critswarm.runs.ledger import Ledger
from critswarm.runs.records import SizeResult
from critswarm.stats.trace import TraceRecord
from critswarm.tasks.turns import Policy

_AGENTS_AT_ONCE = 4096
"""Fewer episodes of a large swarm are stored at a time, so that an interruption loses as little."""


class TaskEpisodes(NamedTuple):
    """What the episodes of the final evaluation show."""

    outcomes: list[Outcome]
    """At the swarm's own size."""
    sizes: list[SizeResult]
    """The results at those of `eval.sizes` that are not the swarm's own."""
    records: list[TraceRecord]
    """The trace of all of them."""


def play_task_episodes(
    setup: Setup, new_policy: Callable[[], Policy], ledger: Ledger, progress: Progress
) -> TaskEpisodes:
    """Play `eval.tasks` at the swarm's own size, and `eval.size_tasks` at each other."""
    config = setup.config
    progress.stage("Held-out episodes", config.eval.tasks)
    outcomes, records = _play(HeldOut.final(setup), "tasks/own-size", new_policy, ledger, progress)

    count = config.eval.size_tasks if talks(config) else 0
    other_sizes = sorted(set(config.eval.sizes) - set(config.swarm.agents)) if count else []
    results: list[SizeResult] = []
    for agents in other_sizes:
        progress.stage(f"Episodes of {agents} agents", count)
        tasks = HeldOut(setup, scenarios(config, [agents]), count, (config.eval.seed, "size", agents))
        size_outcomes, size_records = _play(tasks, f"tasks/{agents}", new_policy, ledger, progress)
        results.append({"agents": agents, **summarise(size_outcomes)})
        records += size_records
    return TaskEpisodes(outcomes, results, records)


def _play(
    tasks: HeldOut, name: str, new_policy: Callable[[], Policy], ledger: Ledger, progress: Progress
) -> tuple[list[Outcome], list[TraceRecord]]:
    def play_some(numbers: range) -> list[Recorded]:
        return tasks.only(numbers).recorded(new_policy(), progress, counterfactual=True)

    largest = max(scenario.agents for scenario in tasks.scenarios)
    at_once = min(TASKS_AT_ONCE, max(1, _AGENTS_AT_ONCE // largest))
    progress.advance(min(tasks.count, ledger.stored(name)), skipped=True)
    rows = ledger.series(name, tasks.count, play_some, at_once)
    outcomes = [Outcome.from_json(outcome) for outcome, _ in rows]
    return outcomes, [record for _, records in rows for record in records]
