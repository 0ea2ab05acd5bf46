import runpy
import shutil
from pathlib import Path

import networkx as nx
import pytest

from critswarm import api
from critswarm.runs.folder import RunFolder

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_own_task_and_own_topology(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))
    layers = ("smoke", "own_task/config.toml", "own_topology/config.toml", "warm_start.steps=2")
    layers += ("train.phase_steps=[1,0,1,0]", "swarm.max_steps=8", "eval.tasks=4", "eval.sizes=8")
    run = api.train(*layers, out="run")
    policies = run.summary["policies"]
    assert (policies["flood"]["success"], policies["no_comm"]["success"]) == (1, 0)
    assert "own topology" in run.summary["analysis"]["cautions"][-1]
    assert not any("held-out" in note for note in run.info["notes"])
    replays = RunFolder(run.path).read("replays.json")["episodes"]
    assert all(p["text"].startswith("Parcel") for episode in replays for p in episode["planted"])
    graphs = [nx.from_dict_of_lists(dict(enumerate(episode["graph"]))) for episode in replays]
    assert graphs and all(sum(g.has_edge(a, (a + 1) % 8) for a in g) >= 6 for g in graphs)

    assert api.evaluate(run, *layers[1:3], "warm_start.steps=2")["policies"].items() >= policies.items()
    with Path("own_topology/small_world.py").open("a") as file:
        file.write("EDITED = True\n")
    with pytest.raises(api.UserError, match=r"the code of swarm\.topology"):
        api.train(*layers, out="run")


@pytest.mark.parametrize(("chance", "verdict"), [("0.2", "subcritical"), ("0.3333", "critical")])
def test_message_log(tmp_path, capsys, chance, verdict):
    log, trace = str(tmp_path / "log.csv"), str(tmp_path / "trace.jsonl")
    runpy.run_path(str(EXAMPLES / "message_log" / "chat_system.py"))["main"](log, chance)
    runpy.run_path(str(EXAMPLES / "message_log" / "to_trace.py"))["main"](log, trace)
    assert capsys.readouterr().out.startswith(f"{verdict}:")
