"""The four classic criteria of criticality, and the two like them that end training phases.

They are a benefit from talk, a power law of sizes, the scaling relation, and a collapse across swarm sizes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from critswarm.errors import UserError
from critswarm.stats.cascades import Cascades, find_cascades
from critswarm.stats.results import REJECTION_LEVEL, CriterionResult
from critswarm.stats.scaling import NotMeasured, Scaling
from critswarm.stats.trace import Trace

_MIN_GAIN = 0.25
_MAX_GAP = 0.3
_MAX_RESIDUAL = 0.15
_NEEDS_STEEP_EXPONENTS = "The relation means nothing here: it holds only for exponents above 1."
_NAMED_OUTCOMES: dict[tuple[bool | None, ...], str] = {
    (True, True, True, True): "success",
    (True, False, False, False): "coordination without criticality",
    (False, True, True, True): "criticality without benefit",
    (False, False, False, False): "failure",
}
_STATE_NAMES = {True: "met", False: "not met", None: "not measured"}


@dataclass(frozen=True)
class Criterion:
    """Whether a criterion is met, with the number that it turns on and a sentence for the reader."""

    met: bool | None
    """None where there is too little data to say."""
    value: float | None
    sentence: str

    @classmethod
    def unmeasured(cls, why: str) -> Self:
        return cls(None, None, f"Not measured: {why}.")

    def ruled_out_by(self, peak: str | None) -> Self:
        """Sizes with no tail fail every test of scaling, whatever number it gave or failed to give."""
        if peak is None:
            return self
        cause = f"{peak[0].upper()}{peak[1:]}, which rules this out."
        return replace(self, met=False, sentence=cause if self.value is None else f"{cause} {self.sentence}")

    def as_dict(self) -> CriterionResult:
        return CriterionResult(met=self.met, value=self.value, sentence=self.sentence)


def benefit(efficiency: tuple[float, float] | None) -> Criterion:
    """Classic criterion 1, from E and E with no communication. The value is the relative gain."""
    if efficiency is None:
        return Criterion.unmeasured(
            "it needs E with and without communication: a run with no_comm in eval.controls"
        )
    swarm, silent = map(float, efficiency)
    if not all(math.isfinite(value) and value >= 0 for value in (swarm, silent)):
        raise UserError(f"efficiencies must be finite and not negative, not {swarm} and {silent}")
    sentence = f"E is {swarm:.3f} against {silent:.3f} with no communication (needs {_MIN_GAIN:.0%} more)."
    if silent == 0:
        return Criterion(swarm > 0, None, sentence)
    # Rounding lets a gain of exactly the minimum pass, such as 0.35 over 0.28.
    gain = round(swarm / silent - 1, 12)
    return Criterion(gain >= _MIN_GAIN, gain, sentence)


def scaling_criteria(scaling: Scaling) -> dict[str, Criterion]:
    """Classic criteria 2 to 4, by name."""
    return {
        "power_law": _power_law(scaling, min_exponent=1.3, max_exponent=2.5, min_decades=1.5),
        "scaling_relation": _scaling_relation(scaling).ruled_out_by(scaling.peak),
        "collapse": _collapse(scaling),
    }


def outcome(criteria: Sequence[Criterion]) -> str:
    """The name of the pattern that the four criteria make, or the pattern itself."""
    states = tuple(criterion.met for criterion in criteria)
    if states in _NAMED_OUTCOMES:
        return _NAMED_OUTCOMES[states]
    parts = []
    for state, name in _STATE_NAMES.items():
        numbers = [str(number) for number, met in enumerate(states, 1) if met is state]
        if numbers:
            parts.append(f"{', '.join(numbers)} {name}")
    return "; ".join(parts)


def productive_slope(trace: Trace, *, bootstrap: int = 100, seed: int = 0) -> Criterion:
    """Phase 2: productive sizes have a log-log slope in [−3, −1] over a decade or more, with p ≥ 0.1."""
    scaling = Scaling(_productive_cascades(trace), bootstrap=bootstrap, seed=seed)
    criterion = _power_law(scaling, min_exponent=1, max_exponent=3, min_decades=1)
    exponent = criterion.value
    return replace(criterion, value=-exponent) if exponent else criterion


def productive_collapse(trace: Trace) -> Criterion:
    """Phase 3: productive sizes collapse across swarm sizes with a residual below 0.15."""
    return _collapse(Scaling(_productive_cascades(trace)))


def _productive_cascades(trace: Trace) -> Cascades:
    cascades = find_cascades(trace)
    return cascades.where(cascades.productive)


def _power_law(
    scaling: Scaling, *, min_exponent: float, max_exponent: float, min_decades: float
) -> Criterion:
    """Sizes follow a power law. The value is τ_s. The costly p-value is found only if all else holds."""
    fit = scaling.size
    if isinstance(fit, NotMeasured):
        return Criterion.unmeasured(fit.reason).ruled_out_by(scaling.peak)
    found = (
        f"τ_s is {fit.exponent:z.2f} (needs {min_exponent} to {max_exponent}) "
        f"over {fit.decades:.2f} decades (needs {min_decades}), "
        f"from {fit.n_tail:,} cascades at N = {scaling.agents}"
    )
    in_range = min_exponent <= fit.exponent <= max_exponent and fit.decades >= min_decades
    if scaling.peak or not in_range:
        return Criterion(False, fit.exponent, f"{found}.").ruled_out_by(scaling.peak)

    tested = scaling.tested_size
    if isinstance(tested, NotMeasured):
        return Criterion(None, fit.exponent, f"{found}, but p is not measured: {tested.reason}.")
    if tested.p_value is None:
        return Criterion(None, fit.exponent, f"{found}, but p needs a bootstrap of 100 or more.")
    test = f"p = {tested.p_value:.2f} from {tested.bootstrap} samples (needs {REJECTION_LEVEL})"
    return Criterion(tested.p_value >= REJECTION_LEVEL, fit.exponent, f"{found}, with {test}.")


def _scaling_relation(scaling: Scaling) -> Criterion:
    """Mean size grows with duration as the two exponents predict. The value is the gap."""
    relation = scaling.relation
    if isinstance(relation, NotMeasured):
        size = scaling.size
        if not isinstance(size, NotMeasured) and size.exponent <= 1:
            return Criterion(False, None, f"τ_s is {size.exponent:z.2f}. {_NEEDS_STEEP_EXPONENTS}")
        return Criterion.unmeasured(relation.reason)
    gap = relation["gap"]
    sentence = (
        f"γ_s is {relation['slope']:z.2f} and (α−1)/(τ_s−1) is {relation['predicted']:z.2f}: "
        f"a gap of {gap:.2f} (needs less than {_MAX_GAP})."
    )
    if not relation["applies"]:
        return Criterion(False, gap, f"{sentence} {_NEEDS_STEEP_EXPONENTS}")
    return Criterion(gap < _MAX_GAP, gap, sentence)


def _collapse(scaling: Scaling) -> Criterion:
    """The size distributions at several N fall on one curve. The value is the residual."""
    collapse = scaling.collapse
    peak = scaling.peak if scaling.swarm_sizes > 1 else None
    if isinstance(collapse, NotMeasured):
        if collapse.enough_data:
            return Criterion(False, None, "No scaling makes the size curves overlap.").ruled_out_by(peak)
        return Criterion.unmeasured(collapse.reason).ruled_out_by(peak)
    residual = collapse["residual"]
    sentence = (
        f"The residual is {residual:.3f} (needs less than {_MAX_RESIDUAL}) "
        f"over {len(collapse['curves'])} swarm sizes, at 1/σ = {collapse['cutoff_exponent']:.2f}."
    )
    unscaled = collapse["unscaled_residual"]
    if unscaled is not None and unscaled < _MAX_RESIDUAL:
        sentence += f" It would pass with no scaling by N at all ({unscaled:.3f})."
    return Criterion(residual < _MAX_RESIDUAL, residual, sentence).ruled_out_by(peak)
