"""A run's three findings in a sentence each: did the swarm learn, is it critical, and did that help?

The console, the report and summary.json all take their wording from here. No sentence says more than the
95% intervals allow.
"""

from collections.abc import Sequence
from typing import Literal

from critswarm.config.paths import named_plugins
from critswarm.config.scenario import talks
from critswarm.config.schema import Config
from critswarm.runs.records import Answer, PolicyResult, RunSummary, Sweep, SweepPoint
from critswarm.runs.report.controls import lead
from critswarm.runs.report.figure import estimate_of
from critswarm.runs.report.wording import interval, result, sentence
from critswarm.stats.bands import M_TOLERANCE
from critswarm.stats.results import RANDOM_GRAPH, Verdict

Comparison = Literal["higher", "lower", "unclear"]
Score = Literal["success", "efficiency"]

QUESTIONS = ("Did it learn?", "Is it critical?", "Did criticality help?")

_LEAST_GAP: dict[Score, float] = {"success": 0.0, "efficiency": 0.01}
"""When every task is solved, E's interval has no width, and a trifle would part two of them."""
_REGIMES = {
    "critical": "the swarm is critical, within the test's tolerance",
    "subcritical": "the swarm is not critical but subcritical, so news dies out",
    "supercritical": "the swarm is not critical but supercritical, so news floods it",
    "inconclusive": "the data cannot say whether the swarm is critical",
}


def answer_of(summary: RunSummary, config: Config) -> Answer:
    """The findings of a run that has ended. Each sentence can be quoted alone."""
    conditions = _conditions(summary.get("measured_with", []))
    return Answer(
        learned=sentence(conditions + _learned(summary, config)),
        critical=sentence(conditions + _critical(summary, config)),
        helped=sentence(conditions + _helped(summary, config)),
    )


def _conditions(faults: Sequence[str]) -> str:
    """The opening words of a finding that was measured under other faults than those of training."""
    if not faults:
        return ""
    return f"with {' and '.join(map(_fault, faults))}, "


def _fault(setting: str) -> str:
    key, _, value = setting.partition("=")
    if key == "faults.best_connected":
        return f"the best-connected agent {'lost' if value.lower() == 'true' else 'kept'}"
    return f"{100 * float(value):g}% of {key.removeprefix('faults.')} lost"


# Did it learn?


def _learned(summary: RunSummary, config: Config) -> str:
    policies = summary["policies"]
    trained = policies["trained"]
    # In the built-in task an episode's success is 0 or 1. A user's own may give a share.
    measure = "mean success" if "task.family" in named_plugins(config) else "success"
    success = f"{measure} on {trained['episodes']:,} held-out tasks"
    if not summary["steps"]:
        return (
            f"the run took no training step, so it learned nothing: {success} is {result(trained, 'success')}"
        )
    untrained = policies.get("untrained")
    if untrained is None:
        return (
            f"{success} is {result(trained, 'success')}, but the untrained policy was not played, "
            "so what training added is not known"
        )

    change = f"from {untrained['success']:.1%} to {trained['success']:.1%}{_lead(untrained)}"
    comparison = _against(trained, untrained, "success")
    if comparison == "higher":
        beyond_talk = _beyond_talk(trained, untrained, policies.get("untrained_biased"))
        return f"training raised {success} {change}{beyond_talk}"
    if comparison == "lower":
        return f"training lowered {success} {change}"
    text = f"training was not shown to change {success}, which went {change}"
    efficiency = _against(trained, untrained, "efficiency")
    if efficiency == "unclear":
        return text
    return (
        f"{text}, but it {'raised' if efficiency == 'higher' else 'lowered'} efficiency-weighted success "
        f"from {untrained['efficiency']:.2f} to {trained['efficiency']:.2f}"
    )


def _beyond_talk(trained: PolicyResult, untrained: PolicyResult, biased: PolicyResult | None) -> str:
    """A clause on whether RL did more than a bias on the untrained policy's gate does."""
    if biased is None:
        return ""
    if not biased.get("matched", True):
        return (
            "; no bias on its gate made the untrained policy talk as much, "
            "so whether RL did more than change the amount of talk is open"
        )
    turn = "turn up the talk" if biased.get("gate_bias", 0) > 0 else "turn down the talk"
    most_of_the_gain = biased["success"] > (trained["success"] + untrained["success"]) / 2
    conclusion = {
        "higher": "most of the gain but not all" if most_of_the_gain else f"so RL did more than {turn}",
        "unclear": f"so RL was not shown to do more than {turn}",
        "lower": "which is more than RL reached",
    }[_against(trained, biased, "success")]
    margin = _lead(biased, "RL's lead: ")
    return (
        f"; the untrained policy gets {biased['success']:.1%} with its gate biased to talk as much, "
        f"{conclusion}{margin}"
    )


def _lead(other: PolicyResult, words: str = "") -> str:
    """The trained swarm's lead in success, in parentheses. It is empty if the tasks were not paired."""
    if "difference" not in other:
        return ""
    value, _, bounds = lead(other, "success").partition(" ")
    return f" ({words}{value} points {bounds})"


# Is it critical?


def _critical(summary: RunSummary, config: Config) -> str:
    if not talks(config):
        return "the swarm is not critical: its agents never speak to each other, so there are no cascades"
    if config.swarm.fully_connected:
        return (
            "the test of criticality does not apply to a fully connected swarm, "
            "where everyone hears the first broadcast itself"
        )
    return verdict_clause(summary["analysis"])


def verdict_clause(verdict: Verdict) -> str:
    """The calibrated verdict with m and D, of a run or of a trace."""
    finding = _REGIMES[verdict["verdict"]]
    m = verdict["branching_ratio"]
    growth = verdict["growth_exponent"]
    if m is None:
        return f"{finding}: too few broadcasts were passed on to measure the branching ratio m"
    critical = RANDOM_GRAPH
    ratio = f"its branching ratio m is {interval(m)}"
    if growth is None:
        return (
            f"{finding}: {ratio}, against {critical['branching_ratio']:.3g} at the critical point, "
            "but the growth exponent D needs enough cascades at two swarm sizes"
        )
    return (
        f"{finding}: {ratio} and its growth exponent D is {interval(growth)}, "
        f"against {critical['branching_ratio']:.3g} and {critical['growth_exponent']:.2f} "
        "at the critical point"
    )


# Did that help?


def _helped(summary: RunSummary, config: Config) -> str:
    if not talks(config):
        return "criticality played no part, since the agents never speak to each other"
    if config.swarm.fully_connected:
        return "whether criticality helps cannot be told, since a fully connected swarm has no critical point"
    sweep = summary.get("sweep")
    if not sweep:
        return "whether criticality helps is not known, since the gate has not been swept"

    points = sweep["points"]
    own = next((point for point in points if point["bias"] == 0), None)
    if own and summary["analysis"]["verdict"] == "critical":
        return _already_critical(own, sweep)
    unbiased = own or summary["policies"]["trained"]
    as_it_is = "as trained" if summary["steps"] else "with no bias"
    critical = critical_point(sweep)
    if critical is None:
        return _without_a_critical_point(sweep, unbiased, as_it_is)
    if critical is own:
        return _already_critical(own, sweep)
    return _tuned_to_critical(critical, sweep, unbiased, as_it_is)


def critical_point(sweep: Sweep) -> SweepPoint | None:
    """The point whose m is nearest to the critical value, if it lies within the verdict's tolerance."""
    near = [point for point in sweep["points"] if _distance(point, sweep) <= M_TOLERANCE]
    return min(near, key=lambda point: _distance(point, sweep), default=None)


def _distance(point: SweepPoint, sweep: Sweep) -> float:
    """How far the point's m is from the critical value. A swarm too quiet to measure is far from it."""
    m = point["branching_ratio"]
    return abs(m["value"] - RANDOM_GRAPH["branching_ratio"]) if m else float("inf")


def _tuned_to_critical(critical: SweepPoint, sweep: Sweep, unbiased: PolicyResult, as_it_is: str) -> str:
    facts = (
        f"tuned to the critical point ({_m(critical)}), success on {critical['episodes']:,} tasks "
        f"is {critical['success']:.1%}, against {unbiased['success']:.1%} {as_it_is}"
    )
    by_success = _against(unbiased, critical, "success")
    findings = {by_success, _against(unbiased, critical, "efficiency")} - {"unclear"}
    if findings != {by_success}:
        facts += f" (efficiency-weighted, {critical['efficiency']:.2f} against {unbiased['efficiency']:.2f})"
    if findings == {"higher"}:
        return f"criticality did not help: {facts}"
    if findings != {"lower"}:
        return f"criticality was not shown to help: {facts}"

    # The critical point beats the swarm's own. But so might any louder, or any quieter, swarm.
    if _is_peak(critical, sweep):
        return f"criticality helped: {facts}, and no quieter or louder swarm does as well"
    away = _away_from(critical, sweep)
    rival = _best([point for point in away if _compare(critical, point, "efficiency") != "higher"])
    if rival is None:
        return f"criticality may help: {facts}, but the sweep does not go far enough to show a peak"
    if rival is unbiased:
        return f"criticality was not shown to help: {facts}"
    return f"criticality itself was not shown to help: {facts}, but it is {_success_at(rival)}"


def _already_critical(own: SweepPoint, sweep: Sweep) -> str:
    facts = (
        f"with no bias ({_m(own)}) the swarm's success on {own['episodes']:,} tasks is {own['success']:.1%}"
    )
    rival = _best(_away_from(own, sweep))
    if rival is None:
        return f"the sweep cannot say whether criticality helps: {facts}, and no bias took it far from there"
    facts += (
        f", against {_success_at(rival)}, the best away from the critical point "
        f"(efficiency-weighted, {own['efficiency']:.2f} against {rival['efficiency']:.2f})"
    )
    if _is_peak(own, sweep):
        return f"criticality helped: {facts}"
    if _compare(own, rival, "efficiency") == "lower":
        return f"criticality did not help: {facts}"
    return f"criticality was not shown to help: {facts}"


def _without_a_critical_point(sweep: Sweep, unbiased: PolicyResult, as_it_is: str) -> str:
    crossing = sweep["critical_bias"]
    measured = [point for point in sweep["points"] if point["branching_ratio"]]
    if crossing is None:
        ratios = [point["branching_ratio"]["value"] for point in measured if point["branching_ratio"]]
        cause = "m could be measured at no bias"
        if ratios:
            cause = f"it missed the critical point, with m from {min(ratios):.2f} to {max(ratios):.2f}"
        return f"the sweep cannot say whether criticality helps: {cause}"
    below = [point for point in measured if point["bias"] < crossing["value"]][-1]
    above = next(point for point in measured if point["bias"] >= crossing["value"])
    return (
        "the sweep is too coarse to say whether criticality helps: on the two sides of the critical point, "
        f"success on {below['episodes']:,} tasks is {_success_at(below)} and {_success_at(above)}, "
        f"against {unbiased['success']:.1%} {as_it_is}"
    )


def _away_from(critical: SweepPoint, sweep: Sweep) -> list[SweepPoint]:
    """The other points, less those that may count as critical too."""
    others = [point for point in sweep["points"] if point is not critical]
    return [point for point in others if _distance(point, sweep) > M_TOLERANCE]


def _best(points: Sequence[SweepPoint]) -> SweepPoint | None:
    return max(points, key=lambda point: point["efficiency"], default=None)


def _is_peak(critical: SweepPoint, sweep: Sweep) -> bool:
    """Whether E is clearly lower wherever the swarm is not critical, and that was tried on both sides."""
    away = _away_from(critical, sweep)
    sides = {point["bias"] > critical["bias"] for point in away}
    return len(sides) == 2 and all(_compare(critical, point, "efficiency") == "higher" for point in away)


def _success_at(point: SweepPoint) -> str:
    return f"{point['success']:.1%} at {_m(point)}"


def _m(point: SweepPoint) -> str:
    m = point["branching_ratio"]
    return f"m = {m['value']:.2f}" if m else f"a gate bias of {point['bias']:+g}"


# Comparing two results


def _against(swarm: PolicyResult, other: PolicyResult, score: Score) -> Comparison:
    """How the run's own swarm stands against a control or a bias: paired by task, where that was stored."""
    if "difference" not in other:
        return _by_intervals(swarm, other, score)
    difference = other["difference"][score]
    if difference["low"] is not None and difference["low"] > 0:
        return "higher"
    if difference["high"] is not None and difference["high"] < 0:
        return "lower"
    return "unclear"


def _compare(first: SweepPoint, second: SweepPoint, score: Score) -> Comparison:
    """How one point of a sweep stands against another. Only differences from bias 0 are paired."""
    if first["bias"] == 0:
        return _against(first, second, score)
    return _by_intervals(first, second, score)


def _by_intervals(first: PolicyResult, second: PolicyResult, score: Score) -> Comparison:
    """Whether the first result's interval lies clearly above or below the second's."""

    def clearly_above(upper: PolicyResult, lower: PolicyResult) -> bool:
        floor = estimate_of(upper, score)["low"]
        ceiling = estimate_of(lower, score)["high"]
        return floor is not None and ceiling is not None and floor > ceiling + _LEAST_GAP[score]

    if clearly_above(first, second):
        return "higher"
    return "lower" if clearly_above(second, first) else "unclear"
