"""The software and the machine that a run used."""

import os
import platform
from importlib import metadata
from typing import Any

_PACKAGES = ("critswarm", "torch", "transformers", "peft", "tokenizers", "numpy", "scipy", "networkx")


def provenance() -> dict[str, Any]:
    return {
        "versions": {
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _PACKAGES},
        },
        "hardware": {"system": platform.system(), "machine": platform.machine(), "cores": os.cpu_count()},
    }
