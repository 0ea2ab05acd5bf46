"""What in a trace speaks against a verdict that m and D point to, and whether more episodes could lift it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from critswarm.stats.bands import CriticalBand, format_estimate, widened
from critswarm.stats.branching import Branching
from critswarm.stats.results import CriticalPoint, Estimate, Regime, SwarmSize

MIN_EPISODES_FOR_CRITICAL = 100
AMPLE_EPISODES = 1000
"""At each of four sizes, these show that a process is critical even if m must be counted."""

_MAX_DISTORTED_SHARE = 0.05
_MIN_AGENTS_FOR_CRITICAL = 64
# Of ⟨s²⟩/⟨s⟩ over ⟨s⟩, which is 1 where all cascades have the same size.
_MIN_SPREAD = 1.5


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

    def stands(self, sizes: Sequence[SwarmSize], margin: float) -> bool:
        """Whether the share at some size is above the limit by `margin` times what chance could give."""
        limit = _MAX_DISTORTED_SHARE
        excess = margin * 1.96 * math.sqrt(limit * (1 - limit))
        return any(size[self.share] > limit + excess / math.sqrt(size["episodes"]) for size in sizes)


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
_DISTORTIONS = (_CENSORING, _REPEATS, _CROWDING)


def cautions(sizes: Sequence[SwarmSize]) -> list[str]:
    """A sentence on each thing that may distort m or D at these sizes."""
    sentences = [distortion.caution(sizes) for distortion in _DISTORTIONS]
    return [sentence for sentence in sentences if sentence]


def objection(regime: Regime, branching: Branching, m_band: CriticalBand) -> str | None:
    """A sentence on why m and D cannot be trusted where both point to this regime, or None if they can."""
    assert branching.branching_ratio and branching.new_speaker_ratio
    if regime == "subcritical":
        return _objection_to_subcritical(branching.measured_sizes, branching.branching_ratio, m_band)
    if regime == "critical":
        return _objection_to_critical(branching.measured_sizes)
    return _objection_to_supercritical(branching.new_speaker_ratio, m_band)


def open_regimes(branching: Branching, critical: CriticalPoint, margin: float = 1.0) -> set[Regime]:
    """The verdicts that more episodes at the same swarm sizes could still give.

    A value is ruled out if it lies outside its 95% interval, widened `margin` times.
    """
    m = branching.branching_ratio
    growth = branching.growth_exponent
    sizes = branching.by_size
    if len(sizes) < 2 or (m is None and sizes[-1]["episodes"] >= AMPLE_EPISODES):
        return set()

    regimes = set[Regime](get_args(Regime))
    m_band = CriticalBand.of_branching_ratio(critical)
    # m is that of the largest size, so it says nothing of the end result until that size is measured.
    if m and branching.new_speaker_ratio and sizes[-1]["moment_ratio"]:
        regimes &= m_band.regimes_within(widened(m, margin))
        if "supercritical" not in m_band.regimes_within(widened(branching.new_speaker_ratio, margin)):
            regimes.discard("supercritical")

    # A small sample may lack the large cascades, and then its interval of D is too narrow as well.
    if growth and min(size["episodes"] for size in sizes) >= MIN_EPISODES_FOR_CRITICAL:
        regimes &= CriticalBand.of_growth_exponent(critical).regimes_within(widened(growth, margin))
        if _is_uniform(sizes[-1]):
            regimes.discard("critical")

    measured = branching.measured_sizes
    if sizes[-1]["agents"] < _MIN_AGENTS_FOR_CRITICAL or any(
        kind.stands(measured, margin) for kind in _DISTORTIONS
    ):
        regimes.discard("critical")
    if _CENSORING.stands(measured, margin):
        regimes.discard("subcritical")
    return regimes


def _objection_to_subcritical(sizes: Sequence[SwarmSize], m: Estimate, m_band: CriticalBand) -> str | None:
    censoring = _CENSORING.caution(sizes)
    if censoring:
        return censoring
    # Agents that another cascade has taken can't relay this one, which lowers m by up to their share.
    lowest_critical_m = m_band.low * (1 - sizes[-1]["busy_share"])
    if m["value"] >= lowest_critical_m:
        return _CROWDING.caution(sizes)
    return None


def _objection_to_critical(sizes: Sequence[SwarmSize]) -> str | None:
    distortions = cautions(sizes)
    if distortions:
        return distortions[0]

    agents = sizes[-1]["agents"]
    if agents < _MIN_AGENTS_FOR_CRITICAL:
        return f"It needs a swarm of {_MIN_AGENTS_FOR_CRITICAL} or more, and the largest has {agents}."

    fewest = min(size["episodes"] for size in sizes)
    if fewest < MIN_EPISODES_FOR_CRITICAL:
        return f"It needs {MIN_EPISODES_FOR_CRITICAL} episodes at each size, and one size has {fewest}."

    if _is_uniform(sizes[-1]):
        return f"The cascades at N = {agents} are all of much the same size, unlike critical ones."
    return None


def _is_uniform(size: SwarmSize) -> bool:
    """Whether the cascades hardly vary. A token handed from agent to agent has m = 1 with no branching."""
    moment_ratio = size["moment_ratio"]
    return moment_ratio is not None and moment_ratio["value"] < _MIN_SPREAD * size["mean_size"]


def _objection_to_supercritical(new_speaker_ratio: Estimate, m_band: CriticalBand) -> str | None:
    # With repeats D is near 1 at the critical point too, so m must decide, and repeats inflate m.
    if m_band.regime(new_speaker_ratio) != "supercritical":
        ratio = format_estimate(new_speaker_ratio)
        return f"Without the agents who had already spoken in their cascade, m is only {ratio}."
    return None
