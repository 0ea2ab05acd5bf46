"""The critical point of the relay process on any graphs, against known thresholds and brute force."""

import math
from functools import partial
from itertools import product

import networkx as nx
import numpy as np
import pytest

from critswarm.stats.analysis import verdict_on_graphs
from critswarm.stats.reference.graph_reference import critical_point, without_point
from critswarm.stats.reference.percolation import Generations, percolate
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.reference.relay import simulate
from critswarm.stats.reference.threshold import find_reference
from critswarm.stats.results import RANDOM_GRAPH

SIZES = [32, 64, 128, 256]
slowly = partial(pytest.param, marks=pytest.mark.slow)


def neighbours(graph):
    graph = nx.convert_node_labels_to_integers(graph)
    return [sorted(graph[agent]) for agent in graph]


def reference_on(draw, sizes, **options):
    return find_reference(lambda agents, seed: neighbours(draw(agents, seed)), sizes, **options)


def torus(agents, seed):
    return nx.grid_2d_graph(math.isqrt(agents), math.isqrt(agents), periodic=True)


def test_generations_and_clusters_match_a_sum_over_every_set_of_links():
    graph = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 1), (4, 5)])
    p = 0.4
    first = 0
    second = 0
    expected = np.zeros(4)
    for kept in product([False, True], repeat=len(graph.edges)):
        weight = p ** sum(kept) * (1 - p) ** kept.count(False)
        sample = nx.empty_graph(6)
        sample.add_edges_from(link for link, is_kept in zip(graph.edges, kept, strict=True) if is_kept)
        distances = [d for _, row in nx.all_pairs_shortest_path_length(sample) for d in row.values()]
        first += weight * distances.count(1)
        second += weight * distances.count(2)
        sizes = np.array(sorted([0, *map(len, nx.connected_components(sample))]))
        expected += weight * np.array([sizes[-1], sizes[-2], (sizes**2).sum(), (sizes**3).sum()])

    generations = Generations([neighbours(graph)])
    assert generations.branching_ratio(p) == pytest.approx(second / first)
    assert generations.relay_probability(second / first) == pytest.approx(p)
    found = percolate([neighbours(graph)] * 2, np.array([0.1, p]), 10_000, np.random.default_rng(0))
    columns = [found.largest, found.second_largest, found.squares, found.cubes]
    assert [column[:, 1].mean() for column in columns] == pytest.approx(expected, rel=0.02)


def test_a_square_lattice_is_critical_at_one_half():
    reference = reference_on(torus, [25, 49, 100], graphs=100)
    assert reference["status"] == "found"
    assert reference["relay_probability"] == pytest.approx(1 / 2, abs=0.02)
    # At p = 1/2 a root has 2 children, and 4 p² + 4 (2 p² − p⁴) = 11/4 grandchildren.
    assert reference["branching_ratio"]["low"] < 11 / 8 < reference["branching_ratio"]["high"]
    assert reference["growth_exponent"] == pytest.approx(91 / 96, abs=0.05)


@pytest.mark.parametrize(
    ("draw", "sizes", "status"),
    [
        (lambda agents, seed: nx.cycle_graph(agents), [16, 32, 64], "none"),
        slowly(lambda agents, seed: nx.watts_strogatz_graph(agents, 4, 0), [16, 32, 64], "none"),
        slowly(lambda agents, seed: nx.star_graph(agents - 1), [16, 32, 64], "none"),
        (lambda agents, seed: nx.empty_graph(agents), [16, 32, 64], "none"),
        (torus, [64], "unknown"),
        slowly(torus, [25, 64], "unknown"),
        slowly(torus, [9, 16, 36], "unknown"),
    ],
)
def test_no_critical_point_is_given_where_there_is_none_or_the_sizes_cannot_tell(draw, sizes, status):
    reference = reference_on(draw, sizes, graphs=100)
    assert (reference["status"], critical_point(reference)) == (status, None)


def test_a_noisy_simulation_does_not_pass_for_a_lack_of_a_critical_point():
    assert reference_on(torus, [25, 64], graphs=4)["status"] == "unknown"


@pytest.mark.slow
def test_the_threshold_of_scale_free_graphs_falls_and_is_that_of_molloy_and_reed():
    reference = reference_on(lambda agents, seed: nx.barabasi_albert_graph(agents, 2, seed), SIZES)
    degrees = np.ravel([[k for _, k in nx.barabasi_albert_graph(256, 2, seed).degree] for seed in range(512)])
    assert reference["status"] == "falling"
    assert reference["relay_probability"] == pytest.approx(
        degrees.sum() / (degrees @ (degrees - 1)), rel=0.03
    )


@pytest.mark.slow
@pytest.mark.parametrize("degree", [3, 4, 6])
def test_random_regular_graphs_have_the_mean_field_critical_point(degree):
    reference = reference_on(lambda agents, seed: nx.random_regular_graph(degree, agents, seed), SIZES)
    assert reference["status"] == "found"
    assert reference["relay_probability"] == pytest.approx(1 / (degree - 1), rel=0.05)
    assert critical_point(reference) == pytest.approx(RANDOM_GRAPH, abs=0.08)


@pytest.mark.slow
def test_a_ring_with_shortcuts_is_critical_where_moore_and_newman_solved_it():
    shortcuts = 0.2
    reference = reference_on(lambda n, seed: nx.newman_watts_strogatz_graph(n, 2, shortcuts, seed), SIZES)
    exact = max(np.roots([2 * shortcuts, 2 * shortcuts + 1, -1]))  # φ = (1 − p) / (2 p (1 + p))
    assert reference["relay_probability"] == pytest.approx(exact, rel=0.06)


@pytest.mark.parametrize(
    ("m", "found", "unsure", "falling"),
    [
        (0.4, "subcritical", "subcritical", "inconclusive"),
        (0.75, "subcritical", "inconclusive", "inconclusive"),
        (1.0, "critical", "inconclusive", "inconclusive"),
        (1.3, "supercritical", "inconclusive", "inconclusive"),
        (1.7, "supercritical", "supercritical", "supercritical"),
    ],
)
def test_a_verdict_is_given_only_beyond_the_doubt_in_its_reference(m, found, unsure, falling):
    trace = simulate(RelayProcess(m), [32, 256], 1500 if m == 1 else 300, np.random.default_rng(0))
    rough = {
        "branching_ratio": {"value": 1, "low": 0.6, "high": 1.4},
        "growth_exponent": 2 / 3,
        "sentence": "",
    }
    for status, expected in {"found": found, "unsure": unsure, "falling": falling}.items():
        assert verdict_on_graphs(trace, rough | {"status": status})["verdict"] == expected
    withheld = verdict_on_graphs(trace, without_point("none", [32, 256], "A ring."))
    assert (withheld["verdict"], withheld["reason"]) == ("inconclusive", "A ring.")
