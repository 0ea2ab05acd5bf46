import json
import math

import kit
import pytest
from kit import teacher

from critswarm.evaluate.held_out import HeldOut
from critswarm.evaluate.replays import describe, write_replays
from critswarm.progress import Progress
from critswarm.rollout.policies import Policies
from critswarm.runs.folder import RunFolder


def described(episode, policy):
    setup = kit.setup()
    return describe(kit.credited(setup, [episode], policy)[0], policy)


def turn_of(replay, agent, step):
    return next(turn for turn in replay["turns"] if (turn["agent"], turn["step"]) == (agent, step))


class Counting(kit.Puppet):
    """Agents 0 and 1 speak at once. For the others, each message in the context adds `worth` to ℓ = −3."""

    def __init__(self, worth):
        super().__init__()
        self.worth = worth

    def gates(self, views):
        return [
            -9.0
            if kit.has_spoken(v)
            else 9.0
            if v.agent < 2
            else self.worth * len(kit.messages(v.observations())) - 3
            for v in views
        ]


def sigmoid(logit):
    return pytest.approx(1 / (1 + math.exp(-logit)))


def test_gates_with_and_without_each_message():
    policy = Counting(worth=2)
    replay = described(kit.on_graph([(0, 2), (1, 2), (2, 3)], policy), policy)
    relay = turn_of(replay, 2, 1)
    assert relay["heard"] == [0, 1]
    assert relay["gate"] == {"p": sigmoid(1), "score": sigmoid(1), "open": True}
    shut = {"p": sigmoid(-1), "score": sigmoid(-1), "open": False}
    assert relay["without"] == {"0": shut, "1": shut, "all": None}
    assert replay["broadcasts"][relay["said"]]["parents"] == [0, 1]
    # A message that caused nothing has its gates too.
    listener = turn_of(replay, 3, 2)
    assert (listener["gate"], listener["said"], listener["without"]) == (shut, None, {"2": None})


def test_joint_causes_stay_open_without_either():
    policy = Counting(worth=4)
    replay = described(kit.on_graph([(0, 2), (1, 2), (2, 3)], policy), policy)
    relay = turn_of(replay, 2, 1)
    assert [relay["without"][key]["p"] for key in "01"] == [sigmoid(1)] * 2
    assert relay["without"]["all"] is None
    assert replay["broadcasts"][relay["said"]]["parents"] == [0, 1]


def test_the_first_of_each_outcome_are_kept(tmp_path):
    setup, policy = kit.setup("swarm.agents=16", "eval.tasks=16", "eval.controls=['untrained']"), teacher(0.4)
    outcomes = HeldOut.final(setup).outcomes(policy, Progress())
    solved = [number for number, outcome in enumerate(outcomes) if outcome.success]
    failed = sorted(set(range(16)) - set(solved))
    assert min(len(solved), len(failed)) > 2
    run = RunFolder(tmp_path)
    write_replays(run, setup, Policies(lambda: policy, lambda: policy), outcomes, Progress())

    assert run.replays["searched"] == {"trained": 16, "untrained": 16}
    untrained, trained = run.replays["episodes"][:4], run.replays["episodes"][4:]
    assert [(e["name"], e["success"]) for e in trained] == [
        (f"0/eval/{number}", number in solved) for number in sorted(solved[:2] + failed[:2])
    ]
    # An episode that is played by itself is the one that was played among the others.
    assert [{**episode, "policy": "trained"} for episode in untrained] == trained


def test_the_talk_after_the_report_is_kept_and_earns_nothing():
    setup, policy = kit.setup("swarm.agents=32", "eval.tasks=1"), teacher(1.0)
    (credited,) = HeldOut.final(setup).credited(policy, Progress(), counterfactual=True)
    replay = describe(credited, policy)
    report = turn_of(replay, replay["reporter"], replay["report_step"])
    assert all(value in report["action"] for value in replay["answer"].values())
    later = [b for b in replay["broadcasts"] if b["step"] > replay["report_step"]]
    assert len(replay["broadcasts"]) - len(later) == len(credited.episode.broadcasts)
    assert later and all(b["parents"] and not b["leaf_of"] and not b["attribution"] for b in later)
    assert not any(b["censored"] for b in replay["broadcasts"])
    assert replay["reward"] == credited.score.reward


def test_a_run_replays_the_episodes_of_its_own_trace(smoke_run):
    stored = json.loads((smoke_run / "replays.json").read_text())
    lines = [json.loads(line) for line in (smoke_run / "traces" / "eval.jsonl").read_text().splitlines()]
    assert stored["format"] == 1
    assert {episode["policy"] for episode in stored["episodes"]} == {"trained", "untrained"}
    trained = [episode for episode in stored["episodes"] if episode["policy"] == "trained"]
    assert any(episode["broadcasts"] for episode in trained)
    for episode in trained:
        assert [
            (b["agent"], b["text"], [f"b{p}" for p in b["parents"]], bool(b["leaf_of"]), b["attribution"])
            for b in episode["broadcasts"]
        ] == [
            (line["agent"], line["text"], line["parents"], line["leaf"], line["attribution"])
            for line in lines
            if line["episode"] == episode["name"]
        ]
        for turn in (turn for turn in episode["turns"] if turn["gate"]):
            assert (turn["gate"]["score"] > episode["threshold"]) == (turn["said"] is not None)
