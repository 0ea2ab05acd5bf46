"""Bring a run's policy back from its folder."""

from collections.abc import Sequence
from pathlib import Path

from critswarm.backends.protocols import Learner
from critswarm.config.load import flatten, load_config
from critswarm.errors import UserError
from critswarm.progress import Progress
from critswarm.runs.folder import RunFolder
from critswarm.world import World, load_learner, load_world

_FIXED = ("model.name", "model.lora_rank", "model.lora_alpha", "model.lora_targets", "loss.critic_rank")
_TRAINING_ONLY = ("seed", "train.", "loss.", "warm_start.")


def load_run(path: Path, overrides: Sequence[str], progress: Progress) -> tuple[World, Learner]:
    """The latest checkpoint, under the run's settings with `overrides` on top."""
    run = RunFolder.open(path)
    config = load_config(overrides, base=run.config)
    stored, given = flatten(run.config), flatten(config)
    for key in (key for key in given if given[key] != stored[key]):
        if key in _FIXED:
            raise UserError(f"{key} cannot change, because the run's weights depend on it")
        if key.startswith(_TRAINING_ONLY):
            hint = " Use eval.seed for other tasks." if key == "seed" else ""
            raise UserError(f"{key} only affects training, so it would change nothing here.{hint}")
    if not (checkpoints := run.checkpoints()):
        raise UserError(f"{path} has no checkpoint yet")
    if run.info["status"] == "running":
        progress.note(f"The run has not finished. Using its checkpoint {checkpoints[-1].name}.")
    world = load_world(config, progress.note)
    if config.task.corpus == stored["task.corpus"] and world.corpus_sha256 != run.info["corpus_sha256"]:
        progress.note("The corpus is not the text that the run was trained on.")
    learner = load_learner(config, progress.note)
    learner.load(checkpoints[-1])
    return world, learner
