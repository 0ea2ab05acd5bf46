"""`critswarm measure RUN`: a run that is measured further equals one that was measured so at once."""

import json
import shlex
import shutil
from unittest import mock

import pytest
import quick

from critswarm.errors import UserError
from critswarm.evaluate import final
from critswarm.evaluate.further import measure_run
from critswarm.evaluate.stored_run import evaluate_run
from critswarm.runs import ledger
from critswarm.runs.folder import RunFolder
from critswarm.runs.ledger import Ledger

SHORT = ("train.phase_steps=[0,1,0,0]", "eval.tasks=2", "eval.probes=2", "eval.controls=[flood]")
MORE = ("eval.tasks=3", "eval.probes=3", "eval.sizes=[4,6]", "eval.size_tasks=1")


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measure") / "run"
    quick.train(folder, *SHORT)
    return folder


@pytest.fixture
def run(short_run, tmp_path):
    return shutil.copytree(short_run, tmp_path / "a run")


def measure(folder, *overrides, progress=None):
    with mock.patch.object(final, "write_report", lambda path: (path / "report.html").write_text("new")):
        return measure_run(folder, overrides, progress or quick.Notes())


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def broadcasts(folder, trace):
    lines = map(json.loads, (folder / "traces" / f"{trace}.jsonl").read_text().splitlines())
    return [(line["episode"], line["agent"], line["step"], line["parents"], line["text"]) for line in lines]


def test_totals_are_reached_and_what_they_replace_is_kept(run, short_run, tmp_path):
    summary = measure(run, *MORE)
    at_once = quick.train(tmp_path / "at once", *SHORT, *MORE)
    assert summary["policies"] == at_once["policies"] and summary["answer"] == at_once["answer"]
    assert summary["policies"]["flood"]["episodes"] == 3
    assert [(size["agents"], size["episodes"]) for size in summary["analysis"]["by_size"]] == [(4, 3), (6, 3)]
    for trace in ("eval", "probes"):
        assert broadcasts(run, trace) == broadcasts(tmp_path / "at once", trace)

    assert (run / "report.html").read_text() == "new"
    before = files(short_run)
    kept = files(run / "earlier" / "001")
    assert {"summary.json", "report.html", "traces/eval.jsonl"} <= set(map(str, kept))
    assert kept == {name: before[name] for name in kept}
    assert (run / "config.toml").read_bytes() == (short_run / "config.toml").read_bytes()

    # The totals stay, so neither the same command nor a smaller one has anything to do.
    after = files(run)
    notes = quick.Notes()
    assert measure(run, *MORE) == measure(run) == measure(run, "eval.tasks=1", progress=notes) == summary
    assert files(run) == after and "eval.tasks stays at 3" in notes.text


def test_an_interrupted_measurement_changes_nothing_and_resumes(run, short_run):
    with (
        mock.patch.object(final, "analyze_run", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        measure(run, "eval.tasks=3")
    assert files(short_run).items() <= files(run).items()
    with mock.patch.object(ledger, "write_file", side_effect=AssertionError("played twice")):
        assert measure(run, "eval.tasks=3")["policies"]["trained"]["episodes"] == 3


def test_episodes_under_other_faults_are_never_pooled(run, short_run):
    summary = measure(run, "faults.messages=1")
    assert summary["measured_with"] == ["faults.messages=1.0"]
    assert all("100% of messages lost" in sentence for sentence in summary["answer"].values())
    assert not any(parents for trace in ("eval", "probes") for *_, parents, _ in broadcasts(run, trace))
    assert measure(run) == RunFolder(short_run).summary


def test_a_quick_look_under_faults_leaves_the_runs_own_totals_as_they_were(run):
    own = measure(run, "eval.tasks=3")
    look = measure(run, "faults.messages=0.5", "eval.tasks=1", "eval.probes=0", "eval.controls=[]")
    assert look["policies"]["trained"]["episodes"] == 1
    assert measure(run) == own


@pytest.mark.parametrize("setting", ["swarm.gate_bias=1", "task.decoys=0", "loss.mi=0", "credit.sharpness=1"])
def test_another_swarm_is_refused(run, short_run, setting):
    with pytest.raises(UserError, match=f"{setting.partition('=')[0]} must be as in training"):
        measure(run, setting)
    assert files(run) == files(short_run)


def test_a_run_that_has_not_ended_is_refused(run):
    RunFolder(run).set_status("running")
    with pytest.raises(UserError, match="has not ended"):
        measure(run)


def printed_overrides(notes, run):
    program, verb, folder, *overrides = shlex.split(notes.text.splitlines()[-1].partition("run: ")[2])
    assert (program, verb, folder) == ("critswarm", "measure", str(run))
    return overrides


def test_eval_says_what_it_ignores_and_its_remedy_is_large_enough(run):
    notes = quick.Notes()
    evaluate_run(run, ["eval.probes=26", "eval.probe_turns=1", "eval.controls=[]"], notes)
    assert "ignores eval.probe_turns, eval.probes" in notes.text
    assert measure(run, *printed_overrides(notes, run))["analysis"]["by_size"][0]["episodes"] == 26


def test_probes_that_the_allowance_cut_short_come_with_a_remedy(run):
    notes = quick.Notes()
    cut_short = measure(run, "eval.seed=1", "eval.probes=26", "eval.probe_turns=1", progress=notes)
    assert cut_short["analysis"]["by_size"][0]["episodes"] == 24
    assert measure(run, *printed_overrides(notes, run))["analysis"]["by_size"][0]["episodes"] == 26


def test_the_ledger_plays_again_what_follows_a_damaged_file(tmp_path):
    played = []

    def squares(numbers):
        played.extend(numbers)
        return [number**2 for number in numbers]

    assert Ledger(tmp_path).series("a/b", 5, squares, at_once=2) == [0, 1, 4, 9, 16]
    assert Ledger(tmp_path).series("a/b", 3, squares, at_once=2) == [0, 1, 4]
    (tmp_path / "a/b/0000002.json").write_text("[4,")
    assert Ledger(tmp_path).series("a/b", 6, squares, at_once=3) == [0, 1, 4, 9, 16, 25]
    assert played == [0, 1, 2, 3, 4, 2, 3, 4, 5]
