"""The last screen of a run, and what `analyze` adds to it."""

import math
from pathlib import Path

import pytest
from fixtures.answers import MEASURES, results, summary, sweep
from fixtures.shared import in_release_folder  # noqa: F401

from critswarm.cli.summary import show_summary
from critswarm.runs.folder import RunFolder

pytestmark = pytest.mark.usefixtures("in_release_folder")

CONTROLS = ("untrained", "untrained_biased", "no_comm", "flood", "gossip", "hub")


@pytest.mark.parametrize("faults", [[], ["faults.agents=0.1", "faults.messages=0.6"]])
@pytest.mark.parametrize(
    "swept",
    [sweep([0.1, 0.4, 0.8, 0.6, 0.9]), sweep([0.1, 0.4, 0.8, 0.6, 0.4], ratios=[0.2, 0.4, 0.6, 1.4, 1.8])],
)
def test_the_longest_last_screen_has_thirty_lines_of_eighty_columns(capsys, faults, swept):
    policies = {name: results(0.3, lead=0.5) for name in CONTROLS}
    policies["untrained_biased"] = results(0.79, lead=0.01) | {"gate_bias": 1.5}
    policies["gossip"] |= {"matched": False, "broadcasts": 1234.5}
    policies["no_comm"]["difference"] = {key: {"value": 1.0, "low": 0.95, "high": 1.0} for key in MEASURES}
    phases = [{"phase": n, "status": "not met" if n % 2 else "not measured"} for n in range(4)]
    found = summary(policies, sweep=swept, phases=phases, safeguards=[{}, {}], measured_with=faults)
    show_summary(found, Path("finished"))

    lines = capsys.readouterr().out.splitlines()
    assert sum(max(1, math.ceil(len(line) / 80)) for line in lines) == len(lines) <= 30
    assert lines[0].startswith("Did it learn?")
    assert " ".join(lines[-11].split()).startswith("untrained, biased gate 79.0% +1.0 [-2.0, +4.0]")
    assert lines[-3] == "Phases 1, 3: not met. Phases 0, 2: not measured. 2 warnings in training."


def test_a_released_run_is_answered_from_its_stored_sweep(capsys):
    run = RunFolder.open(Path("finished"))
    show_summary(run.summary, run.path)
    printed = " ".join(capsys.readouterr().out.split())
    assert "answer" not in run.summary and "has not been swept" not in printed
    assert f"{run.summary['policies']['trained']['success']:.1%}" in printed


def test_analyze_leads_with_the_answers_and_ends_with_the_remedy(critswarm):
    path = Path("finished").resolve()
    status, printed, _ = critswarm("analyze", path, "--bootstrap", 0, "--no-references")
    assert status == 0 and printed.startswith("Did it learn?")
    assert all(part in printed for part in ("Classic criteria", "Fits", "The sweep", "Phase 3"))
    assert printed.splitlines()[-1].startswith(f"  critswarm measure {path} ")
