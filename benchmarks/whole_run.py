"""The wall time and peak memory of `make run`, beside those of an earlier commit. It needs a quiet machine.

python benchmarks/whole_run.py COMMIT OUT [key=value]...
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).parents[1]
TRAIN = [sys.executable, "-c", "from critswarm.cli.main import main; main()", "train", "nano"]
SAMPLING_SECONDS = 0.25


def source_at(commit, folder):
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=CHECKOUT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def resident_bytes(process):
    """Of a process and all its children. Libraries that they share count once for each."""
    with suppress(psutil.NoSuchProcess):
        return sum(one.memory_info().rss for one in (process, *process.children(recursive=True)))
    return 0


def timed_run(source, run, layers):
    """The seconds, the peak in GB and the held-out success."""
    started = time.perf_counter()
    peak = 0
    with run.with_suffix(".log").open("w") as log:
        environment = os.environ | {"PYTHONPATH": str(source)}
        process = psutil.Popen([*TRAIN, *layers, "--out", run], env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(SAMPLING_SECONDS)
    seconds = time.perf_counter() - started
    summary = json.loads((run / "summary.json").read_text())
    return seconds, peak / 1e9, summary["policies"]["trained"]["success"]


def main(commit, out, *layers):
    out = Path(out)
    out.mkdir(parents=True)  # A run that resumed would seem fast.
    sources = {commit: source_at(commit, out / "source"), "checkout": CHECKOUT / "src"}
    print("| Run | Seconds | Ratio | Peak GB | Success |\n|---|--:|--:|--:|--:|")
    baseline = None
    for name, source in sources.items():
        seconds, peak, success = timed_run(source, out / name, layers)
        baseline = baseline or seconds
        ratio = seconds / baseline
        print(f"| {name} | {seconds:.0f} | {ratio:.2f} | {peak:.2f} | {success:.1%} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
