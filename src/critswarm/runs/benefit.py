"""Did criticality help? What a sweep shows of the swarm at the critical point, against the swarm as it is."""

from collections.abc import Sequence

from critswarm.config.scenario import talks
from critswarm.config.schema import Config
from critswarm.runs.comparison import Comparison, by_intervals, swarm_against
from critswarm.runs.records import Crossing, PolicyResult, RunSummary, Sweep, SweepPoint
from critswarm.runs.report.wording import interval
from critswarm.runs.sweep_graphs import critical_crossing, critical_m
from critswarm.stats.bands import M_TOLERANCE


def benefit_clause(summary: RunSummary, config: Config) -> str:
    """The finding, without its capital and its full stop."""
    if not talks(config):
        return "criticality played no part, since the agents never speak to each other"
    if config.swarm.fully_connected:
        return "whether criticality helps cannot be told, since a fully connected swarm has no critical point"
    sweep = summary.get("sweep")
    if not sweep:
        return "whether criticality helps is not known, since the gate has not been swept"
    if critical_m(sweep, config) is None:
        return (
            "whether criticality helps cannot be told, since no sure critical point is known on these graphs"
        )

    own = next((point for point in sweep["points"] if point["bias"] == 0), None)
    unbiased = own or summary["policies"]["trained"]
    as_it_is = f"{unbiased['success']:.1%} {'as trained' if summary['steps'] else 'with no bias'}"
    near = critical_points(sweep, config)
    critical = own if own and summary["analysis"]["verdict"] == "critical" else next(iter(near), None)
    if critical is None:
        crossing = critical_crossing(sweep, config)
        return _stepped_over(sweep, crossing, as_it_is) if crossing else _missed(sweep)

    away = [point for point in sweep["points"] if point is not critical and point not in near]
    if critical is own:
        return _already_critical(critical, away)
    return _tuned_to_critical(critical, away, unbiased, as_it_is)


def critical_points(sweep: Sweep, config: Config) -> list[SweepPoint]:
    """The points whose m is within the verdict's tolerance of the critical value, the nearest first."""
    level = critical_m(sweep, config)

    def distance(point: SweepPoint) -> float:
        m = point["branching_ratio"]
        return abs(m["value"] - level) if m and level is not None else float("inf")

    return sorted((point for point in sweep["points"] if distance(point) <= M_TOLERANCE), key=distance)


def _tuned_to_critical(
    critical: SweepPoint, away: Sequence[SweepPoint], unbiased: PolicyResult, as_it_is: str
) -> str:
    facts = (
        f"tuned to the critical point (m = {interval(critical['branching_ratio'])}), "
        f"success on {critical['episodes']:,} tasks is {critical['success']:.1%}, against {as_it_is}"
    )
    by_success = swarm_against(unbiased, critical, "success")
    findings = {by_success, swarm_against(unbiased, critical, "efficiency")} - {"unclear"}
    if findings != {by_success}:
        facts += _efficiencies(critical, unbiased)
    if findings == {"higher"}:
        return f"criticality did not help: {facts}"
    if findings != {"lower"}:
        return f"criticality was not shown to help: {facts}"

    # The critical point beats the swarm's own. But so might any louder, or any quieter, swarm.
    if _is_peak(critical, away):
        return f"criticality helped: {facts}, and no quieter or louder swarm does as well"
    rival = _best([point for point in away if _by_efficiency(critical, point) != "higher"])
    if rival is None:
        return f"criticality may help: {facts}, but the sweep does not go far enough to show a peak"
    if rival is unbiased:
        return f"criticality was not shown to help: {facts}"
    return f"criticality itself was not shown to help: {facts}, but it is {_success_at(rival)}"


def _already_critical(own: SweepPoint, away: Sequence[SweepPoint]) -> str:
    facts = f"with no bias ({_m(own)}), success on {own['episodes']:,} tasks is {own['success']:.1%}"
    rival = _best(away)
    if rival is None:
        return f"the sweep cannot say whether criticality helps: {facts}, and no bias took it far from there"
    facts += (
        f", against {_success_at(rival)}, the best away from the critical point{_efficiencies(own, rival)}"
    )
    if _is_peak(own, away):
        return f"criticality helped: {facts}"
    if _by_efficiency(own, rival) == "lower":
        return f"criticality did not help: {facts}"
    return f"criticality was not shown to help: {facts}"


def _stepped_over(sweep: Sweep, crossing: Crossing, as_it_is: str) -> str:
    measured = [point for point in sweep["points"] if point["branching_ratio"]]
    below = [point for point in measured if point["bias"] < crossing["value"]][-1]
    above = next(point for point in measured if point["bias"] >= crossing["value"])
    return (
        "the sweep is too coarse to say whether criticality helps: on the two sides of the critical point, "
        f"success on {below['episodes']:,} tasks is {_success_at(below)} and {_success_at(above)}, "
        f"against {as_it_is}"
    )


def _missed(sweep: Sweep) -> str:
    ratios = [point["branching_ratio"]["value"] for point in sweep["points"] if point["branching_ratio"]]
    cause = "no bias had enough probes, or enough answers to them, to measure m"
    if len(ratios) == 1:
        cause = f"m was measured at only one bias, where it is {ratios[0]:.2f}"
    elif ratios:
        cause = f"it missed the critical point, with m from {min(ratios):.2f} to {max(ratios):.2f}"
    return f"the sweep cannot say whether criticality helps: {cause}"


def _is_peak(critical: SweepPoint, away: Sequence[SweepPoint]) -> bool:
    """Whether E is clearly lower wherever the swarm is not critical, and that was tried on both sides."""
    sides = {point["bias"] > critical["bias"] for point in away}
    return len(sides) == 2 and all(_by_efficiency(critical, point) == "higher" for point in away)


def _by_efficiency(first: SweepPoint, second: SweepPoint) -> Comparison:
    """How one point's E stands against another's. Only differences from bias 0 are paired."""
    compare = swarm_against if first["bias"] == 0 else by_intervals
    return compare(first, second, "efficiency")


def _best(points: Sequence[SweepPoint]) -> SweepPoint | None:
    return max(points, key=lambda point: point["efficiency"], default=None)


def _efficiencies(first: PolicyResult, second: PolicyResult) -> str:
    return f" (efficiency-weighted, {first['efficiency']:.2f} against {second['efficiency']:.2f})"


def _success_at(point: SweepPoint) -> str:
    return f"{point['success']:.1%} at {_m(point)}"


def _m(point: SweepPoint) -> str:
    m = point["branching_ratio"]
    return f"m = {m['value']:.2f}" if m else f"a gate bias of {point['bias']:+g}"
