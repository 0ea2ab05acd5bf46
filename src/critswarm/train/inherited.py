"""Mark what a run took over with `--from` as the other run's, where its own settings would have mattered."""

from collections.abc import Collection, Sequence
from typing import NotRequired, cast

from critswarm.runs.identity import MACHINE_SETTINGS
from critswarm.runs.records import PhaseResult

_USED_FROM_PHASE_2 = (
    "loss.mi",
    "loss.mi_cascades",
    "loss.sparsity",
    "train.phase_1_only",
    "train.mixed_agents",
)
_USED_FROM_PHASE_1 = (
    "credit.attribution",
    "credit.leaves",
    "credit.leaf_steps",
    "credit.leaf_similarity",
    "credit.sharpness",
    "credit.all_edges_share",
    "credit.pair_share",
    "credit.joint_causes",
    "faults.agents",
    "faults.messages",
    "faults.best_connected",
    "swarm.communication",
)
USED_AFTER = {0: _USED_FROM_PHASE_1 + _USED_FROM_PHASE_2, 1: _USED_FROM_PHASE_2}
"""For a phase, the settings that leave no mark on a run, in its weights or its logs, until it is over."""
_NO_BEARING = ("eval.", "train.diagnose_", "train.checkpoint_every", "train.keep_checkpoints")
"""The settings that say what is measured or kept, and have no bearing on how a phase goes."""
_MARK = "Inherited from the run "


class InheritedPhase(PhaseResult):
    """A phase's result, which may be that of another run."""

    inherited_from: NotRequired[str]
    """The name of the run that trained and checked it, under other settings."""


def bears_on(phase: int, changed: Collection[str]) -> bool:
    """Whether any of these settings could have changed the course or the result of a phase."""

    def matters(key: str) -> bool:
        if key == "eval.bootstrap":  # The checks use it too.
            return True
        return key not in USED_AFTER.get(phase, ()) and not key.startswith(_NO_BEARING + MACHINE_SETTINGS)

    return any(map(matters, changed))


def marked(sentence: str, run_name: str) -> str:
    """The sentence, led by whose it is. One that a still earlier run passed on keeps that run's name."""
    if sentence.startswith(_MARK):
        return sentence
    return f"{_MARK}{run_name}, whose settings differ. {sentence}"


def marked_phase(result: PhaseResult, run_name: str) -> InheritedPhase:
    return {"inherited_from": run_name, **result, "sentence": marked(result["sentence"], run_name)}


def describe_inherited(phases: Sequence[PhaseResult]) -> str:
    """A sentence on the phases whose results are not this run's own, or nothing."""
    results = cast(Sequence[InheritedPhase], phases)
    numbers = [str(result["phase"]) for result in results if "inherited_from" in result]
    if not numbers:
        return ""
    which = f"phases {', '.join(numbers)}" if len(numbers) > 1 else f"phase {numbers[0]}"
    return f"This run inherited {which} from a run with other settings, and did not repeat that training."
