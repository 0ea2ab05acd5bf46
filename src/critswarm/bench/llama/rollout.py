"""The baseline that rolls out on llama.cpp's server."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch

from critswarm.bench.contender import Contender
from critswarm.bench.llama.launcher import Launcher
from critswarm.bench.llama.server import LlamaServer
from critswarm.bench.meters import MB, Reading, Work, timed
from critswarm.bench.results import Settings
from critswarm.bench.script import roll_out
from critswarm.bench.served import ServedRollout
from critswarm.train.estimate.workload import Workload


@contextmanager
def llama_rollout(workload: Workload, model: Any, program: Path | None) -> Iterator[Contender]:
    """A running server with the weights of `model`. `program` is by default `llama-server` on PATH."""
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="critswarm-gguf-")))
        launcher = Launcher(workload, model, program, folder)
        settings = launcher.fastest_settings()
        server = running.enter_context(closing(launcher.start(settings)))
        work = partial(play, server, workload)
        yield Contender("rollout", work, partial(_metered, server, model), Settings(server=settings))


def play(server: LlamaServer, workload: Workload) -> None:
    """Roll out from an empty cache, as after an update. The new weights' conversion is not included."""
    server.forget()
    roll_out(workload, ServedRollout(server).write)


def _metered(server: LlamaServer, model: Any, work: Work) -> Reading:
    """The server's own count of tokens, the FLOPs that they imply, and all its resident memory."""
    server.computed = server.drawn = 0
    seconds = timed(work, torch.device("cpu"))
    body = model.base_model.num_parameters(exclude_embeddings=True)
    head = model.get_output_embeddings().weight.numel()
    return Reading(
        seconds=seconds,
        tokens=server.computed,
        flops=2 * (body * server.computed + head * server.drawn),
        peak_mb=psutil.Process(server.process.pid).memory_info().rss / MB,
    )
