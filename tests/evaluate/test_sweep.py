"""Sweeps of scripted policies, whose branching ratio is (degree − 1) × relay rate."""

from functools import partial

import kit
import pytest
from kit import Scripted
from scipy.special import logit

from critswarm.cli.sweep import show_sweep
from critswarm.evaluate.biased_swarm import BiasedSwarm
from critswarm.evaluate.sweep import default_sweep, sweep
from critswarm.progress import Progress
from critswarm.rollout.policies import Policies
from critswarm.runs.ledger import Ledger
from critswarm.runs.sweep_graphs import critical_crossing, critical_m, crossing_sentences
from critswarm.stats.reference.graph_reference import without_point
from critswarm.stats.reference.threshold import find_reference

SMALL = ("swarm.degree=4", "eval.sizes=[64]", "task.decoys=0", "task.lookalikes=0", "eval.sweep_tasks=3")


class Tally(Progress):
    """What is left of each stage, once it has ended."""

    def __init__(self):
        self.left = []

    def stage(self, name, total):
        self.left.append(total)

    def advance(self, units, detail="", skipped=False):
        self.left[-1] -= units


def swept(relay, *layers, ledger=None, reference=None, policies=None):
    setup = kit.setup(*SMALL, "eval.probes=30", *layers)
    tally = Tally()
    policies = policies or Policies.only(Scripted(1, relay, 0))
    diagram = default_sweep(setup, policies, ledger or Ledger(), tally, reference)
    assert not any(tally.left)
    return diagram


def never():
    pytest.fail("nothing should have been played")


def test_the_default_sweep_widens_to_the_critical_point_and_resumes(tmp_path):
    diagram = swept(0.85, "eval.sweep_biases=[-1]", ledger=Ledger(tmp_path))
    widened, critical, given, unbiased = diagram["points"]
    assert (widened["bias"], given["bias"], unbiased["bias"]) == (-3, -1, 0)
    assert critical["bias"] == pytest.approx(logit(1 / 3) - logit(0.85), abs=0.2)
    assert critical["branching_ratio"]["value"] == pytest.approx(1, abs=0.06)
    assert critical_crossing(diagram)["value"] == pytest.approx(critical["bias"], abs=0.1)
    assert "difference" not in unbiased and critical["episodes"] == 3
    saved = unbiased["broadcasts"] - critical["broadcasts"]
    assert critical["difference"]["broadcasts"]["value"] == pytest.approx(saved) and saved > 0
    assert all(point["moment_ratio"] is None for point in diagram["points"])

    again = swept(0.85, "eval.sweep_biases=[-1]", ledger=Ledger(tmp_path), policies=Policies(never))
    assert again == diagram


@pytest.mark.parametrize(
    "change", ["eval.seed=1", "faults.messages=0.5", "eval.probes=3", "eval.sizes=[10]", "eval.probe_steps=3"]
)
def test_probes_under_other_settings_are_never_reused(change):
    ledger = Ledger()
    asked = []

    def new_policy():
        asked.append(True)
        return Scripted(1, 0.2, 0)

    for layers in ([], [], [change]):
        setup = kit.setup(*SMALL, "eval.sizes=[8]", "eval.probes=2", *layers)
        BiasedSwarm(setup, new_policy, ledger, Progress(), tasks=1).whole_probes(0)
    assert len(asked) == 2


def test_the_extra_point_goes_to_the_critical_point_of_the_graphs():
    own_m = {"value": 1.5, "low": 1.45, "high": 1.55}
    reference = {"status": "found", "branching_ratio": own_m, "growth_exponent": 0.9, "sentence": "Own."}
    diagram = swept(0.3, "eval.sweep_biases=[2]", reference=reference)
    assert diagram["points"][1]["branching_ratio"]["value"] == pytest.approx(1.5, abs=0.06)
    assert critical_m(diagram) == 1.5
    assert diagram["critical_bias"]["value"] < critical_crossing(diagram)["value"]
    assert crossing_sentences(diagram)[2].startswith("m crosses 1.50 at a bias of")
    assert critical_crossing(diagram | {"topology": reference | {"status": "unsure"}}) is None


def test_nothing_is_added_where_there_is_no_critical_point_or_no_m():
    none = without_point("none", [64], "None.")
    assert [point["bias"] for point in swept(0.1, reference=none)["points"]] == [-2, 0, 2]
    assert [point["bias"] for point in swept(0.1, "eval.probes=2")["points"]] == [-2, 0, 2]


@pytest.mark.parametrize(("linkage", "relay", "probes"), [("star", 0.45, 24), ("chain", 0.15, 60)])
def test_short_probes_give_the_m_of_whole_ones(linkage, relay, probes):
    task = (f"task.linkage={linkage}", "task.budget=4")
    setup = kit.setup(*SMALL, *task, "eval.sizes=[32]", f"eval.probes={probes}")
    swarm = BiasedSwarm(setup, lambda: Scripted(1, relay, 0), Ledger(), Progress(), tasks=1)
    whole = swarm.whole_probes(0)["branching_ratio"]
    assert swarm.short_probes(0, turns=10_000)["branching_ratio"] == pytest.approx(whole, abs=0.03)


def test_short_probes_do_not_cut_off_agents_who_relay_late():
    def speaks(view):
        """In the turn after the first message, which a read keeps the agent awake for."""
        return not kit.has_spoken(view) and len(kit.messages(view.observations())) > len(
            kit.messages(view.new)
        )

    def does(view):
        has_news = kit.messages(view.new) and not kit.has_spoken(view)
        return "read x" if has_news or not view.past else "wait"

    setup = kit.setup(*SMALL, "eval.sizes=[12]", "eval.probes=20", "task.budget=50")
    swarm = BiasedSwarm(setup, lambda: kit.Puppet(speaks, does), Ledger(), Progress(), tasks=1)
    whole = swarm.whole_probes(0)["branching_ratio"]
    assert whole["value"] > 1 and swarm.short_probes(0, turns=10_000)["branching_ratio"] == whole


def test_a_sweep_on_a_ring_says_that_it_has_no_critical_point(capsys, monkeypatch):
    monkeypatch.setattr("critswarm.evaluate.topology.find_reference", partial(find_reference, graphs=128))
    setup = kit.setup(*SMALL, "swarm.degree=2", "eval.sizes=[4,8]", "eval.probes=2")
    diagram = sweep(setup, lambda: Scripted(1, 0.5, 0), [0, 1], Progress(), tasks=2)
    show_sweep(diagram)
    printed = capsys.readouterr().out
    assert "no critical point" in printed and "paired by task" in printed
    assert critical_m(diagram) is None

    early = {key: value for key, value in diagram.items() if key not in ("topology", "own_critical_bias")}
    assert critical_m(early, setup.config) is None
    assert critical_m(early, kit.setup().config) == 1
