"""Train, and die by SIGKILL at chosen calls. One import serves every life, because each is a fork.

Usage: python victim.py FOLDER 'LAYER ...' FUNCTION:NTH ...
"""

import os
import pkgutil
import signal
import sys
from itertools import count
from pathlib import Path

import transformers.models.llama.modeling_llama  # noqa: F401

import critswarm.backends.local.loading  # noqa: F401
from critswarm.config.load import load_config
from critswarm.progress import Progress
from critswarm.train.run import train


def die_after(target, nth):
    owner, _, name = target.rpartition(".")
    holder, calls = pkgutil.resolve_name(owner), count(1)
    function = getattr(holder, name)

    def fatal(*args, **kwargs):
        result = function(*args, **kwargs)
        if next(calls) == nth:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(holder, name, fatal)


folder, layers, *kills = sys.argv[1:]
for kill in kills:
    if not (child := os.fork()):
        die_after(kill.partition(":")[0], int(kill.partition(":")[2]))
        train(load_config(layers.split()), Path(folder), Progress())
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(status, *sorted(path.name for path in Path(folder).glob("checkpoints/*")), flush=True)
