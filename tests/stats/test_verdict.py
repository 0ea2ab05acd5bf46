import re

import numpy as np
import pytest

from critswarm.stats.branching import measure_branching
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.reference.relay import as_records, simulate
from critswarm.stats.trace import Trace
from critswarm.stats.verdict import calibrated_verdict

SIZES = (32, 64, 128, 256)


def relay(sizes=SIZES, episodes=1000, seed=0, **settings):
    return simulate(RelayProcess(**settings), sizes, episodes, np.random.default_rng(seed))


def copies(tree, sizes, episodes=100):
    """The same episode over and over. `tree(N)` gives each broadcast's (agent, step, parents)."""
    return Trace.from_records(
        {"episode": f"{n}-{e}", "agents": n, "id": row, "agent": agent, "step": step, "parents": parents}
        for n in sizes
        for e in range(episodes)
        for row, (agent, step, parents) in enumerate(tree(n))
    )


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({"m": 0.8}, "subcritical"),
        ({"m": 1.0}, "critical"),
        ({"m": 1.2}, "supercritical"),
        ({"m": 1.0, "max_delay": 4}, "critical"),
        ({"m": 0.6, "roots": 3}, "subcritical"),
        ({"m": 1.5, "speeches": 2, "episodes": 200}, "supercritical"),
    ],
)
def test_known_regimes(settings, verdict):
    assert calibrated_verdict(relay(**settings))["verdict"] == verdict


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_size": 24}, "disagree"),
        ({"speeches": 2}, "already spoken"),
        ({"roots": 3}, "looks critical.*several roots"),
        ({"stray_rate": 0.25, "episodes": 50}, "looks subcritical.*several roots"),
        ({"m": 0.6, "steps": 3}, "looks subcritical.*cut off while alive"),
        ({"episodes": 19}, "need 20 episodes"),
        ({"episodes": 60}, "1,000 episodes"),
        ({"sizes": [256]}, "two or more swarm sizes"),
        ({"sizes": [8, 16, 32], "episodes": 2000}, "looks critical.*64 or more"),
        ({"m": 0}, "20 first-generation"),
    ],
)
def test_where_the_instrument_fails_it_says_why(settings, cause):
    result = calibrated_verdict(relay(**settings))
    assert result["verdict"] == "inconclusive"
    assert re.search(cause, result["reason"])


def test_a_near_miss_inside_the_band_is_named_as_one():
    result = calibrated_verdict(relay(m=1.04, episodes=4000))
    assert result["verdict"] == "critical" and "excludes 1" in result["reason"]


def test_just_over_five_percent_censored_is_never_critical():
    trace = relay()
    roots = np.flatnonzero((trace.step == 0) & (trace.agents[trace.episode] == 256))
    trace.censored[roots[:50]] = True
    assert calibrated_verdict(trace)["verdict"] == "critical"
    trace.censored[roots[50]] = True
    assert calibrated_verdict(trace)["verdict"] == "inconclusive"


def test_a_token_passed_along_a_chain_is_not_critical():
    def chain(agents):
        return [(i, i, [i - 1] if i else []) for i in range(round(agents ** (2 / 3)))]

    result = calibrated_verdict(copies(chain, [27, 64, 125]))
    assert result["branching_ratio"]["value"] == 1
    assert result["growth_exponent"]["value"] == pytest.approx(2 / 3)
    assert result["verdict"] == "inconclusive" and "same size" in result["reason"]


def test_echoes_do_not_make_a_swarm_supercritical():
    def echoing_chain(agents):
        return [(i, i, [i - 1] if i else []) for i in range(agents)] + [(0, 2, [1])]

    result = calibrated_verdict(copies(echoing_chain, [16, 32], episodes=20))
    assert result["branching_ratio"]["value"] == 2
    assert result["verdict"] == "inconclusive" and "m is only 1.00" in result["reason"]


def test_no_second_generation_still_leaves_an_interval():
    result = measure_branching(copies(lambda _: [(0, 0, []), (1, 1, [0])], [8], episodes=40))
    assert result.branching_ratio["value"] == 0
    assert result.branching_ratio["high"] == pytest.approx(3.689 / 40, rel=1e-3)


def test_episodes_cut_before_the_first_generation_is_answered_do_not_lower_m():
    trace = Trace.join([relay([256], 4000, steps=2), relay([256], 4000, steps=5, seed=1)])
    assert measure_branching(trace).branching_ratio["value"] == pytest.approx(1, abs=0.04)


def test_m_is_withheld_where_uneven_delays_meet_an_early_cut():
    result = calibrated_verdict(relay(max_delay=4, steps=6))
    assert result["branching_ratio"] is None and "longer episodes" in result["reason"]


def test_the_interval_of_m_has_the_binomial_width():
    result = measure_branching(relay([1024], 4000))
    m = result.branching_ratio
    first = result.by_size[0]["first_generation"]
    assert m["high"] - m["low"] == pytest.approx(2 * 1.96 * np.sqrt(3 * (1 / 3) * (2 / 3) / first), rel=0.1)


def test_copies_of_a_cascade_within_its_episode_add_no_certainty():
    records = list(as_records(relay([256], 200, m=0.8)))
    tripled = [
        record | {"id": f"{record['id']}/{i}", "parents": [f"{p}/{i}" for p in record["parents"]]}
        for record in records
        for i in range(3)
    ]
    once, thrice = (measure_branching(Trace.from_records(r)).branching_ratio for r in (records, tripled))
    assert thrice["high"] - thrice["low"] == pytest.approx(once["high"] - once["low"], rel=0.1)


def test_a_size_with_few_episodes_is_listed_but_not_used():
    result = calibrated_verdict(Trace.join([relay(), relay([512], 3, m=2)]))
    assert result["verdict"] == "critical"
    assert result["by_size"][-1]["agents"] == 512 and result["by_size"][-1]["moment_ratio"] is None


def test_a_size_that_is_not_used_gives_no_caution():
    cut = relay([512], 3, m=2, steps=3)
    assert not calibrated_verdict(Trace.join([relay(episodes=50), cut]))["cautions"]
    assert "N = 512" in calibrated_verdict(Trace.join([cut] * 7))["cautions"][0]


def test_the_bands_centre_on_the_critical_point_that_is_given():
    result = calibrated_verdict(relay(m=1.2), critical={"branching_ratio": 1.2, "growth_exponent": 0.9})
    assert result["verdict"] == "critical" and "(1.08 to 1.32)" in result["reason"]
