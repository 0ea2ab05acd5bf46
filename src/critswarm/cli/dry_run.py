"""`critswarm train --dry-run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from critswarm.cli.console import err, out, print_json, table
from critswarm.cli.display import display
from critswarm.config.load import to_toml
from critswarm.config.schema import Config
from critswarm.runs.folder import RunFolder
from critswarm.runs.identity import check_inputs, check_settings
from critswarm.runs.loggers import Loggers
from critswarm.world import Inputs, load_world


def check_and_estimate(config: Config, folder: Path | None, as_json: bool) -> None:
    Loggers(config, folder or Path(), err.print)  # It refuses a missing extra, and opens nothing yet.
    inputs = Inputs.read(config)
    if folder and (stored := RunFolder(folder)).holds_run():
        check_settings(stored, config)
        check_inputs(stored, config, inputs.fingerprints())
    with display() as progress:
        world = load_world(config, progress.note, inputs)
        from critswarm.bench.estimate import estimate

        cost = estimate(world)
    if as_json:
        print_json({"config": config.model_dump(mode="json"), "estimate": cost})
    else:
        out.print(to_toml(config))
        # As comments, so that the output is still a config file.
        out.print("\n".join(f"# {line}" for line in _describe(cost)))


def _describe(cost: Mapping[str, Any]) -> list[str]:
    parts = {"one step": cost["step"]} | {
        "phase {phase}, {steps} steps".format(**p): p for p in cost["phases"]
    }
    rows = [
        [name, *("{:,} to {:,}".format(*counts[kind]) for kind in ("computed", "sampled"))]
        for name, counts in parts.items()
    ]
    memory = ", ".join(f"{name} {size:,}" for name, size in cost["memory_mb"].items())
    return [
        "Estimated tokens, from a quiet swarm to a flooding one:",
        *table([["", "distinct, each rolled out and trained on", "sampled"], *rows]),
        "The warm start, the checks and the final measurements come on top.",
        f"Estimated peak memory in MB: {memory}",
    ]
