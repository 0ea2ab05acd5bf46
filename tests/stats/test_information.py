import numpy as np
import pytest

from critswarm.errors import UserError
from critswarm.stats.information import fit_information_decay

D = np.arange(1, 7)
PAIRS = [400, 300, 200, 100, 50, 25]


def test_each_law_gives_back_its_parameters():
    power = fit_information_decay(D, 2 * D**-0.7, PAIRS)
    assert power["favours"] == "power law"
    assert power["power_law"] == pytest.approx({"amplitude": 2, "exponent": 0.7, "residual": 0}, abs=1e-9)
    decay = fit_information_decay(D, 2 * np.exp(-0.4 * D), PAIRS)
    assert decay["favours"] == "exponential"
    assert decay["exponential"] == pytest.approx({"amplitude": 2, "rate": 0.4, "residual": 0}, abs=1e-9)


def test_flat_or_noisy_data_favour_neither():
    assert fit_information_decay(D, np.ones(6), PAIRS)["favours"] == "neither"
    assert fit_information_decay(D, [1, 0.3, 0.6, -0.1, 0.3, 0.1], PAIRS)["favours"] == "neither"


def test_entries_at_one_distance_are_pooled_by_their_pairs():
    (point,) = fit_information_decay([2, 2], [1.0, 0.0], [30, 10])["points"]
    assert point == {"distance": 2, "information": 0.75, "pairs": 40}


@pytest.mark.parametrize(
    ("distance", "values", "pairs", "cause"),
    [
        ([], [], [], "there are 0"),
        ([0, 1, 2, 3, 4], [5, 4, 3, 2, 1], [99, 99, 99, 99, 5], "4 distances with 20 pairs each"),
        (D, -np.ones(6), PAIRS, "above 0"),
    ],
)
def test_too_little_gives_no_fit(distance, values, pairs, cause):
    result = fit_information_decay(distance, values, pairs)
    assert result["power_law"] is result["exponential"] is None and cause in result["sentence"]


def test_nan_is_refused():
    with pytest.raises(UserError, match="finite"):
        fit_information_decay([1], [np.nan], [30])
