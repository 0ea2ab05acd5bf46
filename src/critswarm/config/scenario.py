"""A scenario is one concrete choice from the settings that may be lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from critswarm.config.schema import Config


@dataclass(frozen=True)
class Scenario:
    agents: int
    degree: int
    slots: int
    decoys: int
    corpus_tokens: int
    budget: int
    max_turns: int


def scenarios(config: Config, agents: Sequence[int] | None = None) -> list[Scenario]:
    """Every combination of the listed values, so a uniform draw from them draws each setting uniformly."""
    task, swarm = config.task, config.swarm
    return [
        Scenario(
            agents=1 if swarm.solo else n,
            degree=0 if swarm.solo or n == 1 else n - 1 if swarm.fully_connected else degree,
            slots=slots,
            decoys=decoys,
            corpus_tokens=tokens,
            budget=round(budget * (n * task.window if task.budget_unit == "windows" else tokens)),
            max_turns=n * swarm.turns_per_agent,
        )
        for n, degree, slots, decoys, tokens, budget in product(
            agents or swarm.agents, swarm.degree, task.slots, task.decoys, task.corpus_tokens, task.budget
        )
    ]


def phase_scenarios(config: Config, phase: int) -> list[Scenario]:
    if phase == 0:
        tokens = config.train.solo_corpus_tokens
        return [replace(s, agents=1, degree=0, slots=2, corpus_tokens=tokens) for s in scenarios(config)]
    return scenarios(config, config.train.mixed_agents if phase == 3 else None)


def trained_as(config: Config, phase: int) -> int:
    """The phase whose swarm and loss a step of `phase` has."""
    return min(phase, 1) if config.train.phase_1_only else phase


def talks(config: Config) -> bool:
    return config.swarm.communication and not config.swarm.solo


def planned_scenarios(config: Config) -> list[Scenario]:
    """Those that a run plays, in its phases or in its final measurements."""
    planned = scenarios(config)
    planned += [
        s for phase in (0, 3) if config.train.phase_steps[phase] for s in phase_scenarios(config, phase)
    ]
    planned += scenarios(config, config.eval.sizes) if config.eval.size_tasks or config.eval.probes else []
    return list(dict.fromkeys(planned))
