"""Point the calibrated verdict at processes of known regime, and count what it says."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from critswarm.stats.probing import Spent, first_look_round, further_round
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.reference.relay import simulate
from critswarm.stats.results import CalibrationRow, Estimate, Spread
from critswarm.stats.trace import Trace
from critswarm.stats.verdict import VERDICTS, calibrated_verdict

# The true branching ratios at which a condition is simulated.
_WIDE_RANGE = (0.6, 0.8, 1.0, 1.2, 1.5)
_ONE_OF_EACH_REGIME = (0.8, 1.0, 1.2)
_NEAR_CRITICAL = (0.9, 0.95, 1.05, 1.1)


@dataclass(frozen=True)
class Probing:
    """The settings `eval.probes`, `eval.probe_turns` and `eval.verdict_turns` of a simulated run."""

    probes: int = 500
    probe_turns: int = 10_000
    verdict_turns: int = 400_000


@dataclass(frozen=True)
class Cell:
    """What to simulate for one row of the calibration table."""

    condition: str
    process: RelayProcess
    sizes: tuple[int, ...] = (32, 64, 128, 256)
    episodes: int = 1000
    """At each size, in one sample."""
    probing: Probing | None = None
    """In place of `episodes`: a sample is probed as a run is, until the stopping rule ends it."""
    counted: bool = True
    """Whether the sample lacks the gates' probabilities, so that m must be counted."""

    def at(self, ratios: Sequence[float]) -> list["Cell"]:
        """This condition at each of these branching ratios."""
        return [replace(self, process=replace(self.process, m=m)) for m in ratios]


def calibration_cells() -> list[Cell]:
    """Every row of the calibration table in docs/criticality.md."""
    return [*_probed_cells(), *_fixed_cells()]


def _probed_cells() -> list[Cell]:
    """Samples that the stopping rule ends."""

    def probed(condition: str, process: RelayProcess, counted: bool = False) -> Cell:
        return Cell(f"probed, {condition}", process, probing=Probing(), counted=counted)

    return [
        *probed("equal gates", RelayProcess()).at(_WIDE_RANGE),
        *probed("near m = 1", RelayProcess()).at(_NEAR_CRITICAL),
        *probed("3 neighbours", RelayProcess(degree=3)).at(_ONE_OF_EACH_REGIME),
        *probed("6 neighbours", RelayProcess(degree=6)).at(_ONE_OF_EACH_REGIME),
        *probed("agents vary", RelayProcess(agent_variation=0.25)).at(_ONE_OF_EACH_REGIME),
        *probed("gates near 0 or 1", RelayProcess(agent_variation=0.9)).at(_ONE_OF_EACH_REGIME),
        *probed("tasks vary a little", RelayProcess(task_variation=0.001)).at(_ONE_OF_EACH_REGIME),
        *probed("both vary", RelayProcess(task_variation=0.001, agent_variation=0.25)).at(
            _ONE_OF_EACH_REGIME
        ),
        *probed("tasks vary widely", RelayProcess(task_variation=0.01)).at(_ONE_OF_EACH_REGIME),
        *probed("m counted", RelayProcess(), counted=True).at(_ONE_OF_EACH_REGIME),
        *probed("echoes", RelayProcess(speeches=2)).at(_ONE_OF_EACH_REGIME),
    ]


def _fixed_cells() -> list[Cell]:
    """Samples of a set size, like the trace of another system."""
    return [
        *Cell("degree 3", RelayProcess(degree=3)).at(_WIDE_RANGE),
        *Cell("degree 4", RelayProcess()).at(_WIDE_RANGE),
        *Cell("degree 6", RelayProcess(degree=6)).at(_WIDE_RANGE),
        *Cell("near the critical point", RelayProcess()).at(_NEAR_CRITICAL),
        *Cell("trees cut off at size 24", RelayProcess(max_size=24)).at((1.0, 1.2, 1.5)),
        *Cell("agents may speak twice", RelayProcess(speeches=2)).at(_WIDE_RANGE),
        *Cell("delays of 1 to 4 steps", RelayProcess(max_delay=4)).at(_WIDE_RANGE),
        *Cell("stray roots, 0.02 per agent", RelayProcess(stray_rate=0.02)).at(_WIDE_RANGE),
        *Cell("3 cascades colliding", RelayProcess(roots=3)).at(_WIDE_RANGE),
        *Cell("censored after 10 steps", RelayProcess(steps=10)).at(_ONE_OF_EACH_REGIME),
        *Cell("250 cascades per N", RelayProcess(), episodes=250).at(_ONE_OF_EACH_REGIME),
        *Cell("20 cascades per N", RelayProcess(), episodes=20).at(_WIDE_RANGE),
        *Cell("N = 256 only", RelayProcess(), sizes=(256,)).at(_ONE_OF_EACH_REGIME),
    ]


def calibrate_cell(cell: Cell, repeats: int, seed: int) -> CalibrationRow:
    """How often each verdict comes out in `repeats` samples, and how m and D vary among them."""
    # Keyed by the cell, so that a row is the same whichever other rows are run.
    cell_key = zlib.crc32(f"{cell.condition} {cell.process.m}".encode())
    rng = np.random.default_rng([seed, cell_key])

    results = []
    for repeat in range(repeats):
        trace = _sample(cell, rng, seed=repeat)
        results.append(calibrated_verdict(trace, seed=repeat))

    counts = Counter(result["verdict"] for result in results)
    return CalibrationRow(
        condition=cell.condition,
        m=cell.process.m,
        regime=cell.process.regime,
        verdicts={verdict: counts[verdict] for verdict in VERDICTS},
        branching_ratio=_spread_of_estimates([result["branching_ratio"] for result in results]),
        growth_exponent=_spread_of_estimates([result["growth_exponent"] for result in results]),
        turns=_spread([result["turns"] or 0 for result in results]),
    )


def _sample(cell: Cell, rng: np.random.Generator, seed: int) -> Trace:
    """One sample of the cell. `seed` is that of the verdict's resamples."""

    def play(agents: int, count: int) -> Trace:
        trace = simulate(cell.process, [agents], count, rng, as_probes=True)
        return replace(trace, expected_children=np.full(len(trace), np.nan)) if cell.counted else trace

    probing = cell.probing
    if probing is None:
        return Trace.join([play(agents, cell.episodes) for agents in cell.sizes])

    rounds = []
    for agents in cell.sizes:
        spent = Spent()
        while count := first_look_round(spent, probing.probes, probing.probe_turns):
            rounds.append(play(agents, count))
            spent.probes += count
            spent.turns += int(rounds[-1].turns.sum())
    while counts := further_round(Trace.join(rounds), probing.verdict_turns, seed=seed):
        rounds += [play(agents, count) for agents, count in counts.items()]
    return Trace.join(rounds)


def _spread_of_estimates(estimates: list[Estimate | None]) -> Spread | None:
    """Over the samples in which the quantity could be measured."""
    return _spread([estimate["value"] for estimate in estimates if estimate])


def _spread(values: Sequence[float]) -> Spread | None:
    if not values:
        return None
    sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return Spread(mean=float(np.mean(values)), sd=sd)
