"""Measure the time, the memory and the arithmetic of a piece of work."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import psutil
import torch
from torch import nn

from critswarm.bench.counting import Counts, counting_modules

MB = 2**20
_POLL_SECONDS = 0.02
_MATMUL_TRIES = 20
_TRIAL_ROUNDS = 3
_TRIAL_SECONDS = 1
"""Trials are not repeated once they have taken this long."""

Work = Callable[[], object]
Option = TypeVar("Option")


@dataclass
class Reading(Counts):
    """What one run of some work used."""

    seconds: float = 0.0
    start_mb: float = 0.0
    """The memory that was in use at the start."""
    peak_mb: float = 0.0
    """The most that was in use above that."""


def timed(work: Work, device: torch.device) -> float:
    """The seconds that `work` takes, with all that it queues on the device."""
    _wait_for(device)
    start = time.perf_counter()
    work()
    _wait_for(device)
    return time.perf_counter() - start


def measured(work: Work, device: torch.device, models: Sequence[nn.Module] = ()) -> Reading:
    """Run `work` for its time and memory. Counting tokens and arithmetic in `models` spoils the time."""
    reading = Reading()
    peak_memory = _peak_gpu_memory if device.type == "cuda" else _peak_process_memory
    gc.collect()
    with counting_modules(reading, models), peak_memory(reading):
        reading.seconds = timed(work, device)
    return reading


def fastest(options: Sequence[Option], seconds: Callable[[Option], float]) -> Option:
    """The option with the shortest of a few trials."""
    trials: list[tuple[float, Option]] = []
    for _ in range(_TRIAL_ROUNDS):
        trials += [(seconds(option), option) for option in options]
        if sum(spent for spent, _ in trials) > _TRIAL_SECONDS:
            break
    return min(trials, key=lambda trial: trial[0])[1]


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best rate of large square matrix products, in FLOP/s."""
    size = 1024 if device.type == "cpu" else 8192
    left, right = torch.randn((2, size, size), device=device, dtype=dtype)
    seconds = min(timed(lambda: nn.functional.linear(left, right), device) for _ in range(_MATMUL_TRIES))
    return 2 * size**3 / seconds


def _wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize()


@contextmanager
def _peak_gpu_memory(reading: Reading) -> Iterator[None]:
    torch.cuda.reset_peak_memory_stats()
    reading.start_mb = torch.cuda.memory_allocated() / MB
    yield
    reading.peak_mb = torch.cuda.max_memory_allocated() / MB - reading.start_mb


@contextmanager
def _peak_process_memory(reading: Reading) -> Iterator[None]:
    """Poll the resident memory from a thread, since the system's own peak cannot be reset everywhere."""
    with suppress(OSError, AttributeError):  # glibc keeps freed memory, which would hide its reuse.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    process = psutil.Process()
    reading.start_mb = process.memory_info().rss / MB
    done = threading.Event()

    def poll() -> None:
        finished = False
        while not finished:
            finished = done.wait(_POLL_SECONDS)
            reading.peak_mb = max(reading.peak_mb, process.memory_info().rss / MB - reading.start_mb)

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        yield
    finally:
        done.set()
        poller.join()
