"""Start a run from another run's checkpoint, under settings of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from critswarm.backends.protocols import Learner
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.runs.checkpoints import fault, stored_schedule
from critswarm.runs.files import writing
from critswarm.runs.folder import LOGS, RunFolder
from critswarm.runs.identity import FIXED, changed_inputs, changed_settings
from critswarm.train.schedule import Schedule


@dataclass(frozen=True)
class Origin:
    run: RunFolder
    checkpoint: Path

    @classmethod
    def open(cls, path: Path, config: Config) -> "Origin":
        """`path` is a checkpoint, or a run folder for its newest one."""
        if (path := path.absolute()).parent.name == "checkpoints":
            run = RunFolder.open(path.parent.parent)
        else:
            run = RunFolder.open(path)
            if not run.checkpoints():
                raise UserError(f"--from: {run.path} has no checkpoint")
            path = run.checkpoints()[-1]
        if cause := fault(path):
            raise UserError(f"--from: {path} is not an intact checkpoint: {cause}")
        if stored_schedule(path).get("warm_step") is not None:
            raise UserError(f"--from: {path} is from the middle of a warm start")
        stored = run.config
        for key, change in changed_settings(stored, config).items():
            other_form = key == "loss.mi_form" and stored.mi_form != config.mi_form
            if key in FIXED or key.startswith("warm_start.") or other_form:
                raise UserError(f"--from: {change}, but the checkpoint depends on it")
        return cls(run, path)

    def check_model(self, config: Config, fingerprints: Mapping[str, Any]) -> None:
        if change := changed_inputs(self.run, config, fingerprints).get("model.name"):
            raise UserError(f"--from: {self.run.path} cannot be used: {change}")

    def copy_into(self, run: RunFolder, config: Config, learner: Learner) -> Schedule:
        """The learner must hold the checkpoint. That is saved last: until then the copy can start again."""
        schedule = Schedule.from_dict(stored_schedule(self.checkpoint))
        schedule.settle(config.train)
        schedule.good = schedule.checkpoint_name
        for log in (name for name in LOGS if (self.run.path / name).exists()):
            run.set_lines(log, (line for line in self.run.lines(log) if line["step"] <= schedule.logged))
        for name in (f"phase-{phase}" for phase in range(schedule.phase)):
            if self.run.trace(name).exists():
                with writing(run.path):
                    run.trace(name).parent.mkdir(exist_ok=True)
                    run.trace(name).write_bytes(self.run.trace(name).read_bytes())
        changes = "; ".join(changed_settings(self.run.config, config).values())
        run.add_note(
            f"The first {schedule.step} steps are those of the run {self.run.path.name}."
            + (f" From there on, {changes}." if changes else "")
        )
        run.store.save(schedule.checkpoint_name, schedule.as_dict(), learner.save)
        return schedule
