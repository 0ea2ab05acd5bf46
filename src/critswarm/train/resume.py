"""Find where a run left off, and bring its folder back to that point."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from critswarm.config.load import changed
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.runs.checkpoints import stored_schedule
from critswarm.runs.files import writing
from critswarm.runs.folder import RunFolder
from critswarm.runs.identity import CAPS, changed_settings
from critswarm.train.schedule import PHASES, Schedule


@dataclass(frozen=True)
class Start:
    config: Config
    """As given, but with the step caps that can still take effect."""
    schedule: Schedule
    checkpoint: Path | None = None
    damaged: tuple[Path, ...] = ()

    @classmethod
    def fresh(cls, config: Config) -> "Start":
        schedule = Schedule(warm_step=0)
        schedule.settle(config.train)
        return cls(config, schedule)


def find_start(run: RunFolder, config: Config, note: Callable[[str], None]) -> Start | None:
    """None if the run has ended and has nothing to add. It writes nothing."""
    checkpoint, damaged = run.store.newest_intact()
    for sentence in damaged.values():
        note(sentence)
    ended = run.info["status"] != "running" and all(
        (run.path / n).exists() for n in ("summary.json", "adapter")
    )
    old_caps, caps = run.config.train.phase_steps, list(config.train.phase_steps)
    if checkpoint is None:
        if ended and tuple(caps) == old_caps:
            return None
        if next(run.lines("metrics.jsonl"), None):
            raise UserError(f"{run.path} has no intact checkpoint to go on from. Choose another --out")
        return Start(config, Start.fresh(config).schedule, None, tuple(damaged))
    schedule = Schedule.from_dict(stored_schedule(checkpoint))
    schedule.settle(config.train)
    for phase, old in enumerate(old_caps):
        if caps[phase] != old and (phase < schedule.phase or schedule.finished):
            note(f"Phase {phase} can take no more steps in this run, so its cap stays at {old}.")
            caps[phase] = old
    if ended and schedule.finished and not damaged:
        return None
    return Start(changed(config, {CAPS: caps}), schedule, checkpoint, tuple(damaged))


def rewind(run: RunFolder, start: Start, machine: Mapping[str, Any], note: Callable[[str], None]) -> None:
    """Each change here may be the last before a kill. The same command then makes the rest."""
    schedule, info = start.schedule, run.info
    run.set_status("running")
    if not schedule.finished and (shelf := run.shelve_results()):
        note(f"Training goes on, so the results so far were moved to {shelf}.")
    changes = list(changed_settings(run.config, start.config).values())
    for part, facts in machine.items():
        before = info.get(part, {})
        changes += [f"{k} was {before[k]} and is {v}" for k, v in facts.items() if before.get(k, v) != v]
    records = [f"Resumed at step {schedule.step}, where {'; '.join(changes)}."] if changes else []
    run.rewind(schedule.logged)
    if missing := schedule.logged - sum(1 for _ in run.lines("metrics.jsonl")):
        records.append(f"metrics.jsonl was damaged, and lacks {missing} of its steps.")
    for text in records:
        note(text)
        run.add_note(text)
    with writing(run.path):
        for phase in range(schedule.phase, PHASES):
            run.trace(f"phase-{phase}").unlink(missing_ok=True)
    run.set_config(start.config)
    for checkpoint in start.damaged:
        run.store.set_aside(checkpoint)
    if start.checkpoint:
        where = f"warm-start step {schedule.warm_step}" if schedule.warm_step else f"step {schedule.step}"
        note(f"Resuming from {where}.")
