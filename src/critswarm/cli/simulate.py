"""`critswarm simulate`: a trace of a process whose regime is known."""

from pathlib import Path
from typing import Annotated

import typer

from critswarm.cli.console import JsonFlag, out, print_json
from critswarm.errors import UserError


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
    agent_variation: Annotated[
        float, typer.Option(help="The relay probability's variance among agents, over p(1 − p).")
    ] = 0.0,
    task_variation: Annotated[float, typer.Option(help="The same among episodes.")] = 0.0,
    as_probes: Annotated[
        bool, typer.Option("--as-probes", help="Also write the turns and expected children, as a run does.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the simulation.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Write the trace of a relay process whose regime is known."""
    from critswarm.runs.simulated import write_simulated_trace
    from critswarm.stats.reference.process import RelayProcess

    process = RelayProcess(
        m=m,
        degree=degree,
        speeches=speeches,
        max_delay=max_delay,
        roots=roots,
        stray_rate=stray_rate,
        max_size=max_size,
        steps=steps,
        agent_variation=agent_variation,
        task_variation=task_variation,
    )
    written = write_simulated_trace(
        path, process, sizes=_parse_sizes(agents), episodes=episodes, seed=seed, as_probes=as_probes
    )
    if as_json:
        print_json(written)
    else:
        out.print(
            f"Wrote {written['broadcasts']:,} broadcasts in {written['episodes']:,} episodes to {path}: "
            f"{process.regime}, with m = {m:g} (relay probability {process.relay_probability:.3f})."
        )


def _parse_sizes(text: str) -> list[int]:
    try:
        sizes = sorted({int(part) for part in text.replace(",", " ").split()})
    except ValueError:
        sizes = []
    if not sizes:
        raise UserError(f"--agents must be whole numbers separated by commas, such as 32,64, not {text!r}")
    return sizes
