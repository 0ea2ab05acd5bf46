"""`critswarm simulate`: a trace of a process whose regime is known."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from critswarm.cli.console import JsonFlag, out, print_json
from critswarm.errors import UserError

_MAX_SEATS = 200_000_000


def simulate(
    path: Annotated[Path, typer.Option("--out", help="The trace to write.")],
    m: Annotated[float, typer.Option("--m", help="The true branching ratio. 1 is critical.")] = 1.0,
    agents: Annotated[str, typer.Option(help="Swarm sizes, separated by commas.")] = "32,64,128,256",
    episodes: Annotated[int, typer.Option(help="Episodes at each size.")] = 1000,
    degree: Annotated[int, typer.Option(help="Neighbours per agent.")] = 4,
    speeches: Annotated[int, typer.Option(help="How often an agent may speak in an episode.")] = 1,
    max_delay: Annotated[int, typer.Option(help="A message takes from 1 to this many steps.")] = 1,
    roots: Annotated[int, typer.Option(help="Cascades started at step 0 of each episode.")] = 1,
    stray_rate: Annotated[float, typer.Option(help="Unprompted broadcasts per agent and episode.")] = 0.0,
    max_size: Annotated[int | None, typer.Option(help="Stop each episode at this many broadcasts.")] = None,
    steps: Annotated[int | None, typer.Option(help="Censor each episode after this many steps.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Write the trace of a relay process whose regime is known."""
    import numpy as np

    from critswarm.runs.traces import write_trace
    from critswarm.stats.reference import relay
    from critswarm.stats.reference.process import RelayProcess

    process = RelayProcess(m, degree, speeches, max_delay, roots, stray_rate, max_size, steps)
    sizes = _sizes(agents)
    if sum(sizes) * episodes * min(speeches, steps or speeches) > _MAX_SEATS:
        raise UserError(
            f"agents × episodes × speeches may come to {_MAX_SEATS:,} at most: lower one, or set --steps"
        )
    trace = relay.simulate(process, sizes, episodes, np.random.default_rng(seed))
    write_trace(path, relay.as_records(trace))
    if as_json:
        counts = {"broadcasts": len(trace), "episodes": len(trace.agents), "agents": sizes}
        print_json({"out": str(path), "regime": process.regime, **counts, "seed": seed, **asdict(process)})
    else:
        out.print(
            f"Wrote {len(trace):,} broadcasts in {len(trace.agents):,} episodes to {path}: "
            f"{process.regime}, with m = {m:g} (relay probability {process.relay_probability:.3f})."
        )


def _sizes(text: str) -> list[int]:
    try:
        sizes = sorted({int(part) for part in text.replace(",", " ").split()})
    except ValueError:
        sizes = []
    if not sizes:
        raise UserError(f"--agents must be whole numbers separated by commas, such as 32,64, not {text!r}")
    return sizes
