"""One way to do one stage of a training step."""

from collections.abc import Callable
from dataclasses import dataclass, field

from critswarm.bench.meters import Reading, Work
from critswarm.bench.results import Settings, Stage


@dataclass(frozen=True)
class Contender:
    """A baseline that is ready to be timed."""

    stage: Stage
    work: Work
    meter: Callable[[Work], Reading]
    """Runs the work, and counts what it uses."""
    settings: Settings = field(default_factory=Settings)
    """What was chosen to make it fastest."""


class Unavailable(Exception):
    """A baseline cannot run here. The message says why."""
