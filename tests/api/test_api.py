import inspect
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from fixtures.release_821bcbc.program import json_of
from fixtures.release_821bcbc.program import run as run_command
from fixtures.release_821bcbc.record import command_signatures

from critswarm import api


def test_importing_it_loads_no_heavy_library():
    code = "import sys, critswarm.api; print(sorted({'torch', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_docs_list_exactly_the_public_names():
    page = (Path(__file__).parents[2] / "docs" / "library.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `api\.(\w+)", page, re.MULTILINE)) == set(api.__all__)


@pytest.mark.parametrize("name", ["analyze", "fit", "report", "study", "sweep"])
def test_a_function_has_the_defaults_of_its_command(name):
    flags = command_signatures()[name]
    for parameter in inspect.signature(getattr(api, name)).parameters.values():
        if parameter.default is not parameter.empty:
            default = (
                ",".join(map(str, parameter.default)) if parameter.name == "biases" else parameter.default
            )
            assert flags["--" + parameter.name.replace("_", "-")] == default


def test_a_run_is_trained_from_another_and_then_loaded_evaluated_and_analysed(in_release_folder, no_report):
    first = api.load_run("finished")
    layers = ("config.toml", {"train": {"phase_steps": [1, 1, 4, 2]}, "eval.controls": ["flood"]})
    run = api.train(
        *layers,
        "train.diagnose_episodes=0",
        "train.check_cascades=0",
        "eval.size_tasks=0",
        "eval.probes=1",
        "eval.sweep_biases=[]",
        out="new",
        start_from=first,
    )

    assert run == api.load_run(Path("new"))
    assert (run.config["swarm"]["agents"], run.info["status"], run.summary["steps"]) == (4, "finished", 8)
    assert [line["step"] for line in run.metrics] == list(range(1, 9))
    assert run.metrics[:7] == first.metrics  # With their timings, so they were not trained again.
    assert api.analyze(run, bootstrap=0) == run.summary["analysis"]
    policies = api.evaluate(run, {"eval.tasks": 3}, "eval.controls=[flood]")["policies"]
    assert (policies["trained"]["episodes"], policies["flood"]["success"]) == (3, 1)


def test_a_sweep_returns_what_its_command_prints_and_is_saved(in_release_folder):
    run = api.load_run("finished")
    overrides = {"eval": {"tasks": 1, "sizes": [4]}, "task.corpus": Path("corpus.txt")}
    returned = api.sweep(run, overrides, "swarm.last_call=true", biases=np.arange(1), warm_start=True)

    typed = "eval.tasks=1 eval.sizes=[4] task.corpus=corpus.txt swarm.last_call=true"
    assert returned == json_of(f"sweep finished {typed} --biases 0 --warm-start")
    saved = [(row["sweep"], row["policy"], row["overrides"]) for row in run.sweeps[2:]]
    assert saved == [("002", "untrained", typed), ("003", "untrained", typed)]


def test_a_sweep_that_cannot_be_saved_is_still_returned(in_release_folder, caplog):
    Path("interrupted/sweeps").write_text("a file in the folder's place")
    result = api.sweep("interrupted", "eval.tasks=1", "eval.probes=0", biases=[0])
    assert (result["steps"], len(result["points"])) == (None, 1)
    assert "Not saved in interrupted" in caplog.text


def test_a_report_returns_what_its_command_prints(in_release_folder, blank_figures):
    trace = "finished/traces/phase-1.jsonl"
    returned = api.report(trace, out="page.html", figures="figures")
    files = returned["figures"] + returned["latex_tables"]
    assert sorted(map(Path, files)) == sorted(Path("figures").iterdir()) != []
    assert returned == json_of(f"report {trace} --out page.html --figures figures")
    page_only = {"report": "finished/traces/phase-1.report.html", "figures": [], "latex_tables": []}
    assert api.report(Path(trace)) == page_only


def test_a_study_returns_what_its_command_prints(in_release_folder, blank_figures):
    returned = api.study("study.toml", {"eval.tasks": 2}, out="study", jobs=2)
    assert (Path(returned["page"]).exists(), returned["failed"]) == (True, {})
    assert returned == json_of("study study/results.json --out study")


def test_a_study_lists_the_runs_that_failed(in_release_folder, blank_figures, monkeypatch):
    monkeypatch.setattr("critswarm.study.study.run_study", lambda *arguments: {"runs/a/seed-0": "no disk"})
    assert api.study("study.toml", out="study")["failed"] == {"runs/a/seed-0": "no disk"}
    status, printed, error = run_command("study study.toml --out study")
    assert status == 2 and "full method" in printed and "runs/a/seed-0: no disk" in error


def test_records_and_a_file_give_the_same_analysis(tmp_path):
    lines = [
        {"episode": e, "agents": 8, "id": i, "agent": i, "step": i, "parents": [i - 1] if i else []}
        for e in range(60)
        for i in range(2 + e % 2)
    ]
    (tmp_path / "t.jsonl").write_text("\r\n\r\n".join(map(json.dumps, lines)), encoding="utf-16-le")
    result = api.analyze(iter(lines), bootstrap=0, references=False)
    assert result == api.analyze(str(tmp_path / "t.jsonl"), bootstrap=0, references=False)
    assert result["branching_ratio"]["value"] == 0.5


def test_counts_and_a_file_give_the_same_fit(tmp_path, caplog):
    counts = [1] * 920 + [2] * 60 + [3] * 12 + [4] * 5 + [6] * 3
    (tmp_path / "c.csv").write_text("id;size\n" + "".join(f"{i};{n}.0\n" for i, n in enumerate(counts)))
    result = api.fit(iter(counts), xmin=1, bootstrap=0)
    assert result == api.fit(tmp_path / "c.csv", xmin=1, bootstrap=0, column=2)
    assert result["exponent"] == pytest.approx(3.941, abs=1e-3)
    assert "Read column 2 of 2" in caplog.text


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.fit(Counter([1, 1, 2])), "histogram"),
        (lambda: api.fit([1, 2], column="size"), "only to a file"),
        (lambda: api.fit("c.csv", decimal=","), "point or comma"),
        (lambda: api.analyze([]), "empty"),
        (lambda: api.load_run(Path(__file__).parent), "not a run folder"),
        (lambda: api.train({"swarm.agnets": 4}, out="never made"), "swarm.agents"),
        (lambda: api.train(out="never made", start_from="nowhere"), "nowhere is not a run folder"),
        (lambda: api.sweep("run", biases=[]), "biases must be"),
        (lambda: api.sweep("run", biases=[0, float("nan")]), "biases must be"),
        (lambda: api.sweep("run", biases="-2,0"), "biases must be"),
        (lambda: api.sweep("run", biases=2), "biases must be"),
        (lambda: api.study("study.toml", out="never made", jobs=0), "jobs must be"),
        (lambda: api.report("nowhere"), "not a run folder or a trace"),
    ],
)
def test_a_mistake_raises_user_error(call, cause):
    with pytest.raises(api.UserError, match=cause):
        call()
