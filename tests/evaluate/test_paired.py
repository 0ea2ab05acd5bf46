import numpy as np
import pytest
from scipy import stats

from critswarm.evaluate.held_out import Outcome
from critswarm.evaluate.paired import paired_differences
from critswarm.stats.intervals import paired_share_interval


def outcomes(successes, broadcasts=None):
    broadcasts = broadcasts or [0] * len(successes)
    return [
        Outcome(success, success / 2, ("news",) * count)
        for success, count in zip(successes, broadcasts, strict=True)
    ]


def test_success_has_the_published_interval():
    """The 21 children of Bentur et al., as Fagerland, Lydersen and Laake (2014) analyse them."""
    before = [1] + [1] + [0] * 7 + [0] * 12
    after = [1] + [0] + [1] * 7 + [0] * 12
    success = paired_differences(outcomes(before), outcomes(after))["success"]
    assert success == pytest.approx({"value": -0.286, "low": -0.508, "high": -0.013}, abs=5e-4)


@pytest.mark.parametrize("measure", ["success", "efficiency"])
def test_policies_that_agree_on_every_task_may_still_differ(measure):
    same = outcomes([1] * 60)
    difference = paired_differences(same, same)[measure]
    assert difference["value"] == 0
    # A difference on 4% of tasks goes unseen in 60 of them about one time in twelve.
    assert difference["low"] < -0.04
    assert difference["high"] > 0.04


@pytest.mark.parametrize(("wins", "losses"), [(0.02, 0.0), (0.05, 0.01), (0.2, 0.1)])
@pytest.mark.parametrize("margin", [1.0, 0.6])
def test_the_interval_covers_a_difference_that_few_tasks_show(wins, losses, margin):
    rng = np.random.default_rng(0)
    samples = rng.choice([margin, -margin, 0.0], size=(200, 60), p=[wins, losses, 1 - wins - losses])
    intervals = [paired_share_interval(sample) for sample in samples]
    assert np.mean([low <= margin * (wins - losses) <= high for low, high in intervals]) >= 0.92


def test_broadcasts_have_the_interval_of_a_paired_t_test():
    ours = [20, 31, 12, 25, 18]
    theirs = [18, 30, 13, 21, 15]
    broadcasts = paired_differences(outcomes([1] * 5, ours), outcomes([1] * 5, theirs))["broadcasts"]
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    assert broadcasts == pytest.approx({"value": 1.8, "low": low, "high": high})
