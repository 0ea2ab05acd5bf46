"""The values of m and of D that count as critical, and where an estimate lies against them."""

from dataclasses import dataclass

from critswarm.stats.results import CriticalPoint, Estimate, Regime

M_TOLERANCE = 0.12
"""How far from its critical value a branching ratio may lie and still count as critical."""
_D_TOLERANCE = 1 / 6


@dataclass(frozen=True)
class CriticalBand:
    """The values of m or of D that count as critical."""

    symbol: str
    critical: float
    tolerance: float

    @classmethod
    def of_branching_ratio(cls, point: CriticalPoint) -> "CriticalBand":
        return cls("m", point["branching_ratio"], M_TOLERANCE)

    @classmethod
    def of_growth_exponent(cls, point: CriticalPoint) -> "CriticalBand":
        return cls("D", point["growth_exponent"], _D_TOLERANCE)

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

    def regimes_within(self, estimate: Estimate) -> set[Regime]:
        """The regimes of all the values in an estimate's interval."""
        regimes = set[Regime]()
        if estimate["low"] < self.low:
            regimes.add("subcritical")
        if estimate["low"] <= self.high and estimate["high"] >= self.low:
            regimes.add("critical")
        if estimate["high"] > self.high:
            regimes.add("supercritical")
        return regimes

    def describe(self, estimate: Estimate) -> str:
        """A clause on where an estimate lies."""
        position = {
            "critical": "is inside",
            "subcritical": "is below",
            "supercritical": "is above",
            None: "straddles an edge of",
        }[self.regime(estimate)]
        band = f"the critical band ({self.low:.2f} to {self.high:.2f})"
        return f"{self.symbol} = {format_estimate(estimate)} {position} {band}"


def widened(estimate: Estimate, factor: float) -> Estimate:
    """The estimate with each end of its interval that many times as far from its value."""
    value = estimate["value"]
    return Estimate(
        value=value,
        low=value - factor * (value - estimate["low"]),
        high=value + factor * (estimate["high"] - value),
    )


def format_estimate(estimate: Estimate) -> str:
    return f"{estimate['value']:z.2f} [{estimate['low']:z.2f}, {estimate['high']:z.2f}]"
