"""What the presets gave in earlier releases, so that the command that started a run still resumes it."""

from critswarm.config.load import Flat, flatten, load_config
from critswarm.config.schema import Config

_FORMER_VALUES: Flat = {
    "train.check_cascades": 0,
    "train.diagnose_episodes": 32,
    "eval.controls": ["untrained", "no_comm", "flood", "gossip", "hub"],
    "eval.size_tasks": 20,
    "eval.probes": 500,
    "eval.verdict_turns": 0,
    "eval.sweep_biases": [],
    "eval.sweep_tasks": 0,
    "eval.gate_tasks": 0,
}
"""Each setting whose value in the nano preset has moved, or that is newer, with the value that it had."""
_FORMER_UNLESS_SET: Flat = {"train.phase_steps": [20, 20, 80, 8]}
"""The same, for settings that a resumed run may change. Any value but the preset's is the user's own."""


def former_values(stored: Config, given: Config) -> Flat:
    """The stored settings from which `given` may differ only because the presets have moved."""
    old = flatten(stored)
    new = flatten(given)
    preset = flatten(load_config(["nano"]))
    not_set = {key: value for key, value in _FORMER_UNLESS_SET.items() if new[key] == preset[key]}
    return {key: value for key, value in (_FORMER_VALUES | not_set).items() if old[key] == value != new[key]}
