"""The gate by situation, with scripts whose rates are known."""

import json
from math import log

import kit
import pytest
from scipy.special import expit, logit

from critswarm.cli.console import table
from critswarm.evaluate.gates import measure_gates
from critswarm.progress import Progress
from critswarm.rollout.policies import Policies
from critswarm.runs.ledger import Ledger
from critswarm.runs.report import gates
from critswarm.swarm.credit.edges import count_edges
from critswarm.tasks.agent import Rates

BEFORE = Rates(find=0.9, relay=0.2, idle=0.01)
AFTER = Rates(find=0.95, relay=0.6, idle=0.02)
RATE_IN = {
    "own finding": "find",
    "first news": "relay",
    "further news": "relay",
    "stale news": "idle",
    "decoy": "idle",
    "nothing": "idle",
}


def measured(*layers, count=12, before=BEFORE, after=AFTER, ledger=None):
    swarm = ("swarm.agents=16", "swarm.degree=4", "task.budget=4", "task.decoys=1", "task.lookalikes=2")
    setup = kit.setup(*swarm, f"eval.tasks={count}", f"eval.gate_tasks={count}", *layers)
    policies = Policies(lambda: setup.script(after), before and (lambda: setup.script(before)))
    return measure_gates(setup, policies, ledger or Ledger(), Progress())


@pytest.fixture(scope="module")
def scripted():
    return measured()


def test_each_situation_shows_the_rate_that_the_script_has_in_it(scripted):
    situations = scripted.summary["situations"]
    assert [situation["name"] for situation in situations] == list(RATE_IN)
    for situation in situations:
        before, after = (getattr(rates, RATE_IN[situation["name"]]) for rates in (BEFORE, AFTER))
        assert situation["trained"]["value"] == pytest.approx(after)
        assert situation["untrained"]["value"] == pytest.approx(before)
        assert situation["untrained_same_turns"]["value"] == pytest.approx(before)
        assert situation["untrained_same_turns"]["count"] == situation["trained"]["count"]
        assert situation["logit_change"]["value"] == pytest.approx(logit(after) - logit(before))


def test_the_log_has_every_turn_and_its_probabilities_foretell_the_broadcasts(scripted):
    turns = scripted.turns
    assert sum(turn["step"] == 0 for turn in turns) == 2 * 12 * 16
    counted = [
        one[name]["count"] for one in scripted.summary["situations"] for name in ("trained", "untrained")
    ]
    assert sum(counted) == len(turns)
    sd = sum(turn["probability"] * (1 - turn["probability"]) for turn in turns) ** 0.5
    expected = sum(turn["probability"] for turn in turns)
    assert sum(turn["spoke"] for turn in turns) == pytest.approx(expected, abs=3 * sd)


def test_a_chain_is_judged_as_its_agents_can_see_it():
    for turn in measured("task.linkage=chain", count=3, before=None).turns:
        assert turn["probability"] == pytest.approx(getattr(AFTER, RATE_IN[turn["situation"]]))


def test_the_probability_is_that_of_the_runs_own_gate():
    gate = ("swarm.gate_bias=1", "swarm.gate_temperature=2", "swarm.gate_threshold=0.75")
    finding = measured(*gate, count=1).summary["situations"][0]["trained"]
    assert finding["value"] == pytest.approx(expit((logit(AFTER.find) + 1 - log(3)) / 2))
    assert finding["low"] is None, "one episode gives no interval"


def test_a_script_with_certain_gates_and_no_earlier_self_can_be_stored_and_shown():
    summary, turns = measured(count=1, before=None, after=Rates(0, 0, 0))
    assert {(turn["logit"], turn["probability"]) for turn in turns} == {(None, 0)}
    assert json.loads(json.dumps(summary, allow_nan=False))["slept_share"] is None
    assert gates.console_table(summary)[2] == ["first news", "–", "–", "0", "–"]
    assert [series.label for series in gates.panels(summary)[0].series] == ["trained"]


@pytest.mark.parametrize("layer", ["eval.gate_tasks=0", "b2"])
def test_nothing_is_measured_without_tasks_or_talk(layer):
    assert measured(layer) is None


def test_a_ledger_plays_only_the_missing_tasks(tmp_path):
    measured(count=1, ledger=Ledger(tmp_path))
    turns = measured(count=2, after=BEFORE, ledger=Ledger(tmp_path)).turns
    first_turns = [
        turn for turn in turns if (turn["policy"], turn["step"], turn["agent"]) == ("trained", 0, 0)
    ]
    assert [turn["probability"] for turn in first_turns] == pytest.approx([AFTER.idle, BEFORE.idle])


def test_a_users_family_gets_the_situations_that_any_task_has():
    vote = f"task.family={kit.EXAMPLES / 'majority_vote' / 'vote.py'}:MajorityVote"
    setup = kit.setup(vote, "swarm.agents=7", "swarm.degree=2", "eval.gate_tasks=2")
    summary, _ = measure_gates(setup, Policies.only(setup.script(AFTER)), Ledger(), Progress())
    own = summary["situations"][0]
    assert (own["name"], own["trained"]["count"]) == ("own input", 14)
    assert own["trained"]["value"] == pytest.approx(AFTER.find)


DIAMOND = [(0, 1), (0, 2), (1, 3), (2, 3)]


def relaying(view):
    starts = view.step == 0 and view.agent == 0
    return starts or (bool(kit.messages(view.new)) and not kit.has_spoken(view))


def test_an_edge_to_an_agent_that_only_messages_wake_rests_on_its_sleep():
    """Agent 3 hears two copies at once. Either would do, and with neither it would have slept."""
    puppet = kit.Puppet(relaying)
    assert count_edges([kit.on_graph(DIAMOND, puppet)], puppet) == [(4, 4)]


def test_no_edge_rests_on_sleep_where_everyone_is_awake():
    setup = kit.setup("swarm.agents=8", "swarm.wake=always", "swarm.max_steps=5", "eval.gate_tasks=1")
    share = measure_gates(setup, Policies.only(kit.FLOOD), Ledger(), Progress()).summary["slept_share"]
    assert share["value"] == 0 < share["count"]


def test_an_edge_that_the_gate_decides_does_not_rest_on_sleep():
    """Agent 3 speaks only if it hears both copies, and either alone would wake it."""
    puppet = kit.Puppet(lambda view: len(view.new) == 2 if view.agent == 3 else relaying(view))
    assert count_edges([kit.on_graph(DIAMOND, puppet)], puppet) == [(4, 2)]


def test_the_edges_are_those_that_credit_finds():
    setup = kit.setup("swarm.agents=16", "swarm.degree=4")
    episodes = kit.played(setup, policy := kit.teacher(0.7), range(3))
    found = [sum(map(len, one.parents.values())) for one in kit.credited(setup, episodes, policy)]
    assert [count.edges for count in count_edges(episodes, policy)] == found != [0, 0, 0]


def test_the_chart_and_the_tables_give_the_measured_rates(scripted):
    (chart,) = gates.panels(scripted.summary)
    drawn = {chart.rows[x]: y for series in chart.series for x, y in zip(series.x, series.y, strict=True)}
    assert (drawn["first news, untrained"], drawn["first news, trained"]) == pytest.approx((0.2, 0.6))
    assert gates.flat_rows(scripted.summary)[1]["trained"] == pytest.approx(0.6)
    assert gates.printed_table(scripted.summary)[2][3] == "60.0% [60.0%, 60.0%]"
    assert gates.console_table(scripted.summary)[2][:3] == ["first news", "20.0%", "60.0%"]
    assert max(map(len, table(gates.console_table(scripted.summary)))) <= 80
