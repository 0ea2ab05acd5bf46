"""Where a sweep's critical point lies, given the graphs that it was played on, and how to say so."""

from typing import TypedDict, cast

from critswarm.config.schema import Config
from critswarm.runs.records import Crossing, PhaseDiagram, Sweep
from critswarm.runs.topology import has_own_graphs, not_simulated
from critswarm.stats.reference.graph_reference import GraphReference


class _OnGraphs(TypedDict, total=False):
    """A sweep that an earlier release made has none of these keys."""

    topology: GraphReference | None
    """The critical point on the swept graphs. It is None for the default graphs, where m = 1 marks it."""
    own_critical_bias: Crossing | None
    """Where m crosses the value in `topology`."""


class GraphDiagram(PhaseDiagram, _OnGraphs):
    """A phase diagram with the reference of its graphs."""


class GraphSweep(Sweep, _OnGraphs):
    """A file in sweeps/, with the reference of its graphs."""


def reference_of(sweep: PhaseDiagram, config: Config | None = None) -> GraphReference | None:
    """The reference of a sweep's graphs. Only the run's `config` tells whether an early sweep lacks one."""
    if "topology" in sweep:
        return cast(GraphDiagram, sweep)["topology"]
    return not_simulated(config, "sweep") if config and has_own_graphs(config) else None


def critical_m(sweep: PhaseDiagram, config: Config | None = None) -> float | None:
    """The m at which the swept swarm is critical, or None if its graphs have no such value that is sure."""
    reference = reference_of(sweep, config)
    if reference is None:
        return 1.0
    m = reference["branching_ratio"]
    return m["value"] if m and reference["status"] == "found" else None


def critical_crossing(sweep: PhaseDiagram, config: Config | None = None) -> Crossing | None:
    """The bias at which m crosses `critical_m`, if there is one and the sweep saw it."""
    if critical_m(sweep, config) is None:
        return None
    return cast(GraphDiagram, sweep)["own_critical_bias"] if reference_of(sweep) else sweep["critical_bias"]


def crossing_sentences(sweep: PhaseDiagram) -> list[str]:
    """Where m crosses 1 and then, on a run's own graphs, what their critical point is and where it lies."""
    sentences = [_crossing_sentence("1", sweep["critical_bias"])]
    reference = reference_of(sweep)
    if reference:
        sentences.append(reference["sentence"])
    m = reference["branching_ratio"] if reference else None
    if m and m["value"] != 1:
        own = cast(GraphDiagram, sweep)["own_critical_bias"]
        sentences.append(_crossing_sentence(f"{m['value']:.2f}", own))
    return sentences


def _crossing_sentence(level: str, crossing: Crossing | None) -> str:
    if crossing is None:
        return f"m was not seen to cross {level} between the biases that were swept."
    bounds = f"{_bound(crossing['low'])}, {_bound(crossing['high'])}"
    return f"m crosses {level} at a bias of {crossing['value']:+z.2f} [{bounds}]."


def _bound(bias: float | None) -> str:
    return "beyond the sweep" if bias is None else f"{bias:+z.2f}"
