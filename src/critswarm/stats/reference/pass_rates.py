"""How often swarms of known regime pass the classic criteria, given as much data as the user has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from critswarm.errors import UserError
from critswarm.stats.cascades import Cascades, find_cascades
from critswarm.stats.criteria import scaling_criteria
from critswarm.stats.reference.process import RelayProcess
from critswarm.stats.reference.relay import simulate
from critswarm.stats.scaling import Scaling

_RATIOS = {"subcritical": 0.8, "critical": 1.0, "supercritical": 1.2}
_SAMPLES, _FEWEST_SAMPLES = 20, 5
_BOOTSTRAP = 50
_WORK = 12_000_000
_BATCH_SEATS = 2**18


class NoReference(Exception):
    """The trace's swarms cannot be simulated, or not in reasonable time."""


def pass_rates(counts: Mapping[int, int], degrees: Mapping[int, int], seed: int) -> dict[str, dict[str, Any]]:
    """By criterion and regime, how many simulated samples were drawn, could be measured, and passed.

    `counts` and `degrees` give the productive cascades and the graph degree at each swarm size.
    """
    try:
        for agents in counts:
            RelayProcess(degree=degrees[agents]).check_size(agents)
    except UserError as error:
        raise NoReference(str(error)) from error
    # A productive cascade is either large or rare, so each costs about N broadcasts whatever the regime.
    work = sum(
        count * agents * max(1, degrees[agents] / 4, agents / 1000) for agents, count in counts.items()
    )
    samples = min(_SAMPLES, int(_WORK / work))
    if samples < _FEWEST_SAMPLES:
        raise NoReference("simulating this many cascades on swarms this large would take too long")

    rates: dict[str, dict[str, Any]] = {}
    for (regime, m), rng in zip(_RATIOS.items(), np.random.default_rng(seed).spawn(3), strict=True):
        pools = {
            agents: _productive(RelayProcess(m, degrees[agents]), agents, count * samples, rng)
            for agents, count in counts.items()
        }
        for sample in range(samples):
            parts = [pools[agents].where(sample * n + np.arange(n)) for agents, n in counts.items()]
            scaling = Scaling(Cascades.join(parts), bootstrap=_BOOTSTRAP, seed=sample)
            for name, criterion in scaling_criteria(scaling).items():
                empty = {"m": m, "samples": samples, "measured": 0, "passed": 0}
                tally = rates.setdefault(name, {}).setdefault(regime, empty)
                tally["measured"] += criterion.met is not None
                tally["passed"] += criterion.met is True
    return rates


def _productive(process: RelayProcess, agents: int, count: int, rng: np.random.Generator) -> Cascades:
    """At least `count` cascades that reached the reporter."""
    found = []
    while count > 0:
        cascades = find_cascades(simulate(process, [agents], max(1, _BATCH_SEATS // agents), rng))
        found.append(cascades.where(cascades.productive))
        count -= len(found[-1])
    return Cascades.join(found)
