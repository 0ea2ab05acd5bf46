"""Everything that critswarm says about a trace: the calibrated verdict, the classic criteria and the fits."""

import numpy as np

from critswarm.errors import UserError
from critswarm.stats.cascades import Cascades, find_cascades
from critswarm.stats.criteria import Criterion, benefit, outcome, scaling_criteria
from critswarm.stats.reference.graph_reference import GraphReference, critical_point, objection
from critswarm.stats.reference.pass_rates import NoReference, PassRates, pass_rates
from critswarm.stats.results import RANDOM_GRAPH, Analysis, ClassicCriterion, Verdict
from critswarm.stats.scaling import Scaling
from critswarm.stats.trace import Trace
from critswarm.stats.verdict import calibrated_verdict

_ASSUMED_DEGREE = 4


def analyze(
    trace: Trace,
    *,
    probes: Trace | None = None,
    efficiency: tuple[float, float] | None = None,
    bootstrap: int = 100,
    seed: int = 0,
    references: bool = True,
    graphs: GraphReference | None = None,
) -> Analysis:
    """The calibrated verdict, the four classic criteria and the fits behind them.

    The classic criteria and the fits come from `trace`. The calibrated verdict comes from `probes` if
    given. `efficiency` is E with and without communication. `bootstrap` is the number of samples behind
    each fit's p-value, and 0 skips those and the fits' intervals, but not the intervals of m and D.
    `references=False` skips the simulated pass rates. `graphs` is the reference of graphs that are not
    random ones.
    """
    if bootstrap < 0 or seed < 0:
        raise UserError(f"bootstrap and seed must be 0 or more, not {bootstrap} and {seed}")
    first_criterion = benefit(efficiency)

    cascades = find_cascades(trace)
    productive = cascades.where(cascades.productive)
    scaling_of_all = Scaling(cascades, bootstrap=bootstrap, seed=seed, intervals=True)
    scaling_of_productive = Scaling(productive, bootstrap=bootstrap, seed=seed, intervals=True)
    other_criteria = scaling_criteria(scaling_of_productive)
    criteria = {"benefit": first_criterion, **other_criteria}

    rates: PassRates = {}
    if not references:
        note = "The simulated pass rates were skipped."
    elif all(criterion.value is None for criterion in other_criteria.values()):
        note = "No pass rates were simulated, since criteria 2 to 4 could not be measured."
    else:
        rates, note = _simulate_pass_rates(trace, productive, seed)

    trace_verdict = verdict_on_graphs(trace, graphs, seed=seed)
    verdict = trace_verdict if probes is None else verdict_on_graphs(probes, graphs, seed=seed)
    return {
        **verdict,  # type: ignore[typeddict-item]  # mypy wants the optional `all_fragments` too.
        "verdict_from": "trace" if probes is None else "probes",
        "task_episodes": None if probes is None else trace_verdict,
        "broadcasts": len(trace),
        "episodes": len(trace.agents),
        "criteria": _numbered(criteria, rates),
        "outcome": outcome(list(criteria.values())),
        "reference_note": note,
        "scaling": {"productive": scaling_of_productive.as_dict(), "all": scaling_of_all.as_dict()},
    }


def verdict_on_graphs(trace: Trace, graphs: GraphReference | None, *, seed: int = 0) -> Verdict:
    """The calibrated verdict around the graphs' own critical point, withheld where that is in doubt."""
    verdict = calibrated_verdict(trace, seed=seed, critical=critical_point(graphs) or RANDOM_GRAPH)
    reason = objection(graphs, verdict) if graphs else None
    if reason:
        verdict["verdict"] = "inconclusive"
        verdict["reason"] = reason
        verdict["turns_to_decide"] = None
    return verdict


def _numbered(criteria: dict[str, Criterion], rates: PassRates) -> list[ClassicCriterion]:
    return [
        {"number": number, "name": name, **criterion.as_dict(), "reference": rates.get(name)}
        for number, (name, criterion) in enumerate(criteria.items(), 1)
    ]


def _simulate_pass_rates(trace: Trace, productive: Cascades, seed: int) -> tuple[PassRates, str]:
    """The pass rates of simulated swarms like the trace's, and a sentence on what was simulated."""
    counts = {agents: len(group) for agents, group in productive.by_swarm_size().items()}
    given_degrees = {agents: _commonest_degree(trace, agents) for agents in counts}
    degrees = {agents: degree or _ASSUMED_DEGREE for agents, degree in given_degrees.items()}
    try:
        rates = pass_rates(counts, degrees, seed)
    except NoReference as error:
        return {}, f"No pass rates were simulated: {error}."

    listed = ", ".join(str(degree) for degree in sorted(set(degrees.values())))
    if None in given_degrees.values():
        listed += f" ({_ASSUMED_DEGREE} where the trace gives none)"
    note = (
        "Pass rates are for uncensored relay processes with the trace's swarm sizes and numbers of "
        f"productive cascades, on graphs of degree {listed}."
    )
    return rates, note


def _commonest_degree(trace: Trace, agents: int) -> int | None:
    """The graph degree of most episodes at this swarm size, or None if none of them gives its degree."""
    degrees = trace.degree[(trace.agents == agents) & (trace.degree > 0)]
    return int(np.bincount(degrees).argmax()) if len(degrees) else None
