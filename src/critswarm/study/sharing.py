"""Find the phases that runs have in common, so that each is trained once."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from critswarm.config.load import changed, dotted_items, flatten, load_config
from critswarm.config.schema import Config
from critswarm.runs.identity import MACHINE_SETTINGS, STEP_CAPS
from critswarm.study.plan import PlannedRun
from critswarm.train.inherited import USED_AFTER


@dataclass(frozen=True)
class SharedBeginning:
    """A run that ends with phase 0 or 1, for several others to start from."""

    folder: str
    """Where it lies within the study's folder."""
    config: Config
    parent: "SharedBeginning | None"
    """The shorter one that it starts from itself."""


def shared_beginnings(runs: Sequence[PlannedRun]) -> dict[str, SharedBeginning]:
    """For each run that shares a beginning with another, by its name, the longest that it shares."""
    longest: dict[str, SharedBeginning] = {}
    for phase in USED_AFTER:
        for folder, group in _alike_through(phase, runs).items():
            if len(group) < 2:
                continue
            first = group[0]
            beginning = SharedBeginning(folder, _cut_after(phase, first.config), longest.get(first.name))
            for run in group:
                longest[run.name] = beginning
    return longest


def _alike_through(phase: int, runs: Sequence[PlannedRun]) -> dict[str, list[PlannedRun]]:
    """The runs, grouped by the folder of their beginning up to the end of `phase`."""
    groups = defaultdict(list)
    for run in runs:
        trains_by_then = run.config.warm_start.steps or any(run.config.train.phase_steps[: phase + 1])
        if trains_by_then:
            groups[_folder(phase, _cut_after(phase, run.config))].append(run)
    return groups


def _cut_after(phase: int, config: Config) -> Config:
    """The config less its later phases, and with the default for whatever only they or the results use."""

    def unused(key: str) -> bool:
        if key == "eval.bootstrap":  # The diagnostics of training use it too.
            return False
        return key in USED_AFTER[phase] or key.startswith(("log.", "eval."))

    defaults = {key: value for key, value in flatten(load_config()).items() if unused(key)}
    caps = [cap if number <= phase else 0 for number, cap in enumerate(config.train.phase_steps)]
    return changed(config, {**defaults, STEP_CAPS: caps, "eval.probes": 0, "eval.size_tasks": 0})


def _folder(phase: int, config: Config) -> str:
    """A name that depends on the settings that are not at their default, so a newer setting leaves it be."""
    given = dotted_items(config.model_dump(mode="json", exclude_defaults=True))
    settings = {key: value for key, value in given if not key.startswith(MACHINE_SETTINGS)}
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return f"shared/seed-{config.seed}-phase-{phase}-{digest[:12]}"
