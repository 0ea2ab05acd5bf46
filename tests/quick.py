"""Runs that take a second or two, for tests in which what the model learns is not the point."""

import json
from unittest import mock

from critswarm.config.load import load_config
from critswarm.evaluate import final
from critswarm.progress import Progress
from critswarm.train import run

TINY = (
    "smoke",
    "model.device=cpu",
    "model.precision=fp32",
    "model.lora_rank=2",
    "task.slots=2",
    "swarm.agents=4",
    "swarm.max_steps=3",
    "swarm.block_tokens=12",
    "swarm.gate_bias=2",
    "train.phase_steps=[0,1,1,0]",
    "train.mixed_agents=6",
    "train.group_size=2",
    "train.check_tasks=1",
    "train.diagnose_episodes=0",
    "safeguards.audit_every=0",
    "eval.tasks=1",
    "eval.controls=[]",
    "eval.sizes=4",
    "eval.size_tasks=0",
    "eval.probes=0",
    "eval.probe_steps=3",
    "eval.sweep_biases=[]",
    "eval.gate_tasks=0",
)
"""Two steps of four talkative agents, and one held-out episode. Later layers turn on what a test needs."""


def on_tiny_model(folder):
    """The layers that use the `tiny_model` fixture, open its gate and cut its nonsense short."""
    return (f"model.name={folder}", "swarm.gate_bias=8", "swarm.block_tokens=2")


class Notes(Progress):
    """Keeps what the user was told, in `text`."""

    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += text + "\n"


def config(*layers):
    return load_config([*TINY, *layers])


def train(folder, *layers, progress=None, origin=None):
    """Train or resume a run, and return its summary. A placeholder stands in for the report."""
    with mock.patch.object(final, "write_report", lambda path: (path / "report.html").write_text("report")):
        return run.train(config(*layers), folder, progress or Progress(), origin)


def train_only(folder, *layers, progress=None, origin=None):
    """Train or resume a run without its final measurements, and return its steps' metrics."""
    run.train_only(config(*layers), folder, progress or Progress(), origin)
    return log(folder)


def log(folder, name="metrics.jsonl"):
    """The lines of a run's log without their timings, which differ between equal runs."""
    lines = map(json.loads, (folder / name).read_text().splitlines())
    return [{key: value for key, value in line.items() if key != "seconds"} for line in lines]
