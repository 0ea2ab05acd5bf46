"""The commands that the page offers for a part that is missing, or that has too little data."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from critswarm.config.paths import named_plugins
from critswarm.runs.report.material import Material, Sample

EVERY_PHASE = "'train.phase_steps=[20,20,100,12]'"
"""A setting under which no phase is skipped."""
_EXAMPLE_RUN = "runs/nano"
TRAIN_EXAMPLE = f"critswarm train nano --out {_EXAMPLE_RUN}"
SWEEP_EXAMPLE = f"{TRAIN_EXAMPLE} && critswarm sweep {_EXAMPLE_RUN}"


def quoted_path(path: Path) -> str:
    """A path as one word of a command, which no command can take for an option."""
    text = str(path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def source_path(material: Material) -> str:
    """The run or trace as commands spell it. A page that is mailed should not give away a home folder."""
    return quoted_path(Path(material.name) if material.source.is_absolute() else material.source)


def train(material: Material, *settings: str) -> str:
    """Train the rest of this run or, if it has ended, another with `settings` changed."""
    if material.config is None:
        return TRAIN_EXAMPLE
    path = source_path(material)
    if material.running:
        return f"critswarm train {path}/config.toml --out {path}"
    return " ".join([f"critswarm train {path}/config.toml", *settings, "--out NEW"])


def reopen(material: Material, verb: str) -> str:
    """`eval` or `sweep` on this run. They run no code that their own command line does not name."""
    code = []
    if material.config:
        code = [f"{key}={spec}" for key, spec in named_plugins(material.config).items()]
        if material.config.model.trust_remote_code:
            code.append("model.trust_remote_code=true")
    return " ".join(["critswarm", verb, source_path(material), *map(shlex.quote, code)])


def sweep(material: Material, biases: Iterable[float] = ()) -> str:
    """Sweep this run, and write its report again."""
    listed = ",".join(f"{bias:z.3g}" for bias in biases)
    option = f" --biases={listed}" if listed else ""
    return f"{reopen(material, 'sweep')}{option} && critswarm report {source_path(material)}"


def more_cascades(material: Material, sample: Sample | None = None) -> str:
    """Give the fits to a sample, by default the latest, more to go on. Only its author can extend a trace."""
    config = material.config
    if config is None:
        return ""
    if sample and sample.name == "before":
        return train(material, f"train.diagnose_episodes={max(250, 4 * config.train.diagnose_episodes)}")
    tasks = max(1000, 4 * config.eval.tasks)
    size_tasks = max(250, 4 * config.eval.size_tasks)
    return train(material, f"eval.tasks={tasks}", f"eval.size_tasks={size_tasks}")


def more_probes(material: Material) -> str:
    """Give the verdict more probes, and a second swarm size if it has only one."""
    if material.config is None:
        return ""
    settings = ["eval.probes=1000", "eval.probe_turns=10000000"]
    smallest, *larger = sorted(set(material.config.eval.sizes))
    if not larger:
        settings.append(f"'eval.sizes=[{smallest},{2 * smallest}]'")
    return train(material, *settings)
