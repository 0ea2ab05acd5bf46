"""A stored run is judged against the reference of its own graphs, or says that it has none."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from critswarm.config.load import changed
from critswarm.errors import UserError
from critswarm.runs.analysis import analyze_source
from critswarm.runs.folder import RunFolder
from critswarm.runs.topology import TOPOLOGY_FILE
from critswarm.runs.traces import write_trace
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.reference.relay import as_records, simulate

STORED = Path(__file__).parents[1] / "fixtures" / "release_821bcbc" / "finished"
LATTICE = {
    "status": "found",
    "sizes": [32, 128],
    "relay_probability": 0.5,
    "branching_ratio": {"value": 1.37, "low": 1.35, "high": 1.39},
    "growth_exponent": 0.95,
    "sentence": "As on a lattice.",
}


@pytest.fixture
def run(tmp_path):
    """A run whose probes have m = 0.6."""
    run = RunFolder(shutil.copytree(STORED, tmp_path / "run"))
    trace = simulate(RelayProcess(0.6), LATTICE["sizes"], 200, np.random.default_rng(0))
    write_trace(run.probes, list(as_records(trace)))
    return run


def analysis_with(run, settings):
    run.set_config(changed(run.config, settings))
    return analyze_source(run.path, bootstrap=0, seed=0, references=False)


def test_the_default_graphs_need_no_reference(run):
    analysis = analysis_with(run, {})
    assert analysis["verdict"] == "subcritical" and "topology" not in analysis


def test_own_graphs_get_a_verdict_only_against_a_reference_at_the_probed_sizes(run):
    own = {"swarm.topology": "no such.py:lattice"}
    lacking = analysis_with(run, own)
    assert lacking["verdict"] == "inconclusive"
    assert "`critswarm measure RUN 'swarm.topology=no such.py:lattice'`" in lacking["reason"]

    run.write(TOPOLOGY_FILE, LATTICE)
    judged = analysis_with(run, own)
    assert judged["verdict"] == "subcritical" and "(1.25 to 1.49)" in judged["reason"]
    assert judged["topology"] == LATTICE and LATTICE["sentence"] in judged["cautions"]

    run.write(TOPOLOGY_FILE, LATTICE | {"sizes": [32, 64]})
    assert analysis_with(run, own) == lacking
    run.write(TOPOLOGY_FILE, {"status": "found"})
    with pytest.raises(UserError, match="is damaged"):
        analysis_with(run, own)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"swarm.degree": 2}, "critswarm measure RUN"),
        ({"swarm.degree": [2, 3]}, "no single critical point"),
        ({"swarm.fully_connected": True}, "fully connected"),
    ],
)
def test_a_ring_and_a_complete_graph_are_not_judged_as_random_graphs(run, settings, why):
    analysis = analysis_with(run, settings)
    assert analysis["verdict"] == "inconclusive" and why in analysis["reason"]
