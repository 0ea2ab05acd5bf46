"""Who hears whom."""

import random

import networkx as nx

Graph = tuple[tuple[int, ...], ...]
"""Each agent's neighbours."""


def random_regular(agents: int, degree: int, seed: int) -> Graph:
    """A connected random regular graph. A degree of `agents - 1` is the complete graph."""
    rng = random.Random(seed)
    if degree == 2:
        # Rejection would take about √N tries to find the only connected case, a ring.
        graph = nx.cycle_graph(rng.sample(range(agents), agents))
    elif 2 * degree >= agents:
        # Pairing stubs stalls on dense graphs. These are always connected.
        graph = nx.complement(nx.random_regular_graph(agents - 1 - degree, agents, seed=rng))
    else:
        while not nx.is_connected(graph := nx.random_regular_graph(degree, agents, seed=rng)):
            pass
    return tuple(tuple(sorted(graph[agent])) for agent in range(agents))
