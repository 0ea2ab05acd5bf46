"""InfoNCE's negatives, against brute force with every edge tested."""

from collections import Counter

import kit
import networkx as nx
import pytest

from critswarm.swarm.credit.assign import assign_credit
from critswarm.swarm.credit.cascades import causal_graph
from critswarm.swarm.policies.tokens import Demonstrator
from critswarm.tasks.turns import BlockKind


def played(*layers):
    """A group as training credits it, its batch, and the true causal graph over the batch's broadcasts."""
    setup = kit.setup("swarm.agents=16", *layers)
    policy = Demonstrator(kit.teacher(0.6), setup.transcript)
    episodes = kit.played(setup, policy, range(4), same_task=True)
    all_edges = [setup.config.credit.all_edges_share == 1] * 4
    group = assign_credit(episodes, policy, setup.config.credit, setup.similarity, all_edges)
    truth = nx.disjoint_union_all(causal_graph(one.parents) for one in kit.credited(setup, episodes, policy))
    turns = [turn for episode in episodes for turn in episode.broadcasts]
    return kit.batch(setup, [group]), truth, [context(setup, turn) for turn in turns], turns


def context(setup, turn):
    if setup.config.mi_form == "reward":
        return turn.reply.message
    (block,) = (block for block in turn.reply.blocks if block.kind is BlockKind.BROADCAST)
    return setup.transcript.prompt(turn.view) + turn.reply.tokens[: block.start]


def allowed(edge, truth, contexts):
    related = {other for other in truth if nx.has_path(truth, edge.parent, other)}
    related |= {other for other in truth if nx.has_path(truth, other, edge.parent)}
    return {other for other in truth if other not in related and contexts[other] != contexts[edge.child]}


@pytest.mark.parametrize(
    "layers",
    [
        (),
        ("credit.pair_share=0.5", "credit.all_edges_share=1"),
        ("credit.joint_causes=false", "credit.all_edges_share=1"),
        ("model.context=160",),
        ("loss.mi_form=reward",),
    ],
)
def test_no_negative_is_related_to_the_parent_or_shares_the_childs_context(layers):
    batch, truth, contexts, turns = played(*layers)
    assert batch.edges and max(Counter(contexts).values()) > 1
    if "model.context=160" in layers:
        assert any(turn.view.step and (not turn.view.past or turn.view.past[0].seen) for turn in turns)
    kept = wanted = 0
    for edge in batch.edges:
        right = allowed(edge, truth, contexts)
        assert edge.negatives and set(edge.negatives) <= right
        kept += len(edge.negatives)
        wanted += len(right)
    assert kept > 0.9 * wanted


def test_with_every_edge_tested_no_negative_is_lost():
    batch, truth, contexts, _ = played("credit.all_edges_share=1")
    assert batch.edges
    assert all(set(edge.negatives) == allowed(edge, truth, contexts) for edge in batch.edges)


def test_an_edge_with_no_negative_is_left_out():
    setup = kit.setup("b5", "loss.mi_form=reward")
    parrot = kit.Puppet(
        speaks=lambda view: not kit.has_spoken(view) and (view.agent == 0 or kit.messages(view.new)),
        says=lambda view: "the same",
    )
    policy = Demonstrator(parrot, setup.transcript)
    group = kit.credited(setup, kit.played(setup, policy, range(2), same_task=True), policy)
    assert any(group[0].parents.values()) and not kit.batch(setup, [group]).edges
