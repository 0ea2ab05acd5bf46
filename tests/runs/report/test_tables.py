"""The exported tables, against the stored summary and against LaTeX itself."""

import csv
import io
import shutil
import subprocess
from dataclasses import replace

import pytest
from fixtures.release_821bcbc import program

from critswarm.runs.report.latex import escaped
from critswarm.runs.report.material import read_material
from critswarm.runs.report.tables import tables

HOSTILE = '[=*] 100% & $5_#{x}~^\\input|<a>\n"é群\x00--'


@pytest.fixture(scope="module")
def released():
    return read_material(program.HERE / "finished")


@pytest.fixture(scope="module")
def with_own_control(released):
    trained = released.summary["policies"]["trained"]
    difference = {
        "success": {"value": -0.125, "low": -0.25, "high": 0.0},
        "efficiency": {"value": 1 / 3, "low": None, "high": None},
        "broadcasts": {"value": 2.0, "low": 1.0, "high": 3.0},
    }
    policies = {"trained": trained, HOSTILE: trained | {"difference": difference, "gate_bias": 1.5}}
    return replace(released, summary=released.summary | {"policies": policies})


def rows(material, name):
    text = tables(material)[name].files()[f"{name}.csv"].decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def source(material, name):
    return tables(material)[name].files()[f"{name}.tex"].decode("ascii")


def test_the_criteria_of_a_released_run(released):
    verdict, m, _, *criteria = rows(released, "criteria")
    analysis = released.summary["analysis"]
    assert verdict["result"] == analysis["verdict"]
    assert (m["value"] == "") == (analysis["branching_ratio"] is None)
    stored = [*analysis["criteria"], *released.summary["phases"]]
    assert [row["finding"] for row in criteria] == [criterion["sentence"] for criterion in stored]
    assert [row["number"] for row in criteria] == list("12340123")
    assert [row["result"] for row in criteria[4:]] == [
        phase["status"] for phase in released.summary["phases"]
    ]


def test_a_running_run_has_only_the_checks_so_far(released):
    checks = [
        {"phase": phase, "held_out": {"met": met, "value": value, "sentence": "So."}}
        for phase, met, value in [(0, False, 0.25), (0, True, 0.75), (1, None, None)]
    ]
    running = replace(released, summary=None, analysis=None, samples=(), metrics=[*checks, {"phase": 2}])
    assert list(tables(running)) == ["criteria"]
    found = [(row["number"], row["result"], row["value"]) for row in rows(running, "criteria")]
    assert found == [("0", "met", "0.75"), ("1", "not measured", "")]


def test_controls_with_their_paired_differences(with_own_control):
    trained, control = rows(with_own_control, "controls")
    stored = with_own_control.summary["policies"]["trained"]
    assert [float(trained[f"efficiency{end}"]) for end in ("", "_low", "_high")] == [
        stored["efficiency"],
        *stored["efficiency_interval"],
    ]
    assert trained["success_difference"] == control["efficiency_difference_low"] == ""
    assert (float(control["efficiency_difference"]), control["gate_bias"]) == (1 / 3, "1.5")
    printed = r"& $-$12.5\% {[}$-$25.0\%, 0.0\%] & 0.333 & 2.0 {[}1.0, 3.0] \\"
    assert printed in source(with_own_control, "controls")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("τ_s is -1.5, (α−1)/σ", r"$\tau_s$ is $-$1.5, ($\alpha$$-$1)/$\sigma$"),
        ("\\input{a_b}\n\n%", r"\textbackslash{}input\{a\_b\} \%"),
        ("Î e\u0301 群\x00", r"\^{I} \'{e} (U+7FA4)(U+0000)"),
        ("phase-1", "phase{-}1"),
    ],
)
def test_text_stays_text_in_latex(text, expected):
    assert escaped(text) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_pdflatex_compiles_every_table(with_own_control, tmp_path):
    names = tables(with_own_control)
    assert list(names) == ["criteria", "fits", "scaling", "controls"]
    body = "".join(source(with_own_control, name) for name in names)
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + body + r"\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"], cwd=tmp_path, check=True
    )
    assert "Missing character" not in (tmp_path / "paper.log").read_text(errors="replace")
