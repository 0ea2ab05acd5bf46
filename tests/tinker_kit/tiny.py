"""The least that still goes through everything, because each request takes the test server a while."""

from unittest import mock

from critswarm.config.load import load_config
from critswarm.evaluate import final
from critswarm.progress import Progress
from critswarm.train import run

SWARM = (
    *("swarm.agents=4", "swarm.degree=2", "swarm.max_steps=3", "swarm.gate_bias=2"),
    *("train.group_size=2", "model.context=256"),
)
RUN = (
    *("smoke", "backend=tinker", *SWARM, "warm_start.steps=2", "warm_start.sequences=2"),
    *("warm_start.learning_rate=1e-4", "train.phase_steps=[1,1,1,1]", "train.mixed_agents=4"),
    *("train.check_tasks=1", "train.diagnose_episodes=0", "eval.tasks=1", "eval.sizes=4", "eval.probes=1"),
    "eval.probe_steps=3",
)
UPDATES = 6


def trained(folder, *layers, origin=None, until=run.train):
    """Train or resume a run. A placeholder stands in for the report."""
    with mock.patch.object(final, "write_report", lambda path: (path / "report.html").write_text("report")):
        until(load_config([*RUN, *layers]), folder, Progress(), origin)
