"""`critswarm bench`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from critswarm.cli.console import JsonFlag, Layers, out, print_json, table
from critswarm.cli.display import display
from critswarm.errors import UserError

_COMMON = ("model.threads=0", "task.matcher=ngram")
_STANDARD = (
    (("nano", *_COMMON, "swarm.agents=[64,256]"), (64, 640)),
    # The baselines take minutes at this size, so the group is halved. That leaves critswarm less to share.
    (("small", *_COMMON, "swarm.agents=16", "train.group_size=2"), ()),
)


def bench(
    layers: Layers = None,
    repeats: Annotated[int, typer.Option(min=1, help="Timed runs of each stage.")] = 3,
    as_json: JsonFlag = False,
) -> None:
    """Time a training step beside plain transformers code. Without settings, run the standard cases.

    With ray.workers, time that many workers beside one.
    """
    from critswarm.config.load import load_config

    cases = [(load_config(case), sizes) for case, sizes in ([(layers, ())] if layers else _STANDARD)]

    if (config := cases[0][0]).backend != "local":
        raise UserError("bench times the local back end only. For Tinker's tokens, use train --dry-run")
    if config.ray.workers:
        from critswarm.bench.workers import compare_workers

        with display() as progress:
            compared = compare_workers(config, repeats, progress)
        (print_json if as_json else _show_workers)(compared)
        return

    import torch

    from critswarm.bench.compare import Bench

    result: dict[str, Any] = {"results": [], "scaling": []}
    with display() as progress:
        for config, sizes in cases:
            case = Bench(config, repeats, progress)
            result["results"] += [row for agents in config.swarm.agents for row in case.compare(agents)]
            result["scaling"] += [{"model": config.model.name, **case.scale(agents)} for agents in sizes]
            facts = {"threads": torch.get_num_threads(), "matmul_gflops": case.matmul_rate / 1e9}
            result["machine"] = {**case.learner.describe(), **facts}
    if as_json:
        print_json(result)
    else:
        _show(result)


def _show(result: Mapping[str, Any]) -> None:
    machine = "{processor}, {precision}, threads: {threads}, matrix products: {matmul_gflops:.0f} GFLOP/s"
    out.print(machine.format(**result["machine"]))
    out.print("Seconds are medians [fastest, slowest]. Pairs are critswarm / baseline.")
    header = ["stage", "baseline", "speed-up", "critswarm", "baseline", "tokens", "peak MB", "matmul share"]
    for model, agents, turns in dict.fromkeys(
        (r["model"], r["agents"], r["turns"]) for r in result["results"]
    ):
        rows = [_cells(r) for r in result["results"] if (r["model"], r["agents"]) == (model, agents)]
        out.print(f"\n{model}, N = {agents}, {turns:,} turns")
        out.print("\n".join(table([header, *rows])))
    if result["scaling"]:
        out.print("\nA whole step as the swarm grows")
        cells = ("{model}", "{agents}", "{turns:,}", "{ms_per_turn:.2f}", "{peak_mb:.0f}")
        rows = [[cell.format(**point) for cell in cells] for point in result["scaling"]]
        out.print("\n".join(table([["model", "N", "turns", "ms a turn", "peak MB"], *rows])))


def _show_workers(result: Mapping[str, Any]) -> None:
    out.print("{processor}, {precision}, threads: {threads}, workers: {workers}".format(**result["machine"]))
    out.print("Seconds are medians [fastest, slowest]. The speed-up is over one worker.")
    header = ["stage", "N", "speed-up", "all workers", "one worker", "no worker"]
    rows = [
        [row["stage"], str(row["agents"]), f"{row['speedup']:.2f}×"]
        + [_seconds(row[side]) for side in ("ours", "theirs", "no_worker")]
        for row in result["results"]
    ]
    out.print("\n".join(table([header, *rows])))


def _seconds(side: Mapping[str, float]) -> str:
    return ("{seconds:.2f}" + " [{fastest:.2f}, {slowest:.2f}]" * (side["runs"] > 1)).format(**side)


def _cells(row: Mapping[str, Any]) -> list[str]:
    sides = row["ours"], row["theirs"]
    pairs = [
        " / ".join(format(side[key], style) for side in sides)
        for key, style in (("tokens", ","), ("peak_mb", ".0f"), ("matmul_share", ".0%"))
    ]
    return [row["stage"], row["baseline"], f"{row['speedup']:.1f}×", *map(_seconds, sides), *pairs]
