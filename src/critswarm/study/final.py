"""What is measured at the end of a run, all on episodes that played no part in ending its phases."""

from typing import Any

from critswarm.backends.protocols import Learner
from critswarm.config.scenario import scenarios, talks
from critswarm.progress import Progress
from critswarm.runs.folder import RunFolder
from critswarm.runs.traces import write_trace
from critswarm.study.controls import compare
from critswarm.study.evaluate import HeldOut, Outcome, summarise
from critswarm.study.probes import run_probes
from critswarm.study.records import Record, credited_records
from critswarm.study.replays import Replays, warm_start_replays, write_replays
from critswarm.world import World


def measure(run: RunFolder, world: World, learner: Learner, progress: Progress) -> dict[str, Any]:
    """Write the final traces and the replays, and return the held-out results beside the controls."""
    config, settings = world.config, world.config.eval
    policy = world.policy(learner.sampler())

    progress.stage("Held-out episodes", settings.tasks)
    outcomes, records, replays = [], list[Record](), Replays("trained", policy)
    for credited in HeldOut.final(world).credited(policy, progress, counterfactual=True):
        outcomes.append(Outcome.of(credited.episode, credited.score))
        records += credited_records(credited)
        replays.offer(credited)
    sizes = sorted(set(settings.sizes))
    others = [n for n in sizes if n not in config.swarm.agents and settings.size_tasks and talks(config)]
    progress.stage("Other swarm sizes", settings.size_tasks * len(others))
    by_size: dict[int, list[Outcome]] = {}
    for n in others:
        tasks = HeldOut(world, scenarios(config, [n]), settings.size_tasks, (settings.seed, "size", n))
        for credited in tasks.credited(policy, progress, counterfactual=True):
            by_size.setdefault(n, []).append(Outcome.of(credited.episode, credited.score))
            records += credited_records(credited)
    run.write("sizes.json", {"sizes": [{"agents": n, **summarise(found)} for n, found in by_size.items()]})
    write_trace(run.trace("eval"), records)

    if settings.probes and talks(config):
        _probe(run, world, learner, progress)
    kept = [replays]
    if "untrained" in settings.controls:
        kept.insert(0, warm_start_replays(world, world.policy(learner.sampler(reference=True)), progress))
    write_replays(run, kept)
    return compare(world, learner, progress, outcomes)


def _probe(run: RunFolder, world: World, learner: Learner, progress: Progress) -> None:
    """A trace that is there is kept: it was written whole, and is shelved whenever training goes on."""
    config, sizes = world.config, sorted(set(world.config.eval.sizes))
    traces = {"probes": (sizes, False), "probes-all-fragments": (sizes[:1], True)}
    if not (todo := {name: how for name, how in traces.items() if not run.trace(name).exists()}):
        return
    progress.stage("Probes", config.eval.probes * sum(len(agents) for agents, _ in todo.values()))
    for name, (agents, merged) in todo.items():
        # An empty cache, so that not even the rounding depends on which stages ran before.
        policy, records = world.policy(learner.sampler()), list[Record]()
        for n in agents:
            records += run_probes(world, policy, scenarios(config, [n]), progress, all_fragments=merged)
        write_trace(run.trace(name), records)
