import csv
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from critswarm.cli.main import app
from critswarm.config.load import changed
from critswarm.errors import UserError
from critswarm.runs.report.answers import answers
from critswarm.runs.report.build import write_report
from critswarm.runs.report.contents import arrange
from critswarm.runs.report.material import read_material


def test_a_run_with_its_figures(plain_run, tmp_path):
    result = CliRunner().invoke(
        app, ["report", str(plain_run.path), "--figures", str(tmp_path / "f"), "--json"]
    )
    printed = json.loads(result.stdout)
    assert printed["report"] == str(plain_run.path / "report.html")
    files = printed["figures"] + printed["latex_tables"]
    assert sorted(files) == sorted(map(str, (tmp_path / "f").iterdir()))

    page = (plain_run.path / "report.html").read_text()
    assert str(tmp_path) not in page
    assert "No safeguard fired" in page
    pictures = list((tmp_path / "f").glob("*.svg"))
    assert len(pictures) == page.count("<figure ")
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in pictures)
    with (tmp_path / "f" / "controls-efficiency.csv").open(encoding="utf-8-sig") as file:
        exported = [[float(row[key]) for key in ("E", "low", "high")] for row in csv.DictReader(file)]
    policies = plain_run.read("summary.json")["policies"].values()
    assert exported == [[policy["efficiency"], *policy["efficiency_interval"]] for policy in policies]


def test_a_run_from_before_the_safeguards_does_not_claim_that_none_fired(plain_run, blank_figures):
    plain_run.write("summary.json", {k: v for k, v in plain_run.summary.items() if k != "safeguards"})
    assert "No safeguard was watched" in write_report(plain_run.path).read_text()


def test_every_number_in_the_log_has_a_curve(run_copy):
    drawn = {f.name: f for f in arrange(read_material(run_copy.path)).figures()}
    for line in run_copy.lines("metrics.jsonl"):
        for key, value in line.items():
            if isinstance(value, float):
                series = drawn[f"training-{key.replace('_', '-')}"].series[0]
                assert (line["step"], value) in zip(series.x, series.y, strict=True)


def test_a_running_run_claims_no_result(run_copy, blank_figures):
    run_copy.set_status("running")
    (run_copy.path / "replays.json").unlink()
    with (run_copy.path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9, "phase": 3, "rew')
    material = read_material(run_copy.path)
    assert [text.partition(":")[0] for text in answers(material).findings.values()] == ["Not known yet"] * 3
    assert [sample.label for sample in material.samples] == [
        "End of phase 1",
        "So far (end of phase 3)",
    ]
    assert "has not finished: 8 training steps so far" in write_report(run_copy.path).read_text()


def test_a_run_that_has_only_just_started(run_copy, tmp_path):
    (tmp_path / "new").mkdir()
    new = type(run_copy)(tmp_path / "new")
    new.create(run_copy.config, run_copy.info)
    page = write_report(new.path).read_text()
    assert "<figure" not in page and "critswarm train new/config.toml --out new" in page


def test_fits_from_other_episodes_are_not_drawn(run_copy, write_lines):
    lines = [{"episode": n, "agents": 8, "id": 0, "agent": 0, "step": 0, "parents": []} for n in range(77)]
    write_lines(run_copy.trace("phase-1"), lines)
    assert read_material(run_copy.path).samples[0].scaling["all"]["cascades"] == 77


def test_a_trace_is_reported_without_torch(tmp_path, write_lines):
    write_lines(
        tmp_path / "t.jsonl", [{"episode": 1, "agents": 2, "id": 0, "agent": 0, "step": 0, "parents": []}]
    )
    script = "import sys; sys.modules['torch'] = None; from critswarm.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", script, "report", "t.jsonl"], cwd=tmp_path, check=True)
    assert "The data cannot say" in (tmp_path / "t.report.html").read_text()


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("absent", None, "not a run folder or a trace"),
        (".", None, "not a run folder"),
        ("empty.jsonl", None, "no broadcasts"),
        ("run/metrics.jsonl", None, "line 1: missing episode"),
        ("run", "run/summary.json", "ends in .html"),
        ("run/traces/eval.jsonl", "empty.jsonl/report.html", "cannot write"),
    ],
)
def test_mistakes(run_copy, tmp_path, source, out, message):
    (tmp_path / "empty.jsonl").touch()
    with pytest.raises(UserError, match=message):
        write_report(tmp_path / source, out and tmp_path / out)


@pytest.mark.parametrize("leaves", ["cheap", "counterfactual"])
def test_the_page_says_how_productive_is_defined(run_copy, leaves):
    run_copy.set_config(changed(run_copy.config, {"credit.leaves": leaves, "train.group_size": 4}))
    text = arrange(read_material(run_copy.path)).sections["avalanches"][0].text
    assert f"End of phase 1: {leaves} leaves, and 4 episodes for each task." in text
    assert "After training: counterfactual leaves, and 1 episode for each task." in text
    assert ("defined differently" in text) == (leaves == "cheap")


def test_sweeps_without_the_newer_keys(run_copy):
    point = {"bias": 0, "branching_ratio": None, "moment_ratio": None}
    point |= run_copy.read("summary.json")["policies"]["trained"]
    for policy in ("trained", "untrained"):
        run_copy.add_sweep({"policy": policy, "overrides": [], "points": [point], "critical_bias": None})
    material = read_material(run_copy.path)
    assert [sweep["name"] for sweep in material.sweeps] == ["final", "002"]
    assert "probes at an unrecorded N" in arrange(material).sections["phases"][-1].text
