"""A topology of your own: a ring on which a tenth of the links are moved at random."""

import networkx as nx


def small_world(agents: int, degree: int, seed: int) -> nx.Graph:
    return nx.connected_watts_strogatz_graph(agents, degree, p=0.1, seed=seed)
