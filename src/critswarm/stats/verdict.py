"""The calibrated verdict: whether a trace is subcritical, critical or supercritical, if its data can say.

The branching ratio m and the growth exponent D must point to the same regime, and nothing in the trace may
give cause to distrust them. docs/criticality.md says how each limit was chosen and how it performs.
"""

import math
from collections.abc import Sequence
from typing import get_args

from critswarm.stats.bands import M_TOLERANCE as M_TOLERANCE
from critswarm.stats.bands import CriticalBand
from critswarm.stats.branching import Branching, measure_branching
from critswarm.stats.objections import AMPLE_EPISODES, cautions, objection, open_regimes
from critswarm.stats.results import RANDOM_GRAPH, CriticalPoint, SwarmSize, Verdict, VerdictName
from critswarm.stats.trace import Trace

VERDICTS: tuple[VerdictName, ...] = get_args(VerdictName)

# This many times the turns halve an interval.
_BUDGET_GROWTH = 4


def calibrated_verdict(trace: Trace, *, seed: int = 0, critical: CriticalPoint = RANDOM_GRAPH) -> Verdict:
    """The verdict with its reason, m, D and the statistics at each N. Its bands centre on `critical`."""
    branching = measure_branching(trace, seed)
    verdict, reason = judge(branching, critical)
    sizes = branching.by_size
    turns = sum(size["turns"] for size in sizes) if len(trace) and trace.turns.all() else None

    turns_to_decide = None
    if verdict == "inconclusive" and turns:
        reason += f" The {len(trace.agents):,} probes took {turns:,} turns"
        if open_regimes(branching, critical):
            turns_to_decide = _ample_budget(sizes)
            reason += f", and {turns_to_decide:,} in all should decide, unless a value lies near its limit."
        else:
            reason += ", and more are unlikely to help."

    cascades = sum(size["cascades"] for size in sizes)
    censored = sum(size["censored_share"] * size["cascades"] for size in sizes)
    return Verdict(
        verdict=verdict,
        reason=reason,
        branching_ratio=branching.branching_ratio,
        branching_ratio_from=branching.source,
        growth_exponent=branching.growth_exponent,
        censored_share=censored / cascades if cascades else None,
        cautions=cautions(branching.measured_sizes) + branching.notes,
        by_size=sizes,
        turns=turns,
        turns_to_decide=turns_to_decide,
    )


def judge(branching: Branching, critical: CriticalPoint) -> tuple[VerdictName, str]:
    """The verdict on these measurements, and why."""
    m = branching.branching_ratio
    growth = branching.growth_exponent
    if m is None or growth is None:
        return "inconclusive", " ".join(branching.missing)

    m_band = CriticalBand.of_branching_ratio(critical)
    growth_band = CriticalBand.of_growth_exponent(critical)
    evidence = f"{m_band.describe(m)}, and {growth_band.describe(growth)}."
    regime = m_band.regime(m)
    growth_regime = growth_band.regime(growth)
    caution = cautions(branching.measured_sizes)[:1]
    if regime is None or growth_regime is None:
        return "inconclusive", " ".join([evidence, *(caution or _advice_on_sample_size(branching))])
    if regime != growth_regime:
        return "inconclusive", " ".join([evidence, "The two disagree.", *(caution or _mixture(branching))])

    doubt = objection(regime, branching, m_band)
    if doubt:
        return "inconclusive", f"{evidence} That looks {regime}, but cannot be trusted. {doubt}"

    if regime == "critical" and not m["low"] <= m_band.critical <= m["high"]:
        evidence += (
            f" The interval of m excludes {m_band.critical:.3g}, "
            "so this may be near the critical point and not on it."
        )
    return regime, evidence


def _mixture(branching: Branching) -> list[str]:
    """A sentence on episodes whose own branching ratios differ enough to put them in different regimes."""
    deviation = branching.episode_deviation
    if deviation is None or deviation < M_TOLERANCE / 2:
        return []
    return [
        f"m differs from one episode to the next, with a standard deviation of {deviation:.2f}, "
        "so they are a mixture of regimes, in which the most talkative raise D."
    ]


def _advice_on_sample_size(branching: Branching) -> list[str]:
    """A sentence in episodes, for a trace that does not give its turns."""
    if all("turns" in size for size in branching.by_size):
        return []
    fewest = min(size["episodes"] for size in branching.measured_sizes)
    if fewest >= AMPLE_EPISODES:
        return ["The process may lie near that edge; more episodes, or larger swarms, would tell."]
    takes = "about" if branching.source == "counts" else "up to"
    return [
        f"Showing criticality takes {takes} {AMPLE_EPISODES:,} episodes at each of four sizes; "
        f"the fewest here is {fewest}."
    ]


def _ample_budget(sizes: Sequence[SwarmSize]) -> int:
    """Turns for an ample sample, rounded up to two digits. Probing stops once it decides, so more is safe."""
    spent = sum(size["turns"] for size in sizes)
    ample = sum(AMPLE_EPISODES * size["turns"] // size["episodes"] for size in sizes)
    budget = max(ample, _BUDGET_GROWTH * spent)
    unit: int = 10 ** (len(str(budget)) - 2)
    return math.ceil(budget / unit) * unit
