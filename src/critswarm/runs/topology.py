"""A run's own graphs: the reference that it stores for them, and what stands in where it has none."""

import shlex
from collections.abc import Sequence
from typing import NotRequired, cast

from critswarm.config.paths import code_settings, named_plugins
from critswarm.config.scenario import talks
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.runs.folder import RunFolder
from critswarm.stats.reference.graph_reference import GraphReference, without_point
from critswarm.stats.results import Analysis

TOPOLOGY_FILE = "topology.json"

_FULLY_CONNECTED = (
    "In a fully connected swarm everyone hears the root itself, so there is no second generation, "
    "and m says nothing about how much the swarm talks."
)
_SEVERAL_DEGREES = (
    "This run's graphs have no single critical point: each value of swarm.degree has its own, or none."
)


class GraphAnalysis(Analysis):
    """The analysis of a run."""

    topology: NotRequired[GraphReference]
    """What the verdict was judged against. A run on the default graphs lacks it."""


def judged_against(analysis: Analysis) -> GraphReference | None:
    """The reference of an analysis, or None if that is a random graph's."""
    return cast(GraphAnalysis, analysis).get("topology")


def has_own_graphs(config: Config) -> bool:
    """Whether the swarm talks on anything but random regular graphs that branch. Degree 2 is a ring."""
    swarm = config.swarm
    is_default = not swarm.fully_connected and "swarm.topology" not in named_plugins(config)
    return talks(config) and not (is_default and min(swarm.degree) >= 3)


def reference_from_settings(config: Config) -> GraphReference | None:
    """The reference of own graphs, where the settings alone rule a critical point out."""
    sizes = sorted(set(config.eval.sizes))
    if config.swarm.fully_connected:
        return without_point("none", sizes, _FULLY_CONNECTED)
    if len(set(config.swarm.degree)) > 1:
        return without_point("none", sizes, _SEVERAL_DEGREES)
    return None


def stored_reference(run: RunFolder, probed_sizes: Sequence[int] = ()) -> GraphReference | None:
    """The reference to judge a run against, or None for the default graphs. It runs no code of the run's.

    m and D depend on the swarm sizes, so one that was simulated at others than `probed_sizes` is not used.
    """
    config = run.config
    if not has_own_graphs(config):
        return None
    if (run.path / TOPOLOGY_FILE).exists():
        reference = _read_reference(run)
        if not probed_sizes or reference["sizes"] == list(probed_sizes):
            return reference
    return reference_from_settings(config) or not_simulated(config, "measure")


def not_simulated(config: Config, verb: str) -> GraphReference:
    """What stands in for a reference that was never stored. It names the command that finds one."""
    command = shlex.join(["critswarm", verb, "RUN", *code_settings(config)])
    sentence = (
        "m = 1 and D = 2/3 mark the critical point of random graphs, and may not apply to this run's own. "
        f"`{command}` looks for theirs."
    )
    return without_point("unknown", [], sentence)


def _read_reference(run: RunFolder) -> GraphReference:
    content = run.read(TOPOLOGY_FILE)
    keys = GraphReference.__annotations__
    missing = [key for key in keys if key not in content]
    if missing:
        raise UserError(f"{run.path / TOPOLOGY_FILE} is damaged: it lacks {', '.join(missing)}")
    return cast(GraphReference, {key: content[key] for key in keys})
