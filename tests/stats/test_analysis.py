import json
from dataclasses import replace

import numpy as np

from critswarm.stats.analysis import analyze
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.reference.relay import simulate
from critswarm.stats.trace import Trace


def relay(m, sizes=(32, 64, 128, 256), episodes=1000, **settings):
    return simulate(RelayProcess(m, **settings), sizes, episodes, np.random.default_rng(0))


def test_the_verdict_comes_from_probes_and_the_criteria_from_the_task():
    task = relay(0.6)
    alone = analyze(task, efficiency=(0.5, 0.1), bootstrap=0, references=False)
    probed = analyze(
        task, probes=relay(1.5, episodes=100), efficiency=(0.5, 0.1), bootstrap=0, references=False
    )
    assert (alone["verdict"], alone["task_episodes"]) == ("subcritical", None)
    assert (probed["verdict"], probed["task_episodes"]["verdict"]) == ("supercritical", "subcritical")
    assert probed["criteria"] == alone["criteria"] and probed["criteria"][0]["met"] is True
    assert json.loads(json.dumps(probed, allow_nan=False)) == probed


def test_keeping_only_productive_cascades_flattens_the_sizes():
    scaling = analyze(relay(1.0, [256], 3000), bootstrap=0, references=False)["scaling"]
    productive, everything = (scaling[kind]["size_from_one"]["exponent"] for kind in ("productive", "all"))
    assert productive < everything - 0.5
    assert scaling["all"]["size"]["low"] is None, "an interval that ignores the choice of xmin is withheld"


def test_references_match_the_trace_and_show_that_a_subcritical_swarm_collapses():
    result = analyze(relay(1.0, [16, 32], 150, degree=3), bootstrap=0)
    benefit, power_law, _, collapse = (criterion["reference"] for criterion in result["criteria"])
    assert benefit is None and "degree 3." in result["reference_note"]
    assert collapse["subcritical"]["passed"] >= 0.9 * collapse["subcritical"]["measured"] > 0
    # 32 agents leave 1.505 decades at most, and only with a flat distribution.
    assert power_law["supercritical"] == {"m": 1.2, "samples": 20, "measured": 20, "passed": 0}


def test_a_graph_that_cannot_be_simulated_costs_only_the_references():
    trace = relay(1.0, [32], 300)
    result = analyze(replace(trace, degree=np.full_like(trace.degree, 2)), bootstrap=0)
    assert result["criteria"][1]["met"] is not None and result["criteria"][1]["reference"] is None
    assert "degree of 3" in result["reference_note"]


def test_a_silent_swarm_gives_sentences_and_no_numbers():
    result = analyze(Trace.from_records([]), probes=Trace.from_records([]))
    assert result["verdict"] == "inconclusive" and "20 episodes" in result["reason"]
    assert result["branching_ratio"] is result["growth_exponent"] is None
    assert [criterion["value"] for criterion in result["criteria"]] == [None] * 4
    json.dumps(result, allow_nan=False)
