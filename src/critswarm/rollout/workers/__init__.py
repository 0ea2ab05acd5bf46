"""Play episodes on workers that each hold a sampler. The learner stays in this process.

learner    the learner, whose samplers hand whole episodes to the workers
on_cores   that learner for `model.cores`, in whose process some of the episodes stay
worker     what each worker computes, and `shipping` for what travels to it and back
start      where the workers run
pool       which worker takes which request, and what happens when one dies
local      workers as child processes, if there is no `ray.address`
cluster    workers as Ray actors, with `connection` for joining the cluster
placement  whether there is room for them
"""

from importlib.util import find_spec

from critswarm.config.schema import Config
from critswarm.errors import UserError


def check_workers(config: Config) -> None:
    """Name a missing extra. Only workers on a cluster need one."""
    if config.ray.address and not find_spec("ray"):
        raise UserError("ray.address needs Ray. In the checkout, run: pip install -e '.[ray]'")
