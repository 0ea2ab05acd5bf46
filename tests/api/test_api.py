import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from critswarm import api


def test_importing_it_loads_no_heavy_library():
    code = "import sys, critswarm.api; print(sorted({'torch', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_docs_list_exactly_the_public_names():
    page = (Path(__file__).parents[2] / "docs" / "library.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `api\.(\w+)", page, re.MULTILINE)) == set(api.__all__)


def test_a_run_is_loaded_evaluated_and_analysed(smoke_run):
    run = api.train("smoke", {"swarm": {"agents": 8}, "seed": 0}, out=str(smoke_run))
    assert run == api.load_run(smoke_run)
    assert (run.config["swarm"]["agents"], run.info["status"], run.summary["steps"]) == (8, "finished", 8)
    assert [line["step"] for line in run.metrics] == list(range(1, 9))
    assert api.analyze(run, bootstrap=0) == run.summary["analysis"]
    policies = api.evaluate(run, {"eval.tasks": 2})["policies"]
    assert (policies["trained"]["episodes"], policies["flood"]["success"]) == (2, 1)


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
    ],
)
def test_a_mistake_raises_user_error(call, cause):
    with pytest.raises(api.UserError, match=cause):
        call()
