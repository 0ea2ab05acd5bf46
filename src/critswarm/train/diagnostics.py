"""Deep diagnostics: the fits and the scaling of the current policy's cascades on held-out tasks."""

from collections.abc import Sequence
from itertools import islice

from critswarm.backends.protocols import Learner
from critswarm.config.scenario import phase_scenarios
from critswarm.evaluate.held_out import HeldOut
from critswarm.evaluate.records import credited_records
from critswarm.progress import Progress
from critswarm.rng import seed_of
from critswarm.rollout.setup import Setup
from critswarm.runs.records import Diagnostics
from critswarm.stats.analysis import analyze
from critswarm.stats.information import InformationResult, fit_information_decay, with_part_until_report
from critswarm.stats.trace import Trace, TraceRecord
from critswarm.train.information_pairs import ScoredPair, scored_pairs


def diagnose(setup: Setup, learner: Learner, phase: int, step: int) -> tuple[Diagnostics, list[TraceRecord]]:
    """The diagnostics, and the trace that they come from."""
    config = setup.config
    key = (config.seed, "diagnose", step)
    # The episodes come in groups that share a task, so that Î has negatives like those of training.
    group_size = config.train.group_size
    tasks = HeldOut(
        setup,
        phase_scenarios(config, phase),
        count=config.train.diagnose_episodes,
        key=key,
        repeats=group_size,
    )
    policy = setup.policy(learner.sampler())
    episodes = tasks.credited(policy, Progress(), counterfactual=config.credit.leaves == "counterfactual")

    records: list[TraceRecord] = []
    by_group: list[list[ScoredPair]] = []
    while group := list(islice(episodes, group_size)):
        for credited in group:
            records += credited_records(credited)
        by_group.append(scored_pairs(group, setup, learner, key=(*key, "pairs", len(by_group))))

    trace = Trace.from_records(records)
    analysis = analyze(trace, bootstrap=config.eval.bootstrap, seed=config.seed, references=False)
    seed = seed_of(*key, "bootstrap")
    until_report = [[pair for pair in own if not pair.after_report] for own in by_group]
    information = with_part_until_report(_decay(by_group, seed), _decay(until_report, seed))
    return Diagnostics(step=step, phase=phase, scaling=analysis["scaling"], information=information), records


def _decay(by_group: Sequence[Sequence[ScoredPair]], seed: int) -> InformationResult:
    """Î against distance, from each group's pairs."""
    pairs = [pair for own in by_group for pair in own]
    return fit_information_decay(
        distance=[pair.distance for pair in pairs],
        information=[pair.information for pair in pairs],
        pairs=[1] * len(pairs),
        group=[number for number, own in enumerate(by_group) for _ in own],
        seed=seed,
    )
