"""m from expected children, and the rule that decides how far to probe."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from critswarm.errors import UserError
from critswarm.stats.branching import measure_branching
from critswarm.stats.episode_bootstrap import expected_offspring_ratio
from critswarm.stats.episodes import count_episodes
from critswarm.stats.probing import further_round
from critswarm.stats.reference.calibration import Cell, Probing, calibrate_cell
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.reference.relay import as_records, simulate
from critswarm.stats.trace import Trace
from critswarm.stats.verdict import calibrated_verdict

SIZES = (32, 64, 128, 256)
PLENTY = 10**9


def probes(episodes, sizes=SIZES, **settings):
    return simulate(RelayProcess(**settings), sizes, episodes, np.random.default_rng(0), as_probes=True)


def counted(trace):
    return replace(trace, expected_children=np.full(len(trace), np.nan))


def width(estimate):
    return estimate["high"] - estimate["low"]


@pytest.mark.parametrize(
    "settings", [{}, {"roots": 2, "speeches": 2}, {"agent_variation": 0.5, "task_variation": 0.1}]
)
def test_a_simulation_expects_the_second_generation_that_it_has_where_loops_are_common(settings):
    episodes = count_episodes(probes(20_000, [10], m=1.5, steps=4, **settings))
    assert episodes.expected_second_generation.sum() == pytest.approx(episodes.second_generation.sum(), 0.012)


def test_varying_gates_keep_the_branching_ratio_that_was_asked_for():
    trace = probes(4000, [256], m=0.6, steps=4, agent_variation=0.3, task_variation=0.05)
    assert measure_branching(trace).branching_ratio["value"] == pytest.approx(0.6, abs=0.03)


def test_a_mixture_of_tasks_is_named_with_the_spread_of_its_m():
    mixed = probes(600, [32, 256], task_variation=0.02)
    # The episodes that have siblings have a beta distribution tilted by p², with shapes 15.7 + 2 and 33.3.
    deviation = 3 * stats.beta(17.67, 33.33).std()
    assert measure_branching(mixed).episode_deviation == pytest.approx(deviation, rel=0.15)
    assert "mixture of regimes" in calibrated_verdict(mixed)["reason"]
    assert measure_branching(probes(600, [256], steps=4, agent_variation=0.5)).episode_deviation is None


def test_simulated_turns_are_two_for_each_agent_reached_and_one_for_each_waking():
    assert set(probes(5, [32], m=0).turns) == {2 * 5 + 4}


def test_probabilities_narrow_m_and_survive_a_file():
    trace = probes(300, [256])
    exact = calibrated_verdict(trace)
    rough = calibrated_verdict(counted(trace))
    assert (exact["branching_ratio_from"], rough["branching_ratio_from"]) == ("probabilities", "counts")
    assert width(exact["branching_ratio"]) < width(rough["branching_ratio"]) / 4
    lines = json.loads(json.dumps(list(as_records(trace))))
    assert calibrated_verdict(Trace.from_records(reversed(lines))) == exact


def test_equal_expectations_leave_the_interval_that_clopper_and_pearson_give_to_no_events():
    m = expected_offspring_ratio(np.ones(50), np.ones(50), np.random.default_rng(0))
    unseen = stats.binomtest(0, 50).proportion_ci().high
    assert (1 - m["low"], m["high"] - 1) == pytest.approx((unseen, 2 * unseen), rel=0.15)


def test_the_interval_covers_m_where_a_rare_gate_is_wide_open():
    rng = np.random.default_rng(0)
    samples = np.where(rng.random((200, 40)) < 0.02, 3.0, 0.9)  # Nearly half of them lack one.
    estimates = [expected_offspring_ratio(sample, np.ones(40), rng) for sample in samples]
    assert np.mean([m["low"] < 0.9 + 0.02 * 2.1 < m["high"] for m in estimates]) >= 0.95


def test_probabilities_that_are_partial_or_wrong_are_set_aside_with_a_caution():
    trace = probes(300, [256])
    for doubtful, why in [
        (Trace.join([trace, counted(probes(5, [256]))]), "not every"),
        (replace(trace, expected_children=trace.expected_children * 2), "add up to"),
    ]:
        result = calibrated_verdict(doubtful)
        assert result["branching_ratio"] == calibrated_verdict(counted(doubtful))["branching_ratio"]
        assert result["branching_ratio_from"] == "counts" and why in result["cautions"][0]


@pytest.mark.parametrize("value", [-1, "1", True, float("nan"), float("inf")])
def test_expected_children_must_be_a_number(value):
    line = {"episode": 0, "agents": 4, "id": 0, "agent": 0, "step": 0, "parents": []}
    with pytest.raises(UserError, match="record 1: expected_children must be"):
        Trace.from_records([line | {"expected_children": value}])


def test_a_round_for_d_goes_to_the_extreme_sizes_and_keeps_to_the_budget():
    trace = probes(150, m=1.08)
    spent = trace.turns.sum()
    counts = further_round(trace, spent + 5000)
    assert set(counts) == {32, 256}
    cost = {size["agents"]: size["turns"] / 150 for size in calibrated_verdict(trace)["by_size"]}
    assert 5000 <= sum(cost[agents] * counts[agents] for agents in counts) <= 5000 + cost[32] + cost[256]
    assert further_round(trace, spent) == {}


def test_a_spent_budget_is_named_with_one_that_is_ample():
    trace = probes(30)
    result = calibrated_verdict(trace)
    assert (
        f"120 probes took {trace.turns.sum():,} turns, and {result['turns_to_decide']:,}" in result["reason"]
    )
    assert result["turns_to_decide"] >= trace.turns.sum() * 1000 / 30
    assert further_round(trace, PLENTY)


@pytest.mark.parametrize(
    "settings",
    [
        {"episodes": 1000, "max_size": 24},
        {"episodes": 100, "speeches": 2},
        {"episodes": 100, "steps": 6},
        {"episodes": 30, "sizes": [256]},
        {"episodes": 300, "sizes": [8, 16, 32], "m": 1.1},
        {"episodes": 1000, "m": 0},
    ],
)
def test_probing_stops_where_more_cannot_help(settings):
    trace = probes(**settings)
    result = calibrated_verdict(trace)
    assert result["reason"].endswith("unlikely to help.") and result["turns_to_decide"] is None
    assert further_round(trace, PLENTY) == {}


def test_a_verdict_that_only_just_holds_does_not_stop_the_probing():
    trace = probes(300)
    growth = calibrated_verdict(trace)["growth_exponent"]
    just_inside = {"branching_ratio": 1, "growth_exponent": growth["low"] + 1 / 6 - 0.001}
    assert calibrated_verdict(trace, critical=just_inside)["verdict"] == "critical"
    assert further_round(trace, PLENTY, critical=just_inside)
    assert not further_round(trace, PLENTY)


def test_a_critical_process_is_found_in_a_third_of_the_turns_of_a_fixed_sample():
    process = RelayProcess(agent_variation=0.25)
    fixed = calibrate_cell(Cell("fixed", process), 1, seed=0)
    probed = calibrate_cell(Cell("probed", process, probing=Probing(), counted=False), 3, seed=0)
    assert probed["verdicts"]["critical"] == 3
    assert probed["turns"]["mean"] < fixed["turns"]["mean"] / 3
