"""What m and D are at the critical point of a swarm's own graphs, and which verdicts that allows.

This module imports neither NumPy nor SciPy. threshold.py finds the reference.
"""

from typing import Literal, TypedDict

from critswarm.stats.results import RANDOM_GRAPH, CriticalPoint, Estimate, Verdict

ReferenceStatus = Literal["found", "unsure", "falling", "none", "unknown"]
"""`found` is a critical point that holds still as N grows, and `unsure` one that is only roughly placed.
`falling` is a threshold that falls with N, as on scale-free graphs. `none` is graphs without one, such as
a ring, and `unknown` is a question that the simulation left open or was not asked."""


class GraphReference(TypedDict):
    """The plain relay process at its critical point, on some graphs. topology.json holds one."""

    status: ReferenceStatus
    sizes: list[int]
    """The swarm sizes that were simulated."""
    relay_probability: float | None
    """The chance that a message makes its receiver broadcast."""
    branching_ratio: Estimate | None
    """m at the largest size. Its bounds allow for the simulation's noise and for the finite sizes."""
    growth_exponent: float | None
    sentence: str


def without_point(status: Literal["none", "unknown"], sizes: list[int], sentence: str) -> GraphReference:
    """A reference that gives no values, and says why."""
    return GraphReference(
        status=status,
        sizes=sizes,
        relay_probability=None,
        branching_ratio=None,
        growth_exponent=None,
        sentence=sentence,
    )


def critical_point(reference: GraphReference | None) -> CriticalPoint | None:
    """The m and D to judge against, if the graphs give any. No reference means the default graphs."""
    if reference is None:
        return RANDOM_GRAPH
    m = reference["branching_ratio"]
    growth = reference["growth_exponent"]
    if m is None or growth is None:
        return None
    return CriticalPoint(branching_ratio=m["value"], growth_exponent=growth)


def objection(reference: GraphReference, verdict: Verdict) -> str | None:
    """Why a verdict that was reached against the reference's critical point cannot stand, if it cannot."""
    critical_m = reference["branching_ratio"]
    if critical_m is None:
        return reference["sentence"]
    regime = verdict["verdict"]
    m = verdict["branching_ratio"]
    if reference["status"] == "found" or regime == "inconclusive" or m is None:
        return None
    if regime == "supercritical" and m["low"] > critical_m["high"]:
        return None
    # Under a threshold that falls with N, a swarm that is quiet at these sizes floods at larger ones.
    if regime == "subcritical" and m["high"] < critical_m["low"] and reference["status"] != "falling":
        return None
    return f"{verdict['reason']} That looks {regime}, but cannot be trusted. {reference['sentence']}"
