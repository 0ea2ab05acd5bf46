"""The talk after the report: cascades are seen whole, and nothing that was settled moves."""

from dataclasses import replace

import kit
import pytest
from kit import FLOOD, Scripted

from critswarm.evaluate.held_out import Outcome, credit_every_edge
from critswarm.evaluate.records import credited_records
from critswarm.swarm.credit.assign import let_talk_run_on
from critswarm.swarm.credit.edges import trace_back
from critswarm.swarm.driver import play
from critswarm.swarm.episode import Episode
from critswarm.swarm.rules import Rules
from critswarm.swarm.stop_rules import AfterReport

GOSSIP = Scripted(find=1.0, relay=0.7, idle=0.0)
CHAIN = ("task.linkage=chain", "task.budget=4")


def played(setup, policy, seeds=range(6)):
    episodes = [Episode(kit.task(setup, seed), Rules.of(setup.config), (seed,)) for seed in seeds]
    play(episodes, policy)
    return episodes


def said(episode):
    return [(turn.view.step, turn.view.agent, turn.reply.message) for turn in episode.broadcasts]


@pytest.mark.parametrize("layers", [(), CHAIN, ("faults.messages=0.2", "faults.agents=0.1")])
def test_the_talk_is_that_of_an_episode_which_no_report_could_end(layers):
    setup = kit.setup("swarm.agents=24", *layers)
    episodes = [episode for episode in played(setup, GOSSIP) if episode.ending == "report"]
    credited = credit_every_edge(setup, GOSSIP, episodes, counterfactual=False)
    assert any(len(one.whole.episode.broadcasts) > len(one.episode.broadcasts) for one in credited)

    for one in credited:
        rules = replace(one.episode.rules, last_call=False)
        endless = Episode(one.episode.task, rules, one.episode.key, stop_rule=AfterReport())
        play([endless], GOSSIP)
        assert said(one.whole.episode) == said(endless)
        assert [one.whole.parents] == trace_back([endless], [range(len(endless.broadcasts))], GOSSIP)
        assert one.whole.episode.ending == "silence"
        assert not any(cascade.censored for cascade in one.whole.cascades)


@pytest.mark.parametrize("counterfactual", [False, True])
@pytest.mark.parametrize("attribution", ["shares", "flat"])
def test_budget_leaves_and_credit_stay_as_at_the_report(counterfactual, attribution):
    setup = kit.setup("swarm.agents=24", f"credit.attribution={attribution}", *CHAIN)
    cut = kit.credited(setup, played(setup, FLOOD), FLOOD, counterfactual=counterfactual)
    run_on = credit_every_edge(setup, FLOOD, played(setup, FLOOD), counterfactual)
    assert any(one.whole.episode.env.reader.used > one.episode.env.reader.used for one in run_on)

    for before, after in zip(cut, run_on, strict=True):
        assert after.whole.score == after.score == before.score
        assert after.whole.leaves == after.leaves == before.leaves
        assert Outcome.of(after.episode) == Outcome.of(before.episode)
        assert after.by_agent.tolist() == before.by_agent.tolist()
        later = credited_records(after)[len(before.episode.broadcasts) :]
        assert not any(record["leaf"] or record["attribution"] for record in later)


def test_the_step_cap_still_censors():
    setup = kit.setup("swarm.agents=24")
    (episode,) = played(setup, FLOOD, [0])
    capped = kit.setup("swarm.agents=24", f"swarm.max_steps={episode.step + 1}")
    credited = kit.credited(capped, played(capped, FLOOD, [0]), FLOOD)
    (one,) = let_talk_run_on(credited, FLOOD, capped.config.credit)
    assert (one.episode.ending, one.whole.episode.ending) == ("report", "cap")
    assert any(cascade.censored for cascade in one.whole.cascades)
    assert one.whole.episode.answers == one.episode.answers
