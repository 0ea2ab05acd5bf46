"""What `critswarm bench` reports. Its JSON is these dicts as they are."""

from collections.abc import Sequence
from enum import StrEnum
from statistics import median
from typing import Literal, TypedDict

Stage = Literal["rollout", "counterfactuals", "learning"]


class Baseline(StrEnum):
    """What critswarm is compared with."""

    GENERATE = "generate"
    CONTINUOUS = "continuous batching"
    LLAMA_SERVER = "llama-server"
    FORWARD = "batched forward"
    PER_BLOCK = "one sequence per block"
    PER_AGENT = "one sequence per agent"


class Seconds(TypedDict):
    """The median time of some runs, and their range."""

    seconds: float
    fastest: float
    slowest: float
    runs: int


class Timing(Seconds):
    """What critswarm, or one baseline, spent on one stage."""

    tokens: int
    """Positions that went through the model, padding included."""
    peak_mb: float
    matmul_share: float
    """The rate of its arithmetic, as a share of the machine's best for large matrix products."""


class ServerSettings(TypedDict):
    """How llama.cpp's server was run."""

    weights: str
    """The type of the weight matrices, such as `q8_0`."""
    flash_attention: bool
    unified_cache: bool
    """Whether the slots' keys and values were in one buffer."""


class Settings(TypedDict, total=False):
    """What was fastest for a baseline. The row of two stages together has none."""

    attention: str
    """transformers' attention implementation."""
    server: ServerSettings


class Row(Settings):
    """One stage of a training step, done by critswarm (`ours`) and by a baseline (`theirs`)."""

    model: str
    agents: int
    group_size: int
    turns: int
    stage: str
    baseline: str
    speedup: float
    ours: Timing
    theirs: Timing


class Skipped(TypedDict):
    """A baseline that could not run."""

    model: str
    agents: int
    baseline: str
    reason: str


class ScalingPoint(TypedDict):
    """A whole step of critswarm alone, at one swarm size."""

    model: str
    agents: int
    group_size: int
    turns: int
    ms_per_turn: float
    runs: int
    peak_mb: float


class BenchResult(TypedDict):
    """The results of all cases."""

    results: list[Row]
    skipped: list[Skipped]
    scaling: list[ScalingPoint]
    machine: dict[str, str | float]
    """The back end's description of itself, with `threads` and `matmul_gflops`."""


def summarise_seconds(runs: Sequence[float]) -> Seconds:
    return Seconds(seconds=median(runs), fastest=min(runs), slowest=max(runs), runs=len(runs))


def with_sampling_total(rows: Sequence[Row]) -> list[Row]:
    """The rows, and after the counterfactuals' their sum with that of transformers' fastest rollout."""
    rollouts = [row for row in rows if row["baseline"] in (Baseline.GENERATE, Baseline.CONTINUOUS)]
    result = []
    for row in rows:
        result.append(row)
        if rollouts and row["stage"] == "counterfactuals":
            result.append(_together(min(rollouts, key=lambda rollout: rollout["speedup"]), row))
    return result


def _together(rollout: Row, counterfactuals: Row) -> Row:
    """The row of two stages that run one after the other."""
    ours = _add(rollout["ours"], counterfactuals["ours"])
    theirs = _add(rollout["theirs"], counterfactuals["theirs"])
    return Row(
        model=rollout["model"],
        agents=rollout["agents"],
        group_size=rollout["group_size"],
        turns=rollout["turns"],
        stage="rollout + counterfactuals",
        baseline=rollout["baseline"],
        speedup=theirs["seconds"] / ours["seconds"],
        ours=ours,
        theirs=theirs,
    )


def _add(first: Timing, second: Timing) -> Timing:
    seconds = first["seconds"] + second["seconds"]
    matmul_seconds = first["matmul_share"] * first["seconds"] + second["matmul_share"] * second["seconds"]
    return Timing(
        seconds=seconds,
        fastest=first["fastest"] + second["fastest"],
        slowest=first["slowest"] + second["slowest"],
        runs=min(first["runs"], second["runs"]),
        tokens=first["tokens"] + second["tokens"],
        peak_mb=max(first["peak_mb"], second["peak_mb"]),
        matmul_share=matmul_seconds / seconds,
    )
