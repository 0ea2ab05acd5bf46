"""The report's opening, and the sweep that it is drawn from."""

from pathlib import Path

import pytest
from fixtures.answers import CONFIG, results, summary, sweep

from critswarm.runs.report.answers import answers
from critswarm.runs.report.build import write_report
from critswarm.runs.report.contents import arrange
from critswarm.runs.report.material import Material, read_material, sweep_of

PEAK = [0.1, 0.4, 0.8, 0.6, 0.4]


def material(*sweeps):
    return Material(Path("run"), config=CONFIG, info={"status": "finished"}, summary=summary(), sweeps=sweeps)


def test_the_page_gives_the_sentences_of_the_summary(plain_run):
    findings = answers(read_material(plain_run.path)).findings
    assert list(findings.values()) == list(plain_run.summary["answer"].values())


@pytest.mark.browser
def test_the_answers_and_the_controls_fit_the_first_screen(visit, plain_run, blank_figures):
    controls = ("untrained", "untrained_biased", "no_comm", "flood", "gossip", "hub")
    made_up = summary({name: results(0.3, lead=0.5) for name in controls})
    swept = sweep([0.1, 0.4, 0.8, 0.6, 0.9])
    plain_run.write("summary.json", {**plain_run.summary, "policies": made_up["policies"], "sweep": swept})
    page = visit(write_report(plain_run.path))
    assert page.locator(".answer").count() == 3 and page.locator(".brief tbody tr").count() == 7
    for width, height in ((1280, 800), (390, 844)):
        page.set_viewport_size({"width": width, "height": height})
        last_answer = page.locator(".answer").last.bounding_box()
        table = page.locator(".brief").bounding_box()
        assert last_answer["y"] < table["y"] and table["y"] + table["height"] <= height
        assert table["x"] + table["width"] <= width


@pytest.mark.parametrize(
    ("changes", "counts"),
    [
        ({}, True),
        ({"overrides": ["model.threads=4"], "changed": []}, True),
        ({"overrides": ["eval.tasks=9"]}, True),
        ({"overrides": ["eval.toml"], "changed": ["task.slots"]}, False),
        ({"overrides": ["swarm.gate_bias=2"]}, False),
        ({"policy": "untrained"}, False),
    ],
)
def test_a_summary_without_a_sweep_takes_only_one_of_the_same_swarm(changes, counts):
    stored = sweep(PEAK, **changes)
    assert sweep_of(summary(), [stored]) == (stored if counts else None)


def test_a_stored_sweep_stands_in_neither_for_the_summarys_own_nor_under_other_faults():
    own = sweep(PEAK[::-1])
    assert sweep_of(summary(sweep=own), [sweep(PEAK)]) == own
    assert not sweep_of(summary(measured_with=["faults.agents=0.1"]), [sweep(PEAK)])


def test_the_phase_diagram_marks_the_critical_point_and_the_trained_swarm():
    def marks(**changes):
        swept = sweep(PEAK, ratios=[0.2, 0.5, 1.5, 1.6, 1.8], **changes)
        figure = next(f for f in arrange(material(swept)).figures() if f.name == "sweep-001-efficiency")
        assert list(figure.series[0].y) == PEAK
        return {mark.label: mark.x for mark in figure.marks}

    assert marks() == {"trained swarm": 0, "critical point": -1.5}
    assert "trained swarm" not in marks(policy="untrained")


def test_both_swarm_sizes_are_stated(plain_run):
    plain_run.write("summary.json", {**plain_run.summary, "sweep": sweep(PEAK, task_agents=[8, 16])})
    found = read_material(plain_run.path)
    (group,) = arrange(found).sections["phases"]
    for text in (answers(found).certainty, group.text, group.panels[-1].caption):
        assert "Tasks were played at N = 8, 16, and m comes from probes at N = 32." in text
