"""The classic measurements on cascades drawn from known laws."""

from dataclasses import replace

import numpy as np
import pytest

from critswarm.errors import UserError
from critswarm.stats.cascades import Cascades
from critswarm.stats.collapse import collapse
from critswarm.stats.criteria import (
    Criterion,
    benefit,
    outcome,
    productive_collapse,
    productive_slope,
    scaling_criteria,
)
from critswarm.stats.scaling import Scaling
from critswarm.stats.trace import Trace


def ideal(weights, count):
    """Sizes from 1 up, each as often as its weight says: a sample with no noise."""
    return np.repeat(np.arange(1, len(weights) + 1), np.round(count * weights / weights.sum()).astype(int))


def cascades_of(size, agents=256, duration=None):
    yes = np.ones(len(size), dtype=bool)
    duration = size if duration is None else duration
    return Cascades(np.arange(len(size)), np.full(len(size), agents), size, duration, yes, ~yes)


def chains(sizes_by_agents, leaf=True):
    size = np.concatenate(list(sizes_by_agents.values()))
    agents = np.repeat(list(sizes_by_agents), [len(sizes) for sizes in sizes_by_agents.values()])
    episode = np.repeat(np.arange(len(size)), size)
    step = np.arange(len(episode)) - (np.cumsum(size) - size)[episode]
    child = np.flatnonzero(step)
    no = np.zeros(len(step), dtype=bool)
    unknown = np.full(len(step), np.nan)
    return Trace(
        agents, 0 * agents, 0 * agents, episode, step, step, no | leaf, no, unknown, child - 1, child
    )


def scaling_law(agents, cutoff_exponent):
    s = np.arange(1, 5000)
    return ideal(s**-1.5 * np.exp(-s / (3 * agents**cutoff_exponent)), 200_000)


@pytest.mark.parametrize("cutoff_exponent", [0.5, 2 / 3])
def test_the_collapse_finds_the_cutoff_exponent(cutoff_exponent):
    parts = [cascades_of(scaling_law(agents, cutoff_exponent), agents) for agents in (32, 128, 512)]
    result = collapse(Cascades.join(parts), 1.5)
    assert result["cutoff_exponent"] == pytest.approx(cutoff_exponent, abs=0.08)
    assert result["residual"] < 0.01 < result["unscaled_residual"]


def test_sizes_that_ignore_n_collapse_trivially_and_the_sentence_says_so():
    sizes = ideal(np.arange(1, 30) ** -1.5, 500)
    criterion = productive_collapse(chains({32: sizes, 64: sizes}))
    assert criterion.met and criterion.value == 0 and "no scaling by N" in criterion.sentence


def test_curves_of_different_shape_do_not_collapse():
    s = np.arange(1, 33)
    assert productive_collapse(chains({32: ideal(s**-2.5, 5000), 64: ideal(s**1.0, 5000)})).met is False


def test_censoring_biases_neither_the_curves_nor_the_fit():
    size = ideal(np.arange(1, 201) ** -1.5, 20_000)
    limit = np.where(np.arange(len(size)) % 3 == 0, 10**6, 8)
    uncut = cascades_of(size, 32)
    cut = replace(cascades_of(np.minimum(size, limit), 64), censored=size >= limit)
    first, second = collapse(Cascades.join([uncut, cut]), 1.5)["curves"]
    assert second["log_probability"] == pytest.approx(first["log_probability"], abs=0.03)
    assert Scaling(cut).size.exponent == pytest.approx(1.5, abs=0.04)


def test_mean_field_exponents_satisfy_the_relation():
    rng = np.random.default_rng(0)
    # If T has density T^-2 and s = T², then s has density s^-3/2.
    time = 1 / rng.uniform(1 / 300, 1 / 10, 20_000)
    scaling = Scaling(cascades_of(np.rint(time**2).astype(int), duration=np.rint(time).astype(int)))
    assert scaling.size.exponent == pytest.approx(1.5, abs=0.05)
    assert scaling.duration.exponent == pytest.approx(2, abs=0.1)
    assert scaling.relation["slope"] == pytest.approx(2, abs=0.02)
    assert scaling_criteria(scaling)["scaling_relation"].met is True


def test_the_fit_uses_the_largest_swarm_that_has_enough_cascades():
    sizes = ideal(np.arange(1, 30) ** -1.5, 500)
    parts = [cascades_of(sizes, 32), cascades_of(sizes[::2], 64), cascades_of(sizes[::20], 128)]
    assert Scaling(Cascades.join(parts)).agents == 64


def test_phase_two_needs_slope_range_and_p_value():
    s = np.arange(1, 41)
    good = chains({64: ideal(s**-2.0, 4000)})
    met = productive_slope(good, bootstrap=20)
    assert met.met is True and met.value == pytest.approx(-2, abs=0.05)
    assert productive_slope(good, bootstrap=0).met is None
    assert productive_slope(chains({64: ideal(s**-0.5, 4000)})).met is False
    assert productive_slope(chains({64: ideal(s[:8] ** -2.0, 4000)})).met is False
    jagged = productive_slope(chains({64: ideal(s**-2.0 * (s % 3 == 1), 8000)}), bootstrap=20)
    assert jagged.met is False


@pytest.mark.parametrize("check", [productive_slope, productive_collapse])
def test_too_little_data_gives_a_sentence_and_no_number(check):
    sizes = ideal(np.arange(1, 30) ** -1.5, 500)
    for trace in (Trace.from_records([]), chains({64: sizes}, leaf=False), chains({64: sizes[::20]})):
        criterion = check(trace)
        assert (criterion.met, criterion.value) == (None, None) and "needs 50" in criterion.sentence


@pytest.mark.parametrize(
    ("efficiency", "met"),
    [((0.35, 0.28), True), ((0.34, 0.28), False), ((0.1, 0), True), ((0, 0), False), (None, None)],
)
def test_benefit(efficiency, met):
    assert benefit(efficiency).met is met


def test_benefit_refuses_nan():
    with pytest.raises(UserError, match="finite"):
        benefit((float("nan"), 0.1))


@pytest.mark.parametrize(
    ("states", "name"),
    [
        ((True, True, True, True), "success"),
        ((True, False, False, False), "coordination without criticality"),
        ((False, True, True, True), "criticality without benefit"),
        ((False, False, False, False), "failure"),
        ((True, False, None, True), "1, 4 met; 2 not met; 3 not measured"),
        ((None, None, None, None), "1, 2, 3, 4 not measured"),
    ],
)
def test_outcomes(states, name):
    assert outcome([Criterion(met, None, "") for met in states]) == name


def giant(agents, count=60):
    """The sizes of floods that each reach nine agents in ten."""
    return np.random.default_rng(agents).binomial(agents, 0.9, count)


@pytest.mark.parametrize("sizes", [giant, lambda agents: np.full(60, agents), lambda agents: np.full(60, 1)])
def test_enough_cascades_in_one_peak_fail_every_criterion(sizes):
    trace = {agents: sizes(agents) for agents in (64, 256)}
    cascades = Cascades.join([cascades_of(size, agents) for agents, size in trace.items()])
    classic = scaling_criteria(Scaling(cascades)).values()
    for criterion in (*classic, productive_slope(chains(trace)), productive_collapse(chains(trace))):
        assert criterion.met is False
        assert "one peak" in criterion.sentence and "measured" not in criterion.sentence


def test_a_narrow_peak_has_a_curve_and_a_collapse():
    cascades = Cascades.join([cascades_of(giant(agents, 2000), agents) for agents in (64, 256)])
    result = collapse(cascades, 1.0)
    assert [curve["agents"] for curve in result["curves"]] == [64, 256]
    assert result["cutoff_exponent"] == pytest.approx(1, abs=0.1)  # The peak lies at 0.9·N.


def test_a_peak_of_few_or_cut_off_cascades_decides_nothing():
    assert productive_slope(chains({256: giant(256, 49)})).met is None
    assert productive_collapse(chains({256: giant(256)})).met is None
    whole = cascades_of(giant(256, 100))
    assert Scaling(whole).peak and not Scaling(replace(whole, censored=np.arange(100) < 10)).peak


@pytest.mark.parametrize("exponent", [1.3, 1.5, 2.5])
def test_a_power_law_is_no_peak(exponent):
    assert not Scaling(cascades_of(ideal(np.arange(1, 100) ** -exponent, 100))).peak


def test_the_scaling_relation_is_not_met_where_it_does_not_apply():
    # With duration equal to size the gap is 0, whatever the exponent.
    shallow, steep = (ideal(np.arange(1, 201) ** -exponent, 5000) for exponent in (0.6, 1.5))
    meaningless = scaling_criteria(Scaling(cascades_of(shallow)))["scaling_relation"]
    assert meaningless.value < 0.01 and meaningless.met is False and "means nothing" in meaningless.sentence
    assert scaling_criteria(Scaling(cascades_of(steep)))["scaling_relation"].met
