import numpy as np
import pytest
from scipy import optimize, stats

from critswarm.errors import UserError
from critswarm.stats.information import fit_information_decay
from critswarm.stats.information_points import pool_by_distance

D = np.arange(1, 7)
PAIRS = [400, 300, 200, 100, 50, 25]
POWER_LAW = 2 * D**-0.7
EXPONENTIAL = 2 * np.exp(-0.4 * D)


def measured(means, noise, seed=0, groups=8):
    """The result for groups of 30 pairs at each distance, and each group's means."""
    values = means + noise * np.random.default_rng(seed).standard_normal((groups, len(means)))
    group, place = np.indices(values.shape).reshape(2, -1)
    return fit_information_decay(place + 1, values.ravel(), [30] * values.size, group), values


def test_each_law_gives_back_its_parameters():
    power = fit_information_decay(D, POWER_LAW, PAIRS)
    assert power["power_law"] == pytest.approx({"amplitude": 2, "exponent": 0.7, "residual": 0}, abs=1e-9)
    decay = fit_information_decay(D, EXPONENTIAL, PAIRS)
    assert decay["exponential"] == pytest.approx({"amplitude": 2, "rate": 0.4, "residual": 0}, abs=1e-9)


def test_without_independent_groups_nothing_is_claimed():
    result, _ = measured(POWER_LAW, 0.0, groups=2)
    assert result["favours"] == "neither" and "finding" not in result and "low" not in result["points"][0]


def test_with_equal_groups_the_intervals_are_students_over_the_groups():
    result, values = measured(EXPONENTIAL, 0.05)

    def rate(row):
        return optimize.curve_fit(lambda d, a, r: a * np.exp(-r * d), D, row, (2, 0.4))[0][1]

    for found, samples in (
        (result["points"][2], values[:, 2]),
        (result["slope"], np.polyfit(D, values.T, 1)[0]),
        (result["rate"], list(map(rate, values))),
    ):
        expected = stats.ttest_1samp(samples, 0).confidence_interval()
        assert (found["low"], found["high"]) == pytest.approx(expected, abs=0.06 * np.ptp(expected))


def test_intervals_cover_with_few_unequal_groups_of_dependent_pairs():
    rng = np.random.default_rng(0)
    covered = 0
    for seed in range(600):
        group = np.repeat(np.arange(8), rng.geometric(1 / 20, 8))
        values = rng.standard_normal(8)[group] + rng.standard_normal(len(group))
        ones = np.ones(len(group))
        (point,) = pool_by_distance(ones, values, ones, group, seed).as_list()
        covered += point["low"] < 0 < point["high"]
    assert 0.92 < covered / 600 < 0.98


@pytest.mark.parametrize(
    ("means", "noise", "finding", "favours"),
    [
        (POWER_LAW, 0.02, "decay", "power law"),
        (EXPONENTIAL, 0.02, "decay", "exponential"),
        (POWER_LAW, 0.4, "decay", "neither"),
        (np.array([2, 1.9, 1.8, 0.3, 0.2, 0.2]), 0.02, "decay", "neither"),
        (np.array([2, 1]), 0.1, "decay", None),
        (np.ones(6), 0.2, "no decay", "neither"),
        (D / 4, 0.1, "rise", "neither"),
        (np.zeros(6), 0.0, "no information", None),
        (-np.ones(2), 0.1, "no information", None),
    ],
)
def test_the_finding_claims_what_the_intervals_allow(means, noise, finding, favours):
    result, _ = measured(means, noise)
    assert (result["finding"], result["favours"]) == (finding, favours)
    assert "not measured" not in result["sentence"].lower()


def test_no_law_is_fitted_to_distances_at_which_the_critic_does_worse_than_chance():
    result, _ = measured(np.array([*EXPONENTIAL[:4], -1, -2]), 0.01)
    assert result["rate"]["low"] < 0.4 < result["rate"]["high"] and "At distance 5" in result["sentence"]


def test_entries_at_one_distance_are_pooled_by_their_pairs():
    (point,) = fit_information_decay([2, 2], [1.0, 0.0], [30, 10])["points"]
    assert point == {"distance": 2, "information": 0.75, "pairs": 40}


@pytest.mark.parametrize(
    "entries", [([], [], []), ([0, 1, 2, 3], [4, 3, 2, 1], [99, 99, 99, 5]), (D, -np.ones(6), PAIRS)]
)
def test_too_little_gives_no_fit(entries):
    result = fit_information_decay(*entries)
    assert result["power_law"] is result["exponential"] is None
    assert result["sentence"].startswith("Not measured")


def test_nan_is_refused():
    with pytest.raises(UserError, match="finite"):
        fit_information_decay([1], [np.nan], [30])
