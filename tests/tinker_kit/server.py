"""Run a command while SkyRL's server has the nano model on loopback: server.py COMMAND..."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VARIABLE, DATABASE = "CRITSWARM_TEST_SERVER", "CRITSWARM_TEST_DATABASE"
# Few batch shapes, because each one is compiled.
_BACKEND = {
    "max_lora_adapters": 7,
    "max_lora_rank": 16,
    "train_micro_batch_size": 1,
    "sample_max_num_sequences": 2,
}


@contextmanager
def serving(scratch):
    # The server computes in the config's dtype, and fp32 can be compared with the local back end.
    config = shutil.copytree(ROOT / "src/critswarm/nano/model", scratch / "nano") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "float32"}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    programs, log = ROOT / ".tinker/server/bin", ROOT / ".tinker/server.log"
    command = [
        *(programs / "uv", "run", "--no-project", "--offline", "--python", programs / "python"),
        *("-m", "skyrl.tinker.api", "--base-model", "nano", "--backend", "jax"),
        *("--host", "127.0.0.1", "--port", str(port), "--database-url", f"sqlite:///{scratch}/tinker.db"),
        *("--checkpoints-base", scratch / "checkpoints", "--backend-config", json.dumps(_BACKEND)),
    ]
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).resolve().with_name("padding")),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "COLUMNS": "200",
        "HF_HUB_OFFLINE": "1",
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": str(ROOT / ".tinker/compiled"),
    }
    with log.open("w") as file:
        server = subprocess.Popen(
            command, cwd=scratch, env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 600
        while "Starting background engine" not in log.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The server did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch)) as url:
        found = {VARIABLE: url, DATABASE: f"{scratch}/tinker.db"}
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | found))
