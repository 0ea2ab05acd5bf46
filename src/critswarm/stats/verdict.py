"""The calibrated verdict: whether a trace is subcritical, critical or supercritical, if its data can say.

The branching ratio m and the growth exponent D must point to the same regime, and nothing in the trace may
give cause to distrust them. docs/criticality.md says how each limit was chosen and how it performs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from critswarm.stats.branching import Branching, measure_branching
from critswarm.stats.results import (
    RANDOM_GRAPH,
    CriticalPoint,
    Estimate,
    Regime,
    SwarmSize,
    Verdict,
    VerdictName,
)
from critswarm.stats.trace import Trace

VERDICTS: tuple[VerdictName, ...] = get_args(VerdictName)
M_TOLERANCE = 0.12
"""How far from its critical value a branching ratio may lie and still count as critical."""

_D_TOLERANCE = 1 / 6
_MAX_DISTORTED_SHARE = 0.05
_MIN_EPISODES_FOR_CRITICAL = 100
_MIN_AGENTS_FOR_CRITICAL = 64
_AMPLE_EPISODES = 1000
# Of ⟨s²⟩/⟨s⟩ over ⟨s⟩, which is 1 where all cascades have the same size.
_MIN_SPREAD = 1.5


@dataclass(frozen=True)
class _CriticalBand:
    """The values of m or of D that count as critical."""

    symbol: str
    critical: float
    tolerance: float

    @property
    def low(self) -> float:
        return self.critical - self.tolerance

    @property
    def high(self) -> float:
        return self.critical + self.tolerance

    def regime(self, estimate: Estimate) -> Regime | None:
        """The regime that an estimate points to, or None if it straddles an edge of the band."""
        if self.low <= estimate["low"] and estimate["high"] <= self.high:
            return "critical"
        if estimate["value"] < self.low and estimate["high"] < self.critical:
            return "subcritical"
        if estimate["value"] > self.high and estimate["low"] > self.critical:
            return "supercritical"
        return None

    def describe(self, estimate: Estimate) -> str:
        """A clause on where an estimate lies."""
        position = {
            "critical": "is inside",
            "subcritical": "is below",
            "supercritical": "is above",
            None: "straddles an edge of",
        }[self.regime(estimate)]
        band = f"the critical band ({self.low:.2f} to {self.high:.2f})"
        return f"{self.symbol} = {_format(estimate)} {position} {band}"


@dataclass(frozen=True)
class _Distortion:
    """Something in a trace that distorts m or D, once it affects too large a share at any swarm size."""

    share: Literal["censored_share", "repeat_share", "crowded_share"]
    explanation: str

    def caution(self, sizes: Sequence[SwarmSize]) -> str | None:
        """A sentence on the worst swarm size, or None if all are within the limit."""
        worst = max(sizes, key=lambda size: size[self.share], default=None)
        if worst is None or worst[self.share] <= _MAX_DISTORTED_SHARE:
            return None
        return f"At N = {worst['agents']}, {worst[self.share]:.1%} {self.explanation}"


_CENSORING = _Distortion(
    "censored_share",
    "of cascades were cut off while alive, which lowers D: let the episodes run until silence.",
)
_REPEATS = _Distortion(
    "repeat_share",
    "of broadcasts come from an agent who had already spoken in that cascade, which raises D.",
)
_CROWDING = _Distortion(
    "crowded_share",
    "of episodes have several roots, whose cascades block and join each other and distort m and D: "
    "start one cascade per episode.",
)


def calibrated_verdict(trace: Trace, *, seed: int = 0, critical: CriticalPoint = RANDOM_GRAPH) -> Verdict:
    """The verdict with its reason, m, D and the statistics at each N. Its bands centre on `critical`."""
    branching = measure_branching(trace, seed)
    verdict, reason = _judge(branching, critical)
    cascades = sum(size["cascades"] for size in branching.by_size)
    censored = sum(size["censored_share"] * size["cascades"] for size in branching.by_size)
    return Verdict(
        verdict=verdict,
        reason=reason,
        branching_ratio=branching.branching_ratio,
        growth_exponent=branching.growth_exponent,
        censored_share=censored / cascades if cascades else None,
        cautions=_cautions(branching.by_size),
        by_size=branching.by_size,
    )


def _judge(branching: Branching, critical: CriticalPoint) -> tuple[VerdictName, str]:
    """The verdict, and why."""
    m = branching.branching_ratio
    growth = branching.growth_exponent
    if m is None or growth is None:
        return "inconclusive", " ".join(branching.missing)

    m_band = _CriticalBand("m", critical["branching_ratio"], M_TOLERANCE)
    growth_band = _CriticalBand("D", critical["growth_exponent"], _D_TOLERANCE)
    evidence = f"{m_band.describe(m)}, and {growth_band.describe(growth)}."
    regime = m_band.regime(m)
    growth_regime = growth_band.regime(growth)
    cautions = _cautions(branching.measured_sizes)
    if regime is None or growth_regime is None:
        cause = cautions[0] if cautions else _advice_on_sample_size(branching.measured_sizes)
        return "inconclusive", f"{evidence} {cause}"
    if regime != growth_regime:
        return "inconclusive", " ".join([evidence, "The two disagree.", *cautions[:1]])

    if regime == "subcritical":
        objection = _objection_to_subcritical(branching.measured_sizes, m, m_band)
    elif regime == "critical":
        objection = _objection_to_critical(branching.measured_sizes)
    else:
        objection = _objection_to_supercritical(branching.new_speaker_ratio, m_band)
    if objection:
        return "inconclusive", f"{evidence} That looks {regime}, but cannot be trusted. {objection}"

    if regime == "critical" and not m["low"] <= m_band.critical <= m["high"]:
        evidence += (
            f" The interval of m excludes {m_band.critical:.3g}, "
            "so this may be near the critical point and not on it."
        )
    return regime, evidence


def _cautions(sizes: Sequence[SwarmSize]) -> list[str]:
    sentences = [distortion.caution(sizes) for distortion in (_CENSORING, _REPEATS, _CROWDING)]
    return [sentence for sentence in sentences if sentence]


def _advice_on_sample_size(sizes: Sequence[SwarmSize]) -> str:
    fewest = min(size["episodes"] for size in sizes)
    if fewest >= _AMPLE_EPISODES:
        return "The process may lie near that edge; more episodes, or larger swarms, would tell."
    return (
        f"Showing criticality takes about {_AMPLE_EPISODES:,} episodes at each of four sizes; "
        f"the fewest here is {fewest}."
    )


def _objection_to_subcritical(sizes: Sequence[SwarmSize], m: Estimate, m_band: _CriticalBand) -> str | None:
    censoring = _CENSORING.caution(sizes)
    if censoring:
        return censoring
    # Agents that another cascade has taken can't relay this one, which lowers m by up to their share.
    lowest_critical_m = m_band.low * (1 - sizes[-1]["busy_share"])
    if m["value"] >= lowest_critical_m:
        return _CROWDING.caution(sizes)
    return None


def _objection_to_critical(sizes: Sequence[SwarmSize]) -> str | None:
    cautions = _cautions(sizes)
    if cautions:
        return cautions[0]

    fewest = min(size["episodes"] for size in sizes)
    if fewest < _MIN_EPISODES_FOR_CRITICAL:
        return f"It needs {_MIN_EPISODES_FOR_CRITICAL} episodes at each size, and one size has {fewest}."

    largest = sizes[-1]
    agents = largest["agents"]
    if agents < _MIN_AGENTS_FOR_CRITICAL:
        return f"It needs a swarm of {_MIN_AGENTS_FOR_CRITICAL} or more, and the largest has {agents}."

    # A token handed from agent to agent has m = 1 with no branching at all.
    moment_ratio = largest["moment_ratio"]
    if moment_ratio and moment_ratio["value"] < _MIN_SPREAD * largest["mean_size"]:
        return f"The cascades at N = {agents} are all of much the same size, unlike critical ones."
    return None


def _objection_to_supercritical(new_speaker_ratio: Estimate | None, m_band: _CriticalBand) -> str | None:
    # With repeats D is near 1 at the critical point too, so m must decide, and repeats inflate m.
    if new_speaker_ratio and m_band.regime(new_speaker_ratio) != "supercritical":
        ratio = _format(new_speaker_ratio)
        return f"Without the agents who had already spoken in their cascade, m is only {ratio}."
    return None


def _format(estimate: Estimate) -> str:
    return f"{estimate['value']:z.2f} [{estimate['low']:z.2f}, {estimate['high']:z.2f}]"
