"""How a study's figures are written in the cells of its tables."""

from collections.abc import Mapping, Sequence

from critswarm.runs.report.wording import interval, policy
from critswarm.stats.results import SeedEstimate
from critswarm.study.plan import FaultKind
from critswarm.study.rows import ControlRow, CriterionCounts, PooledOutcome

BLANK = "–"
FAULTS: dict[FaultKind, str] = {
    "agents": "agents lost",
    "messages": "messages lost",
    "best_connected": "best-connected agent lost",
}


def mean(estimate: SeedEstimate | None, style: str, seeds: int | None = None) -> str:
    """A mean and its interval. If it rests on fewer than the row's `seeds`, it says on how many."""
    if estimate is None:
        return BLANK
    return interval(estimate, style) + _in_fewer_seeds(estimate, seeds)


def difference(estimate: SeedEstimate | None, style: str, seeds: int | None = None) -> str:
    """As `mean`, but with a sign unless it rounds to 0, and in percentage points where that has per cent."""
    if estimate is None:
        return BLANK
    text = mean(estimate, style, seeds).replace("%", "")
    rounded = float(text.split()[0])
    return f"+{text}" if rounded > 0 else text


def _in_fewer_seeds(estimate: SeedEstimate, seeds: int | None) -> str:
    return "" if seeds in (None, estimate["seeds"]) else f" in {estimate['seeds']}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def quoted(label: str) -> str:
    """A variant's label for use in a sentence, where its own commas would confuse."""
    return f"“{label}”"


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def seeds(numbers: Sequence[int]) -> str:
    """As in "seeds 0 and 2"."""
    return f"{'seed' if len(numbers) == 1 else 'seeds'} {listed([str(number) for number in numbers])}"


def counts(seeds_by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ×{seeds}" for name, seeds in seeds_by_name.items())


def control(row: ControlRow) -> str:
    text = policy(row["policy"])
    if row["relay_rate"]:
        text += f" at a rate of {row['relay_rate']['value']:.0%}"
    if row["gate_bias"]:
        text += f" of {row['gate_bias']['value']:+z.2f}"
    if row["unmatched"]:
        text += f", not matched in {row['unmatched']}"
    return text


def fault(kind: FaultKind, level: float) -> str:
    lost = FAULTS[kind]
    if kind == "best_connected":
        return lost
    return f"{100 * level:g}% of {lost}"


def criterion(seeds: CriterionCounts) -> str:
    """In how many of the seeds that measured it a criterion was met, and its quantity."""
    measured = seeds["met"] + seeds["not_met"]
    if not measured:
        return "not measured"
    text = f"{seeds['met']} of {measured}"
    if seeds["value"]:
        text += f": {interval(seeds['value'])}"
    return text


def pooled_criterion(outcome: PooledOutcome, meaningful: bool = True) -> str:
    text = {True: "met", False: "not met", None: "not measured"}[outcome["met"]]
    if outcome["value"] is not None:
        text += f": {outcome['value']:z.2f}"
    if outcome["met"] and not meaningful:
        text += ", meaningless"
    return text
