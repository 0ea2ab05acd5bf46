"""The commands that fill a gap: they parse, they are large enough, and they are left out where useless."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fixtures.answers import CONFIG, estimate, summary, sweep
from scipy.stats import binom

from critswarm.config.load import changed, flatten, load_config
from critswarm.runs.report import commands, remedies
from critswarm.runs.report.answers import answers
from critswarm.runs.report.contents import arrange
from critswarm.runs.report.figure import Missing
from critswarm.runs.report.material import Material, Sample, read_material
from critswarm.stats.cascades import Cascades

SIZES = {"swarm.agents": [32], "eval.sizes": [32, 64], "eval.bootstrap": 100}


def run(settings=None, analysis=None, **parts):
    found = summary(analysis=analysis, settings={})
    config = changed(CONFIG, SIZES | (settings or {}))
    return Material(Path("run"), found["analysis"], config=config, summary=found, **parts)


def cascades(agents, censored=False, duration=1):
    """One productive cascade in each of as many episodes as `agents` has swarm sizes."""
    ones = np.ones(len(agents), dtype=int)
    return Cascades(
        np.arange(len(agents)), np.array(agents), ones, duration * ones, ones > 0, (ones > 0) & censored
    )


def with_cascades(tasks, hits, **kind):
    sample = Sample("after", "", cascades([32] * hits + [64] * hits, **kind), {}, final=True)
    return run({"eval.tasks": tasks, "eval.size_tasks": tasks}, samples=[sample])


@pytest.mark.parametrize(("tasks", "share"), [(8, 0.5), (20, 0.95), (20, 0.3), (200, 0.05)])
def test_the_tasks_asked_for_give_a_fit_its_cascades_whatever_sample_was_seen(tasks, share):
    hits = np.arange(1, min(tasks, 30) + 1)
    asked = [remedies.for_cascades(with_cascades(tasks, int(count))) for count in hits]
    seen = binom.pmf(hits, tasks, share)
    for key in ("eval.tasks", "eval.size_tasks"):
        enough = binom.sf(49, [settings[key] for settings in asked], share)
        assert np.average(enough, weights=seen) > 0.98


def test_no_more_tasks_are_offered_where_they_cannot_help():
    assert remedies.for_cascades(with_cascades(20, hits=0)) is None
    assert remedies.for_cascades(with_cascades(100, hits=60)) is None
    assert remedies.for_cascades(with_cascades(20, hits=20, censored=True)) is None


def test_cascades_that_were_cut_off_at_the_report_only_need_playing_again():
    earlier = replace(with_cascades(200, hits=200, censored=True), summary=summary())
    assert commands.more_cascades(earlier) == "critswarm measure run"


def test_a_collapse_gets_a_second_swarm_size():
    sample = Sample("after", "", cascades([32] * 200), {}, final=True)
    asked = remedies.for_cascades(run({"eval.tasks": 200, "eval.sizes": [32]}, samples=[sample]))
    assert asked["eval.sizes"] == [32, 64] and asked["eval.size_tasks"] > 50 and "eval.tasks" not in asked


def test_an_open_verdict_gets_the_turns_that_would_decide_it():
    undecided = {"verdict": "inconclusive", "branching_ratio": estimate(1.1)}
    assert remedies.for_verdict(run()) is None
    assert remedies.for_verdict(run(analysis=undecided | {"turns_to_decide": None})) is None
    undecided["turns_to_decide"] = 980_000
    assert remedies.for_verdict(run(analysis=undecided)) == {"eval.verdict_turns": 980_000}
    assert remedies.for_verdict(run({"eval.sizes": [8, 16]}, undecided))["eval.sizes"] == [8, 16, 64]
    assert remedies.for_verdict(run({"swarm.fully_connected": True}, undecided)) is None


@pytest.mark.parametrize(("duration", "longer"), [(64, True), (10, False)])
def test_probes_get_more_steps_only_if_steps_cut_them_off(duration, longer):
    analysis = {"verdict": "inconclusive", "by_size": [{"censored_share": 0.5}]}
    probes = cascades([64], censored=True, duration=duration)
    asked = remedies.for_verdict(run({"eval.probe_steps": 64}, analysis, probes=probes))
    assert ("eval.probe_steps" in (asked or {})) == longer


def for_sweep(ratios):
    swept = run({"eval.sweep_biases": [-3, -2, -1], "eval.probes": 1000, "eval.probe_turns": 100_000})
    return remedies.for_sweep(replace(swept, summary=summary(sweep=sweep([0.5] * 3, ratios), settings={})))


def test_a_sweep_grows_towards_the_critical_point():
    assert for_sweep([0.1, 0.2, 0.3]) == {"eval.sweep_biases": [-3, -2, -1, 0, 2, 4, 6, 8]}
    assert for_sweep([1.3, 1.6, 1.9]) == {"eval.sweep_biases": [-8, -6, -4, -3, -2, -1]}
    assert for_sweep([0.2, 0.8, 1.5]) == {"eval.probes": 4000, "eval.probe_turns": 400_000}
    assert for_sweep([0.2, 1.05, 1.5]) is None


@pytest.mark.parametrize(
    ("source", "word"),
    [("-run", "./-run"), ("runs/my run", "runs/my run"), ("/home/me/-it's", "./-it's"), ("../run", "run")],
)
def test_a_command_names_the_run_its_code_and_its_faults(source, word):
    own = run({"task.generator": "my task.py:make"})
    own = replace(own, source=Path(source), summary=own.summary | {"measured_with": ["faults.agents=0.1"]})
    assert shlex.split(commands.measure(own, {"eval.sizes": [8, 16]})) == [
        "critswarm",
        "measure",
        word,
        "task.generator=my task.py:make",
        "eval.sizes=[8,16]",
        "faults.agents=0.1",
    ]


def offered(path):
    material = read_material(path)
    groups = [group for section in arrange(material).sections.values() for group in section]
    panels = [answers(material).remedy, *(panel for group in groups for panel in group.panels)]
    return [shlex.split(panel.command) for panel in panels if isinstance(panel, Missing) and panel.command]


def test_each_measure_command_on_a_page_is_valid_and_asks_for_more(run_copy):
    before = flatten(run_copy.config)
    measuring = [command for command in offered(run_copy.path) if command[1] == "measure"]
    assert len(measuring) > 3
    for command in measuring:
        after = flatten(load_config(command[3:], base=run_copy.config))
        moved = [key for key in before if after[key] != before[key]]
        assert moved and all(key.startswith("eval.") for key in moved)
        for key in moved:
            grown = (
                set(after[key]) > set(before[key])
                if isinstance(after[key], list)
                else after[key] > before[key]
            )
            assert grown, key


def test_no_swarm_size_is_offered_that_the_runs_corpus_is_too_short_for():
    released = Path(__file__).parents[2] / "fixtures" / "release_821bcbc" / "finished"
    config = read_material(released).config
    asked = [
        load_config(command[3:], base=config) for command in offered(released) if command[1] == "measure"
    ]
    assert asked and all(max(one.eval.sizes) < 64 for one in asked)


def test_repeating_a_run_starts_and_measures_as_it_did():
    plain = run()
    assert commands.repeat(plain) == "critswarm train config.toml --out NEW"
    further = replace(plain, measured=changed(plain.config, {"eval.tasks": 999}))
    assert commands.repeat(replace(further, info={"starting_adapter": "runs/a"})) == (
        "critswarm train config.toml --adapter ADAPTER --out NEW && critswarm measure NEW eval.tasks=999"
    )
