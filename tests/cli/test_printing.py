"""Tables and sentences, printed from results that are made up."""

from types import SimpleNamespace

import pytest

from critswarm.cli.bench import show_baselines, show_workers
from critswarm.cli.console import print_table, table
from critswarm.cli.display import display
from critswarm.cli.evaluate import show_policies
from critswarm.cli.sweep import show_sweep

SHARE = {
    "success": 0.625,
    "success_interval": None,
    "efficiency": 0.5,
    "efficiency_interval": [0.25, 0.75],
    "broadcasts": 3.0,
    "broadcasts_interval": None,
    "episodes": 1,
}


def test_columns_line_up_also_after_wide_characters():
    assert table([["", "N"], ["群れ", "16"], ["a", "1"]]) == ["         N", "  群れ   16", "  a      1"]


@pytest.mark.parametrize("text", ["[bold]x[/bold] [/nothing] :smile: \\[y]", "many words " * 500 + "end"])
def test_a_cell_is_printed_as_it_is_and_on_one_line(capsys, text):
    print_table([[text, "last"]])
    assert capsys.readouterr().out == f"  {text}   last\n"


def test_tabs_and_line_ends_cost_a_cell_none_of_its_text():
    assert " ".join(table([["a\tlongword\u2028another\r\nend"]])).split() == [
        "a",
        "longword",
        "another",
        "end",
    ]


def test_a_control_of_any_name_and_a_success_that_is_a_share_are_printed(capsys):
    show_policies({"trained": SHARE, "[own] vote": SHARE | {"matched": False}})
    lines = capsys.readouterr().out.splitlines()
    assert lines[3] == "  [own] vote   62.5%     0.500 [0.250, 0.750]   3.0"
    assert lines[4].startswith("The broadcasts of [own] vote could not")


def test_a_crossing_may_have_a_bound_beyond_the_sweep(capsys):
    m = {"value": 1.0, "low": 0.9, "high": 1.1}
    point = SHARE | {
        "bias": 1,
        "branching_ratio": m,
        "moment_ratio": None,
        "probes": 0,
        "censored_share": None,
    }
    crossing = {"value": 0.5, "low": None, "high": 1.0}
    show_sweep({"agents": 8, "task_agents": [4, 6], "points": [point], "critical_bias": crossing})
    printed = capsys.readouterr().out
    assert "1.00 [0.90, 1.10]   not measured   0        –" in printed
    assert "m crosses 1 at a bias of +0.50 [beyond the sweep, +1.00]" in printed


def test_a_log_gets_a_line_now_and_then_with_the_time_left(capsys, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("critswarm.cli.display.time", clock)
    with display() as progress:
        progress.stage("Training", 12)
        progress.advance(2, skipped=True)
        clock.now = 10
        progress.advance(1, "step 1")
        clock.now = 20
        progress.advance(1)
    assert capsys.readouterr().err.strip() == "Training: 20%, about 0:01:20 left. step 1"


def test_the_benches_print_a_table_for_each_workload(capsys):
    once = {"seconds": 2.0, "fastest": 2.0, "slowest": 2.0, "runs": 1}
    ours = once | {"tokens": 1000, "peak_mb": 5.0, "matmul_share": 0.5}
    theirs = ours | {"seconds": 4.0, "slowest": 5.0, "runs": 3, "tokens": 3000}
    row = {
        "model": "nano",
        "agents": 8,
        "group_size": 4,
        "turns": 40,
        "stage": "rollout",
        "baseline": "generate",
        "speedup": 2,
    }
    row |= {"ours": ours, "theirs": theirs, "no_worker": once}
    machine = {"processor": "CPU", "precision": "fp32", "threads": 1, "matmul_gflops": 9.0, "workers": 2}
    point = {
        "model": "nano",
        "agents": 64,
        "group_size": 2,
        "turns": 1200,
        "ms_per_turn": 0.5,
        "peak_mb": 7.0,
    }

    by_block = row | {"baseline": "one sequence per block"}
    served = row | {"baseline": "llama-server", "server": {"weights": "q8_0"}}
    skipped = {"model": "nano", "agents": 16, "baseline": "llama-server", "reason": "it is absent"}

    rows = [row, row, by_block, served, row | {"agents": 16}]
    show_baselines({"results": rows, "skipped": [skipped], "scaling": [point], "machine": machine})
    show_workers({"results": [row], "machine": machine})
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.count("nano, N = 8, G = 4, 40 turns") == printed.count("N = 16, G = 4, 40 turns") == 1
    assert printed.count("rollout generate 2.0× 2.00 4.00 [2.00, 5.00] 1,000 / 3,000 5 / 5 50% / 50%") == 3
    assert "per block" not in printed
    assert "rollout llama-server, q8_0 2.0×" in printed
    assert "Skipped llama-server for nano, N = 16: it is absent." in printed
    assert "nano 64 2 1,200 0.50 7" in printed
    assert printed.endswith("rollout 8 2.00× 2.00 4.00 [2.00, 5.00] 2.00")
