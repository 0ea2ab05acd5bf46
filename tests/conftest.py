import os

# The test workers share the cores. This must come before torch is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# No test may reach the hosted service, or use a developer's key. The SDK refuses this address's scheme.
os.environ |= {"TINKER_BASE_URL": "unset://127.0.0.1", "TINKER_API_KEY": "tml-unset", "TINKER_TELEMETRY": "0"}

import pytest
from hypothesis import settings

from critswarm.config.load import load_config
from critswarm.progress import Progress
from critswarm.train.run import train

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """A finished run. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("runs") / "smoke"
    train(load_config(["smoke"]), folder, Progress())
    return folder
