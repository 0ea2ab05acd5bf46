"""What is measured at the end of a run, all on episodes that played no part in ending its phases."""

from critswarm.config.scenario import scenarios, talks
from critswarm.evaluate.controls import compare
from critswarm.evaluate.held_out import HeldOut, Outcome, summarise
from critswarm.evaluate.probes import run_probes
from critswarm.evaluate.records import credited_records
from critswarm.evaluate.replays import write_replays
from critswarm.progress import Progress
from critswarm.rollout.policies import Policies
from critswarm.rollout.setup import Setup
from critswarm.runs.folder import MERGED_PROBES, PROBES, RunFolder
from critswarm.runs.records import PolicyResult, SizeResult
from critswarm.runs.traces import write_trace
from critswarm.stats.trace import TraceRecord
from critswarm.tasks.search import SearchFamily
from critswarm.tasks.turns import Policy


def measure(run: RunFolder, setup: Setup, policies: Policies, progress: Progress) -> dict[str, PolicyResult]:
    """Write the final traces and the replays, and return the held-out results beside the controls."""
    settings = setup.config.eval
    policy = policies.trained()

    progress.stage("Held-out episodes", settings.tasks)
    outcomes = []
    records: list[TraceRecord] = []
    for credited in HeldOut.final(setup).credited(policy, progress, counterfactual=True):
        outcomes.append(Outcome.of(credited.episode))
        records += credited_records(credited)

    sizes, size_records = _other_sizes(setup, policy, progress)
    run.write("sizes.json", {"sizes": sizes})
    write_trace(run.trace("eval"), records + size_records)

    if settings.probes and talks(setup.config):
        _write_probes(run, setup, policies, progress)

    write_replays(run, setup, policies, outcomes, progress)

    return compare(setup, policies, progress, trained=outcomes)


def _other_sizes(
    setup: Setup, policy: Policy, progress: Progress
) -> tuple[list[SizeResult], list[TraceRecord]]:
    """The results and the trace at those of `eval.sizes` that are not the swarm's own."""
    config = setup.config
    count = config.eval.size_tasks
    sizes = sorted(set(config.eval.sizes) - set(config.swarm.agents)) if count and talks(config) else []
    progress.stage("Other swarm sizes", count * len(sizes))
    results: list[SizeResult] = []
    records: list[TraceRecord] = []
    for agents in sizes:
        tasks = HeldOut(setup, scenarios(config, [agents]), count, (config.eval.seed, "size", agents))
        outcomes = []
        for credited in tasks.credited(policy, progress, counterfactual=True):
            outcomes.append(Outcome.of(credited.episode))
            records += credited_records(credited)
        results.append({"agents": agents, **summarise(outcomes)})
    return results, records


def _write_probes(run: RunFolder, setup: Setup, policies: Policies, progress: Progress) -> None:
    """Probe every size, and the smallest also with merged news.

    A trace that is there is kept: it was written whole, and is shelved whenever training goes on.
    """
    config = setup.config
    sizes = sorted(set(config.eval.sizes))
    planned = {PROBES: sizes}
    if isinstance(setup.family, SearchFamily):
        planned[MERGED_PROBES] = sizes[:1]
    missing = [name for name in planned if not run.trace(name).exists()]
    if not missing:
        return
    progress.stage("Probes", config.eval.probes * sum(len(planned[name]) for name in missing))
    for name in missing:
        policy = policies.trained()
        merged = name == MERGED_PROBES
        records: list[TraceRecord] = []
        for agents in planned[name]:
            records += run_probes(setup, policy, scenarios(config, [agents]), progress, merged=merged)
        write_trace(run.trace(name), records)
