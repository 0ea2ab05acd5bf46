import kit
import numpy as np
import pytest
from kit import FLOOD, Puppet, has_spoken, on_graph

from critswarm.swarm.credit.assign import let_talk_run_on
from critswarm.train.metrics import episode_metrics, gini


def measured(episodes, policy, run_on=True):
    setup = kit.setup()
    credited = kit.credited(setup, episodes, policy)
    if run_on:
        credited = let_talk_run_on(credited, policy, setup.config.credit)
    return episode_metrics(credited, setup.config.credit)


def test_gini_is_half_the_relative_mean_difference():
    values = np.random.default_rng(0).exponential(size=30) * (np.arange(30) % 3 == 0)
    assert gini(values) == pytest.approx(np.abs(values[:, None] - values).mean() / (2 * values.mean()))


def test_an_invented_value_is_corrupt_once_and_its_relays_are_not():
    policy = Puppet(
        lambda v: (v.agent, v.step) == (0, 0) or (bool(v.new) and not has_spoken(v)),
        lambda v: "dance" if (v.agent, v.step) == (1, 0) else "wait",
        lambda v: "name: Zed Nobody",
    )
    metrics = measured([on_graph([(0, 1), (1, 2), (2, 3)], policy)], policy)
    assert (metrics["broadcasts"], metrics["turns"], metrics["corrupt_messages"]) == (4, 14, 1 / 4)
    assert metrics["parse_failures"] == 1 / 14
    assert metrics["sizes"] == metrics["durations"] == {"all": {"4": 1}, "productive": {}}
    assert (metrics["success"], metrics["productive_share"], metrics["attribution_gini"]) == (0, 0, None)


def test_cascades_come_only_from_episodes_whose_talk_ran_on():
    episodes = kit.played(kit.setup(), FLOOD, range(4))
    whole, walked = measured(episodes, FLOOD), measured(episodes, FLOOD, run_on=False)
    assert sum(int(size) * count for size, count in whole["sizes"]["all"].items()) > 4 * whole["broadcasts"]
    assert (whole["broadcasts"], whole["censored_share"]) == (walked["broadcasts"], 0)
    assert (walked["sizes"]["all"], walked["productive_share"]) == ({}, None)
    assert (whole["success"], whole["corrupt_messages"]) == (1, 0)
    assert whole["fill_rate"] == {"name": 1, "function": 1, "event": 1}
