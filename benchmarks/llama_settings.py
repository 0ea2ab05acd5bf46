"""Time a whole rollout on llama.cpp's server under every setting that `critswarm bench` chooses among.

The benchmark chooses on the swarm's first step alone. This shows what that choice loses, and compares builds.

python benchmarks/llama_settings.py LLAMA_SERVER [PRESET|FILE|key=value]...
"""

import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import torch

from critswarm.backends.local.loading import load_model
from critswarm.bench.compare import RELAY_RATE
from critswarm.bench.llama.launcher import Launcher
from critswarm.bench.llama.rollout import play
from critswarm.bench.meters import timed
from critswarm.config.load import load_config
from critswarm.config.scenario import scenarios
from critswarm.rollout.setup import load_setup
from critswarm.train.estimate.workload import Workload

RUNS = 2


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    program, *layers = sys.argv[1:]
    config = load_config(["small", "task.matcher=ngram", *layers])
    if config.model.threads:
        torch.set_num_threads(config.model.threads)
    workload = Workload(load_setup(config, lambda note: None), scenarios(config)[0], RELAY_RATE)
    with tempfile.TemporaryDirectory() as folder:
        launcher = Launcher(workload, load_model(config.model), Path(program), Path(folder))
        for settings in launcher.candidates():
            with closing(launcher.start(settings)) as server:
                rollout = partial(play, server, workload)
                seconds = min(timed(rollout, torch.device("cpu")) for _ in range(RUNS))
            print(f"{seconds:7.2f} s  {settings}", flush=True)
        print(f"The benchmark chooses {launcher.fastest_settings()}")


if __name__ == "__main__":
    main()
