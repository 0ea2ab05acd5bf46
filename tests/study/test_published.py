"""The studies that the docs report."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

from critswarm.study.page import as_csv
from critswarm.study.plan import read_plan
from critswarm.study.results import Results
from critswarm.study.resume import carry_over, empty_results
from critswarm.study.summary import summarise
from critswarm.study.tables import tables

STUDIES = Path(__file__).parents[2] / "studies"


def nano_with_only(*names):
    """Some variants of the nano study, without the curves that join them to the others."""
    results = Results.read(STUDIES / "nano.json")
    results.variants = {name: results.variants[name] for name in names}
    results.curves = {}
    return results


@pytest.mark.parametrize("stored", sorted(STUDIES.glob("*.json")), ids=lambda path: path.stem)
def test_published_results_open_and_come_from_the_study_file_beside_them(stored):
    results, plan = Results.read(stored), read_plan(stored.with_suffix(".toml"))
    planned = empty_results(plan, {name: entry.inputs for name, entry in results.variants.items()})
    carry_over(results, planned)
    assert all(planned.covers(run) for run in plan.runs if planned.of(run))
    summary = summarise(results)
    assert summarise(planned) == summary and summary["variants"][0]["success"]


def test_the_tables_say_what_a_figure_rests_on():
    results = Results.read(STUDIES / "nano.json")
    results.variants["full"].runs[0].branching_ratio = None
    results.variants["b5"].settings["eval.sizes"] = [32, 64]
    summary = summarise(results)
    shown = {table.name: table for table in tables(results, summary)}
    rows = {row["variant"]: row for row in csv.DictReader(as_csv(summary["variants"]).splitlines())}
    assert (rows["full"]["success_seeds"], rows["full"]["branching_ratio_seeds"]) == ("5", "4")
    assert rows["b5"]["branching_ratio"] and not rows["b5"]["branching_ratio_difference"]
    assert "N = 256, but 64 for B5" in shown["variants"].text
    label, _, power_law, *scaling = shown["criteria"].rows[2]
    assert "2,378 of 2,598" in label and power_law == "not met: -0.15"
    assert scaling == ["not met: 0.17", "met: 0.06, meaningless"]


def test_the_tables_print_where_the_output_is_not_utf_8(tmp_path):
    results = nano_with_only("full", "b1")
    for variant in results.variants.values():  # Drawing is not the point.
        for run in variant.runs.values():
            run.sweep = []
            run.faults = []
    results.write(tmp_path / "stored.json")

    command = [sys.executable, "-c", "from critswarm.cli.main import main; main()", "study"]
    command += [tmp_path / "stored.json", "--out", tmp_path / "out"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    assert "supercritical ×5" in printed.decode("cp1252") and b"\\u0394 Success" in printed


def test_a_difference_that_rounds_to_nothing_has_no_sign():
    results = nano_with_only("full", "b1")
    summary = summarise(results)
    b1 = next(row for row in summary["variants"] if row["variant"] == "b1")
    for change, shown in ((1e-9, "0.0 "), (-1e-9, "0.0 "), (0.01, "+1.0 ")):
        b1["success_difference"]["value"] = change
        row = next(row for row in tables(results, summary)[1].rows if row[0].startswith("B1: "))
        assert row[1].startswith(shown)
