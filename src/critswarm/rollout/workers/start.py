"""Start the workers that the `ray` settings ask for: on a cluster if they name one, and here if not."""

import os
import sys
from collections.abc import Callable

from critswarm.config.ray import RayConfig
from critswarm.rollout.workers.local import LocalWorkers, visible_gpus
from critswarm.rollout.workers.pool import Build, WorkerPool

_LOOPBACK = ("localhost:", "127.0.0.1:", "[::1]:")


def start_pool(build: Build, settings: RayConfig, threads: int, note: Callable[[str], None]) -> WorkerPool:
    """A pool of workers with `threads` threads, in each of which `build` has been called."""
    address = settings.address or _joined_cluster()
    if not address:
        return start_local_pool(build, settings, threads, note)

    _configure_ray(address)
    from critswarm.rollout.workers.cluster import ClusterWorkers

    return WorkerPool(ClusterWorkers(build, settings.model_copy(update={"address": address}), threads), note)


def start_local_pool(
    build: Build, settings: RayConfig, threads: int, note: Callable[[str], None]
) -> WorkerPool:
    """The same on this machine, even if the calling program has joined a cluster."""
    gpus = visible_gpus() if settings.gpus else []
    return WorkerPool(LocalWorkers(build, settings, threads, gpus), note)


def _joined_cluster() -> str:
    """The address of the cluster that the calling program has joined with `ray.init`, if it has."""
    ray = sys.modules.get("ray")
    return str(ray.get_runtime_context().gcs_address) if ray and ray.is_initialized() else ""


def _configure_ray(address: str) -> None:
    """Ray reads these variables once, when it is imported."""
    # The port is checked first, and a server there that does not answer as Ray does will not begin to.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    if address.startswith(_LOOPBACK):
        # Despite its name it holds on Linux too. Without it, Ray swaps a loopback address for the one that
        # routes to a public DNS server.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
