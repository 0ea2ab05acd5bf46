from pathlib import Path

import pytest
from scipy.stats import ttest_rel

from critswarm.study.figures import figures
from critswarm.study.left_out import left_out, missing_runs
from critswarm.study.results import Results, RunResult, VariantResults
from critswarm.study.summary import summarise
from critswarm.study.tables import tables

STUDIES = Path(__file__).parents[2] / "studies"


def scores(success, **more):
    return {"success": success, "efficiency": success, "broadcasts": 9, "episodes": 10_000, **more}


def run_with(success, **controls):
    policies = {"trained": scores(success), **controls}
    return RunResult(steps=1, policies=policies, verdict="not probed", criteria=[{}] * 4)


def study_of(**successes):
    """Each variant's success, seed by seed. The first is the reference."""
    results = Results.read(STUDIES / "small.json")
    results.reference = next(iter(successes))
    results.variants = {
        name: VariantResults(
            label=name, seeds=[0, 1, 2], settings={}, inputs={}, runs=dict(enumerate(map(run_with, by_seed)))
        )
        for name, by_seed in successes.items()
    }
    return results


def test_a_variant_is_behind_another_where_a_paired_t_test_says_so():
    successes = {
        "steady": [0.50, 0.61, 0.69],
        "ahead": [0.55, 0.65, 0.75],
        "wild": [0.95, 0.40, 0.90],
        "last": [0.05, 0.10, 0.20],
    }

    def beats(first, second):
        test = ttest_rel(successes[first], successes[second])
        return first != second and test.statistic > 0 and test.pvalue < 0.05

    summary = summarise(study_of(**successes))
    assert [(row["variant"], row["best_place"], row["worst_place"]) for row in summary["ranking"]] == [
        (
            name,
            1 + sum(beats(other, name) for other in successes if other != name),
            4 - sum(beats(name, other) for other in successes if other != name),
        )
        for name in ("wild", "ahead", "steady", "last")
    ]
    leader, against, *_ = summary["answer"]
    assert leader.startswith("No variant is shown to be the best. “wild” has the highest mean")
    assert "higher in “ahead”; lower in “last”; not clearly different in “wild”." in against


@pytest.mark.parametrize(
    ("successes", "start"),
    [
        ({"a": [0.2, 0.3, 0.2], "b": [0.8, 0.9, 0.9]}, "“b” is the best variant"),
        ({"a": [0.2], "b": [0.9]}, "No variant is shown to be the best"),
        ({"a": [], "b": [0.9, 0.8]}, "“b” has a success of 85.0%"),
        ({"a": [], "b": []}, "No run has ended"),
    ],
)
def test_the_answer_claims_no_more_than_the_seeds_allow(successes, start):
    assert summarise(study_of(**successes))["answer"][0].startswith(start)


def test_the_biased_control_is_stored_and_shown_with_the_seeds_that_lack_it(tmp_path):
    results = study_of(a=[0.9, 0.8, 0.9])
    difference = {"success": {"value": 0.1, "low": 0, "high": 0.2}}
    for seed, success in ((0, 0.85), (2, 0.95)):
        biased = scores(success, gate_bias=1 + seed / 2, difference=difference)
        results.variants["a"].runs[seed] = run_with(0.9, untrained_biased=biased)
    results.write(tmp_path / "results.json")
    results = Results.read(tmp_path / "results.json")
    summary = summarise(results)
    controls = next(table for table in tables(results, summary) if table.name == "controls")
    assert controls.rows[1][1] == "untrained, biased gate of +1.50" and controls.rows[1][2].endswith(" in 2")
    assert controls.left_out == ["Not played with untrained, biased gate: seed 1 of “a”."]
    assert "the untrained policy with a biased gate is not clearly different" in summary["answer"][1]


def test_a_missing_run_is_named_with_its_cause():
    results = study_of(a=[0.5, 0.5, 0.5], b=[0.5])
    assert missing_runs(results, {"runs/b/seed-2": "no room"}) == [
        "Left out everywhere, because the run has not ended, or failed earlier: seed 1 of “b”.",
        "Left out everywhere, because the run failed (no room): seed 2 of “b”.",
    ]
    assert left_out(results)["differences"][-1].endswith("lacks them: seeds 1 and 2 of “b”.")


def test_every_point_of_the_published_figures_is_drawn_or_named():
    results = Results.read(STUDIES / "nano.json")
    results.variants["full"].runs[3].sweep[1].branching_ratio = None
    drawn = {panel.name: panel for group in figures(results, summarise(results)).values() for panel in group}
    curve = drawn["loss.sparsity-branching_ratio"]
    points = {(series.label, x) for series in curve.series for x in series.x}
    for label, names in results.curves["loss.sparsity"].items():
        for name in names:
            is_drawn = (label, results.settings_of(name)["loss.sparsity"]) in points
            assert is_drawn != (f"“{results.variants[name].label}”" in curve.caption)
    assert "“Chatty start, sparsity 3”, because in seed 2 the probes" in curve.caption
    for name in ("sweep-branching_ratio", "sweep-by-m-efficiency"):
        assert "“Full method” at bias -2, because in seed 3" in drawn[name].caption
