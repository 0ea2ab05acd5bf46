"""Find the critical point on the graphs that a run's own topology draws."""

from critswarm.rng import seed_of
from critswarm.rollout.setup import Setup
from critswarm.runs.topology import has_own_graphs, reference_from_settings
from critswarm.stats.reference.graph_reference import GraphReference
from critswarm.stats.reference.threshold import find_reference
from critswarm.swarm.network import random_regular, survivors
from critswarm.tasks.protocols import Graph


def graph_reference(setup: Setup) -> GraphReference | None:
    """The reference at `eval.sizes`, which takes some seconds. The default graphs need none."""
    config = setup.config
    if not has_own_graphs(config):
        return None
    topology = setup.topology or random_regular

    def draw(agents: int, number: int) -> Graph:
        """One of the graphs, in which the agents that a fault takes have lost their links."""
        key = (config.eval.seed, "reference", agents, number)
        graph = topology(agents, config.swarm.degree[0], seed_of(*key, "graph"))
        present = survivors(graph, config.faults, key)
        return tuple(
            tuple(other for other in neighbours if agent in present and other in present)
            for agent, neighbours in enumerate(graph)
        )

    return reference_from_settings(config) or find_reference(draw, config.eval.sizes, seed=config.eval.seed)
