"""Measure time, memory and arithmetic."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil
import torch
from torch import Tensor

_POLL_SECONDS = 0.02


@dataclass
class Reading:
    seconds: float = 0.0
    tokens: int = 0
    """Positions that went through the model, padding included."""
    flops: float = 0.0
    """In the model's weight matrices alone, the adapter's included."""
    start_mb: float = 0.0
    peak_mb: float = 0.0
    """Above what was in use at the start."""


def timed(work: Callable[[], object], device: torch.device) -> float:
    _finish(device)
    start = time.perf_counter()
    work()
    _finish(device)
    return time.perf_counter() - start


def measured(work: Callable[[], object], device: torch.device, counted: Sequence[Any] = ()) -> Reading:
    """Count the tokens that enter the `counted` models. Counting slows small models, so time them apart."""
    reading = Reading()

    def count(module: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, torch.nn.Embedding):
            reading.tokens += inputs[0].numel()
        else:  # The backward pass takes one more product for the input, and one for a trained weight.
            passes = 1 + torch.is_grad_enabled() * (inputs[0].requires_grad + module.weight.requires_grad)
            reading.flops += 2 * passes * output.numel() * module.in_features

    with ExitStack() as stack:
        for module in (module for model in counted for module in model.modules()):
            if isinstance(module, torch.nn.Embedding | torch.nn.Linear):
                stack.enter_context(module.register_forward_hook(count))
        stack.enter_context(_peak_memory(reading, device))
        reading.seconds = timed(work, device)
    return reading


def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best rate of large square matrix products, in FLOP/s."""
    size = 1024 if device.type == "cpu" else 8192
    a, b = torch.randn((2, size, size), device=device, dtype=dtype)
    return 2 * size**3 / min(timed(lambda: torch.nn.functional.linear(a, b), device) for _ in range(20))


def _finish(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize()


@contextmanager
def _peak_memory(reading: Reading, device: torch.device) -> Iterator[None]:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        reading.start_mb = before / 2**20
        yield
        reading.peak_mb = (torch.cuda.max_memory_allocated() - before) / 2**20
        return
    with suppress(OSError, AttributeError):  # glibc keeps freed memory, which would hide its reuse.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    process, done = psutil.Process(), threading.Event()
    before = process.memory_info().rss
    reading.start_mb = before / 2**20

    def watch() -> None:
        finished = False
        while not finished:
            finished = done.wait(_POLL_SECONDS)
            reading.peak_mb = max(reading.peak_mb, (process.memory_info().rss - before) / 2**20)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
