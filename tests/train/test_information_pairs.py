"""The pairs of Î against distance, against every pair of the whole cascades."""

from collections import Counter

import kit
import networkx as nx

from critswarm.evaluate.held_out import credit_every_edge
from critswarm.swarm.credit.cascades import causal_graph
from critswarm.swarm.policies.tokens import Demonstrator
from critswarm.train.information_pairs import scored_pairs


class Spy:
    """A learner that scores each pair by its number."""

    def information(self, batch):
        self.edges = batch.edges
        return list(range(len(batch.edges)))


def test_pairs_are_a_keyed_sample_of_the_whole_cascades_ancestors_and_descendants():
    setup = kit.setup("swarm.agents=32")
    policy = Demonstrator(kit.teacher(0.8), setup.transcript)
    group = credit_every_edge(setup, policy, kit.played(setup, policy, range(3), same_task=True), False)
    truth = {}
    first = 0
    for credited in group:
        whole = credited.whole.episode
        assert len(whole.broadcasts) > len(credited.episode.broadcasts)
        hops = dict(nx.shortest_path_length(nx.Graph(dict(enumerate(whole.graph)))))
        for early, late in nx.transitive_closure(causal_graph(credited.whole.parents)).edges:
            views = [whole.broadcasts[number].view for number in (early, late)]
            after_report = views[1].step > kit.reporter(credited.episode).view.step
            truth[first + early, first + late] = (hops[views[0].agent][views[1].agent], after_report)
        first += len(whole.broadcasts)

    spy = Spy()
    pairs = scored_pairs(group, setup, spy, ("key",))
    edges = spy.edges
    assert [(pair.distance, pair.after_report) for pair in pairs] == [truth[e.parent, e.child] for e in edges]
    assert len({(edge.parent, edge.child) for edge in edges}) == len(pairs) < len(truth)
    assert any(pair.after_report for pair in pairs)
    assert max(Counter(pair.distance for pair in pairs).values()) == 64
    assert max(len(edge.negatives) for edge in edges) == 64
    assert not any((e.parent, n) in truth or (n, e.parent) in truth for e in edges for n in e.negatives)

    scored_pairs(group, setup, spy, ("key",))
    assert spy.edges == edges
    scored_pairs(group, setup, spy, ("another",))
    assert spy.edges != edges
