"""Is this the run that the folder holds? Settings are compared by value, and files by their contents."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from critswarm.config.load import flatten
from critswarm.config.paths import PLUGINS
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.runs.folder import RunFolder

CAPS = "train.phase_steps"
FREE = ("log.", "ray.", "tinker.", "model.device", "model.threads", "model.cache_mb", "model.batch_tokens")
"""These fit a run to a machine. They change its numbers by rounding at most."""
FIXED = (
    "backend",
    "model.lora_rank",
    "model.lora_alpha",
    "model.lora_targets",
    "model.adapters",
    "loss.critic_rank",
)
"""A checkpoint fits no other value of these."""
_SHOWN_FILES = 5


def changed_settings(stored: Config, given: Config) -> dict[str, str]:
    old, new = flatten(stored), flatten(given)
    return {key: f"{key} was {old[key]!r} and is {new[key]!r}" for key in new if old[key] != new[key]}


def check_settings(run: RunFolder, config: Config) -> None:
    stored = run.config
    old, new = flatten(stored), flatten(config)

    def allowed(key: str) -> bool:
        if key == CAPS:
            return all(after >= before for before, after in zip(old[key], new[key], strict=True))
        if key in PLUGINS:
            return PLUGINS[key] not in (old[key], new[key])
        moved_model = key == "model.name" and os.path.isdir(new[key])  # noqa: PTH112
        return key.startswith(FREE) or key == "task.corpus" or moved_model

    if changes := [text for key, text in changed_settings(stored, config).items() if not allowed(key)]:
        raise UserError(
            f"{run.path} holds a different run: {'; '.join(changes)}. "
            f"Choose another --out, or resume with its own settings, which are in {run.path / 'config.toml'}"
        )


def check_inputs(run: RunFolder, config: Config, fingerprints: Mapping[str, Any]) -> None:
    if changes := changed_inputs(run, config, fingerprints):
        raise UserError(
            f"{run.path} holds a different run: {'; '.join(changes.values())}. Choose another --out"
        )


def changed_inputs(run: RunFolder, config: Config, fingerprints: Mapping[str, Any]) -> dict[str, str]:
    """A sentence for each setting whose files do not hold what the run was trained with."""
    info, changes = run.info, {}

    def differs(name: str) -> bool:
        return name in fingerprints and name in info and fingerprints[name] != info[name]

    if differs("corpus_sha256"):
        how = "; ".join(_corpus_changes(run, config, fingerprints["corpus_files"]))
        changes["task.corpus"] = "the text of task.corpus has changed" + (f" ({how})" if how else "")
    # A service restores a checkpoint onto the model that it was trained on, whichever is asked for.
    known = [[facts.get(key) for key in ("model_sha256", "service_model")] for facts in (info, fingerprints)]
    if all(map(any, known)) and known[0] != known[1]:
        changes["model.name"] = (
            f"the weights of model.name = {config.model.name} are not those it was trained on"
        )
    for key, sha256 in fingerprints.get("code_sha256", {}).items():
        if info.get("code_sha256", {}).get(key) != sha256:
            changes[key] = f"the code of {key} = {flatten(config)[key]} has changed"
    return changes


def _corpus_changes(run: RunFolder, config: Config, files: Mapping[str, str]) -> Iterator[str]:
    stored, before = run.config, run.info.get("corpus_files", {})
    if stored.task.corpus != config.task.corpus:
        yield changed_settings(stored, config)["task.corpus"]
    elif not config.task.corpus:
        yield f"the built-in corpus comes with Python, and the run used {run.info['versions'].get('python')}"
    elif before and files:
        for how, names in (
            ("edited", [name for name in files if before.get(name, files[name]) != files[name]]),
            ("new", [name for name in files if name not in before]),
            ("gone", [name for name in before if name not in files]),
        ):
            if names:
                more = f" and {len(names) - _SHOWN_FILES} more" * (len(names) > _SHOWN_FILES)
                yield f"{how}: {', '.join(names[:_SHOWN_FILES])}{more}"
