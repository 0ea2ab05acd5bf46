"""Resident memory over a long run of a tiny swarm, with checks, diagnostics and checkpoints. Linux only.

Usage: python benchmarks/memory.py [STEPS]
"""

import gc
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from critswarm.config.load import load_config
from critswarm.progress import Progress
from critswarm.train.run import train

LAYERS = [
    "smoke",
    "model.device=cpu",
    "model.cache_mb=16",
    "swarm.agents=4",
    "swarm.max_steps=4",
    "task.slots=2",
    "train.group_size=2",
    "train.hold=1000000",
    "train.check_every=50",
    "train.diagnose_every=100",
    "train.checkpoint_every=20",
]
ROWS = 10


class Watch(Progress):
    def __init__(self, steps):
        self.steps, self.megabytes = steps, []

    def advance(self, units, detail="", skipped=False):
        if not detail.startswith("phase"):
            return
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        self.megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
        if (step := len(self.megabytes)) % (self.steps // ROWS) == 0:
            recent, files = self.megabytes[-self.steps // ROWS :], len(list(Path("/proc/self/fd").iterdir()))
            gc.collect()
            print(
                f"| {step} | {median(recent):.0f} | {max(recent):.0f} | {len(gc.get_objects())} | {files} |",
                flush=True,
            )


def main(steps=1000):
    print("| Step | Median MB | Peak MB | Python objects | Open files |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        train(load_config([*LAYERS, f"train.phase_steps=[0,0,{steps},0]"]), Path(scratch), Watch(steps))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
