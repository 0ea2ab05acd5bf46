"""Whether one held-out result is clearly above or below another."""

from typing import Literal

from critswarm.runs.records import PolicyResult
from critswarm.runs.report.figure import estimate_of

Comparison = Literal["higher", "lower", "unclear"]
Score = Literal["success", "efficiency"]

_LEAST_GAP: dict[Score, float] = {"success": 0.0, "efficiency": 0.01}
"""When every task is solved, E's interval has no width, and a trifle would part two of them."""


def swarm_against(swarm: PolicyResult, other: PolicyResult, score: Score) -> Comparison:
    """How the run's own swarm stands against a control or a bias: paired by task, where that was stored."""
    if "difference" not in other:
        return by_intervals(swarm, other, score)
    difference = other["difference"][score]
    if difference["low"] is not None and difference["low"] > 0:
        return "higher"
    if difference["high"] is not None and difference["high"] < 0:
        return "lower"
    return "unclear"


def by_intervals(first: PolicyResult, second: PolicyResult, score: Score) -> Comparison:
    """Whether the first result's interval lies clearly above or below the second's."""

    def clearly_above(upper: PolicyResult, lower: PolicyResult) -> bool:
        floor = estimate_of(upper, score)["low"]
        ceiling = estimate_of(lower, score)["high"]
        return floor is not None and ceiling is not None and floor > ceiling + _LEAST_GAP[score]

    if clearly_above(first, second):
        return "higher"
    return "lower" if clearly_above(second, first) else "unclear"
