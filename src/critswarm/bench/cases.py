"""The settings that `critswarm bench` times."""

from dataclasses import dataclass

from critswarm.bench.results import Baseline
from critswarm.config.load import load_config
from critswarm.config.schema import Config

_COMMON = ("model.threads=0", "task.matcher=ngram")


@dataclass(frozen=True)
class Case:
    """A config that is compared with some baselines at each size in `swarm.agents`."""

    config: Config
    baselines: tuple[Baseline, ...] = tuple(Baseline)
    scaling_sizes: tuple[int, ...] = ()
    """The swarm sizes at which a whole step of critswarm alone is timed."""
    fewer_repeats: int = 0
    """A long case is timed this many times less than was asked for, but at least once."""


def standard_cases() -> list[Case]:
    """Cases that fit into five minutes on two cores. Such small swarms leave critswarm less to share."""
    quick = (Baseline.GENERATE, Baseline.FORWARD, Baseline.PER_AGENT)
    slow = (Baseline.CONTINUOUS, Baseline.PER_BLOCK)
    return [
        Case(_config("nano", "swarm.agents=8"), (*quick, *slow)),
        Case(_config("nano", "swarm.agents=64"), quick),
        Case(
            _config("small", "swarm.agents=4", "train.group_size=2"),
            (Baseline.LLAMA_SERVER, Baseline.PER_AGENT),
            fewer_repeats=1,
        ),
        Case(_config("nano", "train.group_size=2"), (), scaling_sizes=(256, 4096), fewer_repeats=2),
    ]


def _config(preset: str, *layers: str) -> Config:
    return load_config([preset, *_COMMON, *layers])
