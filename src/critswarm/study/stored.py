"""Bring a run's policy back from its folder."""

from collections.abc import Sequence
from pathlib import Path

from critswarm.backends.protocols import Learner
from critswarm.config.load import Layer, changed, flatten, load_config, read_layers
from critswarm.config.paths import PLUGINS, found_in
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.progress import Progress
from critswarm.runs.checkpoints import stored_schedule
from critswarm.runs.folder import RunFolder
from critswarm.runs.identity import changed_inputs, changed_settings
from critswarm.world import Inputs, World, load_learner, load_world, model_fingerprint

_FIXED = ("model.lora_rank", "model.lora_alpha", "model.lora_targets", "loss.critic_rank")
_TRAINING_ONLY = ("seed", "train.", "loss.", "warm_start.", "log.")


def load_run(path: Path, overrides: Sequence[Layer], progress: Progress) -> tuple[World, Learner]:
    """The latest checkpoint, under the run's settings with `overrides` on top."""
    run = RunFolder.open(path)
    config = _settings(run, overrides)
    checkpoint = _checkpoint(run, progress)
    inputs = Inputs.read(config)
    for sentence in changed_inputs(run, config, inputs.fingerprints()).values():
        progress.note(f"Since the run was trained, {sentence}.")
    world, learner = load_world(config, progress.note, inputs), load_learner(config, progress.note)
    for sentence in changed_inputs(run, config, model_fingerprint(config)).values():
        raise UserError(f"the adapter of {path} cannot be used: {sentence}")
    learner.load(checkpoint)
    return world, learner


def _settings(run: RunFolder, overrides: Sequence[Layer]) -> Config:
    """A run folder may come from anyone, so only the overrides can ask for code to be run."""
    stored = run.config
    values = flatten(stored)
    asked = read_layers(overrides, values)
    if wanted := [
        f"{key}={values[key]}" for key in PLUGINS if values[key] != PLUGINS[key] and key not in asked
    ]:
        raise UserError(
            f"{run.path} was trained with Python code that its folder cannot ask to have run. "
            f"If you trust that code, add: {' '.join(wanted)}"
        )
    values |= {"model.trust_remote_code": False}
    if isinstance(directory := run.info.get("directory"), str):
        values |= found_in(Path(directory), values)
    config = load_config([asked], base=changed(stored, values))
    for key in changed_settings(stored, config):
        if key in _FIXED:
            raise UserError(f"{key} cannot change, because the run's weights depend on it")
        if key.startswith(_TRAINING_ONLY):
            hint = " Use eval.seed for other tasks." if key == "seed" else ""
            raise UserError(f"{key} only affects training, so it would change nothing here.{hint}")
    return config


def _checkpoint(run: RunFolder, progress: Progress) -> Path:
    checkpoint, damaged = run.store.newest_intact()
    running, faults = run.info["status"] == "running", " ".join(damaged.values())
    if checkpoint is None:
        raise UserError(f"{run.path} has no intact checkpoint. {faults}".rstrip(". "))
    if damaged and not running:
        # An earlier policy's results would pass for those of the finished run.
        raise UserError(f"{faults} The command that trained the run rebuilds it from {checkpoint.name}")
    if stored_schedule(checkpoint).get("warm_step") is not None:
        raise UserError(f"{run.path} is still in its warm start")
    if running:
        progress.note(f"{faults} The run has not finished. Using its checkpoint {checkpoint.name}.".lstrip())
    return checkpoint
