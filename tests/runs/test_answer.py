"""The three sentences, from results that are made up."""

import pytest
from fixtures.answers import CONFIG, estimate, results, summary, sweep

from critswarm.config.load import changed
from critswarm.runs.answer import answer_of


def answer(config=CONFIG, **parts):
    return answer_of(summary(**parts), config)


@pytest.mark.parametrize(
    ("policies", "words"),
    [
        ({"untrained": results(0.3)}, "Training raised success on 100 held-out tasks from 30.0% to 80.0%."),
        ({"untrained": results(0.9)}, "Training lowered success"),
        ({"untrained": results(0.76)}, "Training was not shown to change success"),
        # The two intervals overlap, and the paired difference still excludes 0.
        ({"untrained": results(0.76, lead=0.04)}, "raised success on 100 held-out tasks from 76.0% to 80.0%"),
        ({"untrained": results(0.3, lead=0.5)}, "(+50.0 points [+47.0, +53.0])"),
        (
            {"untrained": results(0.8) | {"efficiency": 0.5, "efficiency_interval": [0.4, 0.6]}},
            "but it raised",
        ),
        ({}, "the untrained policy was not played"),
    ],
)
def test_learning_is_judged_against_the_untrained_policy(policies, words):
    assert words in answer(policies=policies)["learned"]


@pytest.mark.parametrize(
    ("success", "tuning", "words"),
    [
        (
            0.78,
            {},
            "gets 78.0% with its gate biased to talk as much, so RL was not shown to do more than turn up",
        ),
        (0.78, {"gate_bias": -1}, "not shown to do more than turn down the talk"),
        (0.7, {}, "most of the gain but not all (RL's lead: +10.0 points [+7.0, +13.0])"),
        (0.4, {}, "so RL did more than turn up the talk"),
        (0.9, {}, "which is more than RL reached (RL's lead: -10.0 points"),
        (
            0.4,
            {"matched": False, "broadcasts": 20},
            "gets 40.0% with its gate biased to 20.0 broadcasts, the closest found",
        ),
    ],
)
def test_rl_gets_credit_only_for_what_a_bias_does_not_give(success, tuning, words):
    biased = results(success, lead=0.8 - success) | {"gate_bias": 1.5, "matched": True} | tuning
    assert words in answer(policies={"untrained": results(0.3), "untrained_biased": biased})["learned"]


def test_a_run_of_no_steps_is_not_called_trained():
    found = answer(steps=0, sweep=sweep([0.1, 0.4, 0.6, 0.8, 0.4]))
    assert "no training step" in found["learned"] and "80.0% with no bias" in found["helped"]
    assert "trained" not in " ".join(found.values())


def test_a_share_of_right_answers_is_a_mean():
    vote = changed(CONFIG, {"task.family": "vote.py:Vote"})
    assert "raised mean success" in answer(vote)["learned"]


@pytest.mark.parametrize(
    ("analysis", "words"),
    [
        ({}, "not critical but supercritical"),
        ({}, "m is 1.80 [1.70, 1.90] and its growth exponent D is 1.00 [0.90, 1.10], against 1 and 0.67"),
        ({"verdict": "critical"}, "is critical, within the test's tolerance"),
        (
            {"verdict": "inconclusive", "growth_exponent": None},
            "cannot say whether the swarm is critical: its",
        ),
        ({"verdict": "inconclusive", "branching_ratio": None}, "too few cascades"),
    ],
)
def test_the_verdict_comes_with_its_numbers(analysis, words):
    assert words in answer(analysis=analysis)["critical"]


@pytest.mark.parametrize(
    ("swept", "opening"),
    [
        (None, "Whether criticality helps is not known"),
        (sweep([0.1, 0.4, 0.8, 0.6, 0.4]), "Criticality helped"),
        (sweep([0.1, 0.4, 0.6, 0.8, 0.4]), "Criticality did not help"),
        (sweep([0.1, 0.4, 0.8, 0.79, 0.4]), "Criticality was not shown to help"),
        (sweep([0.1, 0.4, 0.8, 0.6, 0.9]), "Criticality itself was not shown to help"),
        (sweep([0.1, 0.78, 0.8, 0.6, 0.4]), "Criticality itself was not shown to help"),
        (sweep([0.8, 0.6, 0.4], ratios=[1, 1.4, 1.8], first=-1), "Criticality may help"),
        (sweep([0.1, 0.4, 0.801, 0.8, 0.8], half=0), "Criticality was not shown to help"),
        (sweep([0.1, 0.4, 0.8, 0.6, 0.4], [0.2, 0.4, 0.6, 1.4, 1.8]), "The sweep is too coarse"),
        (sweep([0.1, 0.4, 0.8, 0.6, 0.4], [0.1, 0.2, 0.3, 0.4, 0.5]), "The sweep cannot say"),
        (sweep([0.1, 0.4, 0.8, 0.6, 0.4], [None] * 5), "The sweep cannot say"),
    ],
)
def test_a_benefit_is_claimed_only_for_a_peak_at_the_critical_point(swept, opening):
    assert answer(sweep=swept)["helped"].startswith(opening)


def test_the_point_that_is_quoted_as_critical_is_the_one_whose_m_is():
    helped = answer(sweep=sweep([0.1, 0.45, 0.97, 0.98], ratios=[0.4, 0.9, 1.76, 2.2]))["helped"]
    assert helped == (
        "Criticality did not help: tuned to the critical point (m = 0.90 [0.80, 1.00]), "
        "success on 100 tasks is 45.0%, against 98.0% as trained."
    )


def test_a_coarse_sweep_gives_both_sides():
    helped = answer(sweep=sweep([0.1, 0.45, 0.97, 0.98], ratios=[0.4, 0.8, 1.76, 2.2]))["helped"]
    assert "45.0% at m = 0.80 and 97.0% at m = 1.76, against 98.0% as trained" in helped


@pytest.mark.parametrize(
    ("successes", "opening"),
    [
        ([0.1, 0.2, 0.4, 0.8, 0.5], "Criticality helped"),
        ([0.1, 0.2, 0.4, 0.8, 0.9], "Criticality did not help"),
        ([0.1, 0.2, 0.4, 0.8, 0.8], "Criticality was not shown to help"),
    ],
)
def test_a_critical_swarm_is_set_against_the_best_other_bias(successes, opening):
    swept = sweep(successes, ratios=[0.2, 0.4, 0.6, 1.02, 1.6])
    helped = answer(analysis={"verdict": "critical"}, sweep=swept)["helped"]
    assert helped.startswith(opening) and f"against {successes[-1]:.1%} at m = 1.60" in helped


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"swarm.communication": False}, "never speak"), ({"swarm.fully_connected": True}, "fully connected")],
)
def test_a_swarm_with_no_critical_point_gets_no_number(settings, words):
    found = answer(changed(CONFIG, settings), sweep=sweep([0.1, 0.4, 0.8, 0.6, 0.4]))
    assert all(words in found[key] and "m = " not in found[key] for key in ("critical", "helped"))


def test_every_sentence_names_the_faults_that_it_was_measured_under():
    found = answer(measured_with=["faults.messages=0.6", "faults.best_connected=true"])
    opening = "With 60% of messages lost and the best-connected agent lost, "
    assert all(text.startswith(opening) for text in found.values())


def reference(status, m=None):
    values = {"branching_ratio": m and estimate(m), "growth_exponent": m and 0.75}
    return {"status": status, "sentence": "", **values}


@pytest.mark.parametrize(
    ("analysis", "words"),
    [
        ({"topology": reference("found", 1.4)}, "against 1.4 and 0.75 at its graphs' critical point"),
        ({"topology": reference("unsure", 1.4)}, "against roughly 1.4"),
        ({"topology": reference("none"), "verdict": "inconclusive"}, "have no single critical point"),
        ({}, "By a test for random graphs, which may not apply"),
    ],
)
def test_a_swarm_on_its_own_graphs_is_judged_against_theirs(analysis, words):
    assert words in answer(changed(CONFIG, {"swarm.topology": "ring.py:ring"}), analysis=analysis)["critical"]


def test_only_the_graphs_own_critical_point_is_quoted_as_one():
    def helped(**graphs):
        swept = sweep([0.1, 0.2, 0.3, 0.9], ratios=[0.6, 1, 1.4, 1.8], **graphs)
        return answer(changed(CONFIG, {"swarm.topology": "ring.py:ring"}), sweep=swept)["helped"]

    assert "(m = 1.40 [1.30, 1.50]), success on 100 tasks is 30.0%" in helped(
        topology=reference("found", 1.4)
    )
    assert helped(topology=reference("none")) == helped()
    assert "no sure critical point" in helped()
