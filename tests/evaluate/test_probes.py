"""Probes and sweeps of scripted policies, whose branching ratio is (degree − 1) × relay rate."""

import math
from collections import Counter

import kit
import pytest
from kit import FLOOD, Scripted
from scipy.special import expit, logit

from critswarm.config.scenario import scenarios
from critswarm.evaluate.held_out import Outcome, summarise
from critswarm.evaluate.probes import probe_traces, run_probes
from critswarm.evaluate.sweep import critical_bias, sweep
from critswarm.progress import Progress
from critswarm.rollout.policies import Policies
from critswarm.runs.folder import MERGED_PROBES, PROBES
from critswarm.runs.ledger import Ledger
from critswarm.stats.trace import Trace
from critswarm.stats.verdict import calibrated_verdict
from critswarm.swarm.gate import Gate
from critswarm.swarm.policies.tokens import Demonstrator
from critswarm.swarm.probe import UntilSilence

BARE = ("task.decoys=0", "task.lookalikes=0")
"""Making these takes most of a scripted probe's time."""
ENDLESS = "eval.probe_turns=1000000"
UNTOLD = 1 - 3 / 62
"""Among 64 agents, the share of a first-generation speaker's other neighbours who did not hear the root."""


def probed(policy, probes, *layers, agents=64, **options):
    setup = kit.setup("swarm.degree=4", "task.corpus_tokens=40000", f"eval.probes={probes}", *layers)
    return run_probes(setup, policy, scenarios(setup.config, [agents]), Progress(), **options)


def branching(records):
    return calibrated_verdict(Trace.from_records(records))["branching_ratio"]


@pytest.mark.parametrize("linkage", ["task.linkage=star", "task.linkage=chain"])
def test_probes_find_the_relay_rate_of_a_script_and_leave_out_its_stray_roots(linkage):
    records = probed(Scripted(0.5, 0.25, 0.0), 200, "eval.probe_turns=1000000", *BARE, linkage)
    assert branching(records)["value"] == pytest.approx(3 * 0.25 * UNTOLD, abs=0.02)
    noisy = probed(Scripted(0.5, 0.25, 0.2), 20, linkage)
    assert list(Counter(r["episode"] for r in noisy if not r["parents"]).values()) == [1] * 20


@pytest.mark.parametrize(("fault", "spared"), [("messages=0.6", 0.4), ("agents=0.5", 30 / 62)])
def test_faults_lower_m_by_the_share_that_they_take(fault, spared):
    records = probed(Scripted(1, 0.9, 0), 100, f"faults.{fault}", "eval.probe_steps=4", ENDLESS, *BARE)
    assert branching(records)["value"] == pytest.approx(3 * 0.9 * spared, abs=0.2)
    assert sum(not record["parents"] for record in records) == 100  # A probe that loses its seed is redrawn.


def test_lost_agents_never_speak_in_a_probe_even_as_seeds():
    def speakers(*layers, **options):
        records = probed(FLOOD, 6, *layers, *BARE, agents=8, **options)
        return Counter(episode for episode, _ in {(r["episode"], r["agent"]) for r in records}).values()

    assert set(speakers("faults.best_connected=true")) == {7}
    assert set(speakers("faults.best_connected=true", merged=True)) == {7}
    assert set(speakers("faults.agents=0.85", merged=True)) == {1}
    assert not speakers("faults.agents=0.99")


class Interrupted(Exception):
    pass


def traces(ledger, verdict_turns, rounds=math.inf):
    """A run's probes and the number of rounds that were played, of which there may be only so many."""
    layers = ("eval.sizes=[16,64]", "eval.probes=24", f"eval.verdict_turns={verdict_turns}", *BARE)
    setup = kit.setup("swarm.degree=4", "task.corpus_tokens=40000", *layers)
    played = []

    def trained():
        if len(played) == rounds:
            raise Interrupted
        played.append(Scripted(1, 0.35, 0))
        return played[-1]

    return probe_traces(setup, Policies(trained), ledger, Progress()), len(played)


def test_probing_goes_on_to_its_budget_and_resumes_from_the_ledger(tmp_path):
    whole, rounds = traces(Ledger(), 6000)
    assert 6000 <= calibrated_verdict(Trace.from_records(whole[PROBES]))["turns"] < 6600

    first_look, first_rounds = traces(Ledger(tmp_path), 0)
    assert Counter(r["agents"] for r in first_look[PROBES] if not r["parents"]) == {16: 24, 64: 24}
    assert first_look[MERGED_PROBES] == whole[MERGED_PROBES]
    assert len({record["agents"] for record in whole[MERGED_PROBES]}) == 2
    with pytest.raises(Interrupted):
        traces(Ledger(tmp_path), 6000, rounds=1)
    assert traces(Ledger(tmp_path), 6000) == (whole, rounds - first_rounds - 1)


def test_the_shipped_warm_start_hears_news_with_the_gate_that_it_was_taught():
    setup = kit.setup("swarm.agents=16", "swarm.degree=4")
    episodes = kit.played(setup, Demonstrator(kit.teacher(0.15), setup.transcript), range(6), Gate(bias=2))
    turns = [turn for episode in episodes for turn in episode.all_turns()]
    relays = [turn.view for turn in turns if turn.logit == pytest.approx(logit(0.15))]
    logits = setup.policy(kit.learner(setup).sampler()).gates(relays)
    assert len(relays) > 50 and expit(logits).mean() == pytest.approx(0.15, abs=0.03)


@pytest.mark.slow
def test_the_shipped_warm_start_relays_at_the_rate_it_was_taught():
    setup = kit.setup()
    m = branching(probed(setup.policy(kit.learner(setup).sampler()), 250, "eval.probe_turns=1000000"))
    assert m["low"] < 3 * 0.15 < m["high"] < 0.7


@pytest.mark.parametrize("setting", ["task.linkage=star", "task.linkage=chain", "task.reads=span"])
def test_one_fragment_floods_every_agent_exactly_once(setting):
    records = probed(FLOOD, 5, setting, agents=16)
    assert set(Counter((r["episode"], r["agent"]) for r in records).values()) == {1}
    assert len(records) == 5 * 16 and not any(r["censored"] for r in records)
    assert len({r["text"] for r in records}) == 5


def test_nobody_may_report_and_the_step_cap_censors():
    merged = probed(FLOOD, 3, agents=16, merged=True)
    assert sum(not r["parents"] for r in merged) == 3 * 3
    assert sum(r["text"].count(":") == 3 for r in merged) == 3 * 16
    cut = probed(FLOOD, 3, "eval.probe_steps=3")
    assert [r["censored"] for r in cut] == [False, True, True, True, True] * 3


def test_cutting_off_echoes_changes_neither_m_nor_d(monkeypatch):
    echo = kit.Puppet(
        lambda view: view.noise > -1 and any(seen.broadcast is not None for seen in view.new),
        lambda view: "wait" if view.past else f"read {view.question.key}",
    )

    def measured():
        records = [r for n in (8, 16) for r in probed(echo, 20, "eval.probe_steps=10", *BARE, agents=n)]
        found = calibrated_verdict(Trace.from_records(records))
        return len(records), found["branching_ratio"], found["growth_exponent"], found["censored_share"]

    count, *cut = measured()
    monkeypatch.setattr(UntilSilence, "cuts_off", lambda rule, episode: False)
    whole_count, *whole = measured()
    assert cut == whole and cut[0]["value"] > 1.5 and count < whole_count / 2


def test_the_turn_allowance_limits_the_number_of_probes_but_cuts_none_short():
    sizes = Counter(r["episode"] for r in probed(FLOOD, 100, "eval.probe_turns=3000", *BARE, agents=16))
    assert 24 < len(sizes) < 60 and set(sizes.values()) == {16}
    assert len({r["episode"] for r in probed(FLOOD, 100, "eval.probe_turns=1", *BARE, agents=16)}) == 24


def test_a_small_cache_plays_the_same_probes(monkeypatch):
    def played():
        script = Scripted(0.5, 0.3, 0.0)
        return [probed(script, 500, f"eval.probe_turns={n}", *BARE) for n in (1000, 1300, 2000)]

    roomy = played()
    monkeypatch.setattr("critswarm.rollout.batches._MOST_AGENTS", 4)
    assert played() == roomy


def test_a_sweep_finds_the_bias_that_makes_a_script_critical():
    layers = ("eval.sizes=[8,64]", "swarm.degree=4", "task.corpus_tokens=40000", "eval.probe_turns=1000000")
    setup = kit.setup(*layers, *BARE, "eval.probes=120")
    result = sweep(setup, lambda: Scripted(1, 0.2, 0), [1.2, 0], Progress())
    crossing, (quiet, loud) = result["critical_bias"], result["points"]
    assert crossing["low"] < math.log(2) < crossing["high"]  # The odds go from 1:4 to 1:2.
    assert quiet["broadcasts"] < loud["broadcasts"]


def test_no_crossing_is_claimed_where_none_was_seen():
    points = [
        {"bias": b, "branching_ratio": m and {"value": m, "low": m - 0.3, "high": m + 0.3}}
        for b, m in enumerate((None, 0.5, 0.9))
    ]
    assert critical_bias(points) is None


def test_intervals_match_their_closed_forms():
    result = summarise([Outcome(i < 81, 0.5, ("hello",) * (i % 2)) for i in range(263)])
    for bound in result["success_interval"]:  # Wilson's bounds are where the score statistic is ±1.96.
        assert abs(81 / 263 - bound) / (bound * (1 - bound) / 263) ** 0.5 == pytest.approx(1.96, abs=1e-3)
    shares = summarise([Outcome(share, share, ()) for share in (0.4, 0.5, 0.6)])
    half_width = 4.3027 * 0.1 / 3**0.5
    assert shares["success_interval"] == pytest.approx([0.5 - half_width, 0.5 + half_width], abs=1e-4)
    three = [Outcome(True, 1, ("hello",) * count) for count in (1, 2, 9)]
    assert summarise(three)["broadcasts_interval"][1] == pytest.approx(4 + 4.3027 * (19 / 3) ** 0.5, abs=1e-3)
