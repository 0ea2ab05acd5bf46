"""Which runs and seeds each of a study's tables leaves out, and why."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from critswarm.runs.report import wording
from critswarm.study import cells
from critswarm.study.plan import run_folder
from critswarm.study.results import Results, RunResult

DIED_OUT = "the probes gave too few relays to estimate it"


class Gap(NamedTuple):
    """One seed of a variant that a figure does not rest on."""

    reason: str
    variant: str
    seed: int


_Reasons = Callable[[str, RunResult], Iterable[str]]
"""Given a variant's name and one of its runs, the reason for each thing that the run lacks."""


def missing_runs(results: Results, failed: Mapping[str, str]) -> list[str]:
    """The runs that are in no table or figure. `failed` has the causes that are known, by folder."""
    gaps = []
    for name, variant in results.variants.items():
        for seed in variant.seeds:
            cause = failed.get(run_folder(name, seed))
            if cause is not None and seed in variant.runs:
                gaps.append(Gap(f"Further measurements failed ({cause})", name, seed))
            elif seed not in variant.runs:
                why = "has not ended, or failed earlier" if cause is None else f"failed ({cause})"
                gaps.append(Gap(f"Left out everywhere, because the run {why}", name, seed))
    return _sentences(results, gaps)


def left_out(results: Results) -> dict[str, list[str]]:
    """By a table's name, a sentence for each reason for which it leaves out a run that has ended."""
    gaps = {
        "variants": _of_each_run(results, lambda name, run: _unprobed(results, name, run)),
        "differences": _unpaired(results),
        "criteria": [*_of_each_run(results, _unmeasured_criteria), *_unpooled(results)],
        "controls": _unplayed(results, lambda run: map(wording.policy, run.policies)),
        "sizes": _unplayed(results, lambda run: (f"N = {agents}" for agents in run.sizes)),
        "sweeps": [
            *_unplayed(results, lambda run: (f"bias {point.bias:zg}" for point in run.sweep)),
            *_of_each_run(results, _unmeasured_in_sweep),
        ],
        "critical_points": _of_each_run(results, _no_crossing),
        "faults": _unplayed(results, lambda run: (cells.fault(one.kind, one.level) for one in run.faults)),
    }
    return {table: _sentences(results, found) for table, found in gaps.items()}


def why_no_probe_result(run: RunResult) -> str:
    """Why a run lacks m or another figure from its probes."""
    reasons = {"not probed": "the run played no probes", "not defined": "every agent hears every other"}
    return reasons.get(run.verdict, DIED_OUT)


def _of_each_run(results: Results, reasons: _Reasons) -> Iterator[Gap]:
    for name, variant in results.variants.items():
        for seed, run in variant.runs.items():
            yield from (Gap(reason, name, seed) for reason in reasons(name, run))


def _unprobed(results: Results, name: str, run: RunResult) -> Iterator[str]:
    why = why_no_probe_result(run)
    if why != DIED_OUT:
        yield f"No m or D, because {why}"
        return
    if run.branching_ratio is None:
        yield f"No m, because {why}"
    if run.growth_exponent is None:
        one_size = len(set(results.config(name).eval.sizes)) == 1
        yield f"No D, because {'one swarm size was probed' if one_size else why}"


def _unpaired(results: Results) -> Iterator[Gap]:
    reference = results.variants[results.reference]
    for name, variant in results.variants.items():
        if name == results.reference or not variant.runs:
            continue
        same_size = results.probed_agents(name) == results.probed_agents(results.reference)
        for seed in sorted(variant.runs.keys() | reference.runs.keys()):
            if seed not in reference.runs:
                yield Gap(f"No difference, because {reference.label} lacks the seed", name, seed)
            elif seed not in variant.runs:
                yield Gap(
                    f"Seeds of {reference.label} are unused, because the variant lacks them", name, seed
                )
            elif not (variant.runs[seed].branching_ratio and reference.runs[seed].branching_ratio):
                yield Gap("No Δ m, because one of the pair has no m", name, seed)
            elif not same_size:
                yield Gap("No Δ m, because m is taken at another swarm size", name, seed)


def _unmeasured_criteria(_: str, run: RunResult) -> Iterator[str]:
    gain, *scaling = run.criteria
    if gain.met is None:
        played = "no_comm" in run.policies
        why = "the control without communication gives no ratio" if played else "its control was not played"
        yield f"Criterion 1 is not measured, because {why}"
    numbers = [str(number) for number, criterion in enumerate(scaling, start=2) if criterion.met is None]
    if numbers:
        which = f"Criterion {numbers[0]} is" if len(numbers) == 1 else f"Criteria {cells.listed(numbers)} are"
        yield f"{which} not measured, for lack of whole productive cascades or of swarm sizes that have them"


def _unpooled(results: Results) -> Iterator[Gap]:
    for name, variant in results.variants.items():
        pooled = variant.pooled
        for seed in variant.runs if len(variant.runs) > 1 else ():
            if pooled is None or seed not in pooled.seeds:
                yield Gap(
                    "Not pooled, because the seeds' traces were not all there at the last pooling", name, seed
                )
            elif all(criterion.met is None for criterion in pooled.criteria):
                yield Gap("No pooled row, because even together they have too few cascades", name, seed)


def _unplayed(results: Results, played: Callable[[RunResult], Iterable[str]]) -> Iterator[Gap]:
    """What some of a variant's seeds have played and others have not."""

    def reasons(name: str, run: RunResult) -> list[str]:
        cases = dict.fromkeys(
            case for other in results.variants[name].runs.values() for case in played(other)
        )
        own = set(played(run))
        return [f"Not played with {case}" for case in cases if case not in own]

    return _of_each_run(results, reasons)


def _unmeasured_in_sweep(_: str, run: RunResult) -> Iterator[str]:
    for point in run.sweep:
        if point.branching_ratio is None:
            yield f"No m at bias {point.bias:zg}, because {DIED_OUT}"
        if point.moment_ratio is None:
            yield f"No ⟨s²⟩/⟨s⟩ at bias {point.bias:zg}, because there were too few cascades"


def _no_crossing(_: str, run: RunResult) -> Iterator[str]:
    if run.sweep and run.critical_bias is None:
        yield "Left out, because m is not seen to cross 1 within the sweep"


def _sentences(results: Results, gaps: Iterable[Gap]) -> list[str]:
    """One for each reason. Variants that lack the same seeds are named together."""
    seeds = defaultdict[str, defaultdict[str, list[int]]](lambda: defaultdict(list))
    for gap in gaps:
        seeds[gap.reason][gap.variant].append(gap.seed)

    sentences = []
    for reason, by_variant in seeds.items():
        labels = defaultdict[str, list[str]](list)
        for name, numbers in by_variant.items():
            labels[cells.seeds(numbers)].append(cells.quoted(results.variants[name].label))
        groups = "; ".join(f"{which} of {cells.listed(names)}" for which, names in labels.items())
        sentences.append(f"{reason}: {groups}.")
    return sentences
