"""Whatever stops a run, the same command then gives what an uninterrupted run gives."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path

import kit
import pytest
import quick
import victim
from quick import log
from victim import after_call

from critswarm.errors import UserError
from critswarm.progress import Progress
from critswarm.runs.folder import RunFolder
from critswarm.train import interrupts

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and file-size limits need POSIX")

SCHEDULE = [
    "task.corpus=books",
    "warm_start.steps=3",
    "warm_start.sequences=2",
    "train.hold=9",
    "train.phase_steps=[1,0,3,1]",
    "train.check_every=3",
    "train.diagnose_episodes=1",
    "train.checkpoint_every=2",
    "train.keep_checkpoints=3",
    "eval.probes=1",
]
"""Every stage of a run, with checkpoints that fall inside the warm start and inside a phase."""
ON_THE_TINY_MODEL = [
    "model.name=model",
    "swarm.gate_bias=8",
    "swarm.max_steps=2",
    "swarm.block_tokens=2",
    "loss.mi_cascades=all",
    "eval.probe_steps=2",
]
LEARNER = "critswarm.backends.local.learner.LocalLearner"
KILLS = [
    ("critswarm.runs.folder.RunFolder.write", 1, []),
    (f"{LEARNER}.imitate", 3, ["warm-00000002"]),
    (f"{LEARNER}.save", 3, ["step-00000000", "step-00000001", "step-00000002.partial", "warm-00000002"]),
    ("critswarm.runs.folder.RunFolder.append", 2, ["step-00000000", "step-00000001", "step-00000002"]),
    (f"{LEARNER}.export_adapter", 1, ["step-00000002", "step-00000004", "step-00000005"]),
]
"""One run's lives: each dies after the nth call of a function, and leaves these checkpoints."""
PROSE = " ".join(f"The function {number} returns a value." for number in range(200))


def train(folder, *layers, origin=None):
    """Train the tiny model, and return what the user was told."""
    notes = quick.Notes()
    quick.train(folder, *SCHEDULE, *ON_THE_TINY_MODEL, *layers, progress=notes, origin=origin)
    return notes.text


def furnish(folder, model):
    """Put the corpus and the model where the settings look for them."""
    (folder / "books").mkdir()
    (folder / "books" / "a.txt").write_text(PROSE)
    (folder / "books" / "b.txt").write_text("The end.")
    (folder / "model").symlink_to(model)


@pytest.fixture(scope="module")
def reference(tmp_path_factory, tiny_model):
    """A run that nothing stopped. Its adapter and its critic both learn, so both must be restored."""
    folder = tmp_path_factory.mktemp("reference")
    furnish(folder, tiny_model)
    with chdir(folder):
        train(folder / "run")
    steps = log(folder / "run")
    assert all(step["grad_norm"] > 0 for step in steps[1:])
    assert sum(bool(step["loss_mi"]) for step in steps) >= 2
    return folder / "run"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    furnish(tmp_path, tiny_model)


@pytest.fixture
def finished(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "moved run")


@pytest.fixture
def unfinished(finished):
    """As if it had been killed while saving its last step."""
    for name in ("adapter", "checkpoints/step-00000005"):
        shutil.rmtree(finished / name)
    (finished / "summary.json").unlink()
    RunFolder(finished).set_status("running")
    return finished


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def names(folder):
    return sorted(path.name for path in folder.glob("checkpoints/*"))


def assert_same(folder, reference):
    for name in ("metrics.jsonl", "diagnostics.jsonl"):
        assert log(folder, name) == log(reference, name)
    for name in ("adapter/adapter_model.safetensors", "summary.json", "traces/phase-2.jsonl"):
        assert (folder / name).read_bytes() == (reference / name).read_bytes()
    assert not list(folder.rglob("*.partial"))


class Killed(BaseException):
    """Ends a run without any of the answers that it has to a signal or to an error."""


def test_kills_in_every_stage(reference, tmp_path, monkeypatch):
    folder = tmp_path / "run"

    def die():
        # A real kill gives nothing the chance to tidy up, so the next life gets the folder as it is now.
        shutil.copytree(folder, tmp_path / "left")
        raise Killed

    for function, nth, checkpoints in KILLS:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            after_call(patch, function, nth, die)
            train(folder)
        shutil.rmtree(folder)
        (tmp_path / "left").rename(folder)
        assert names(folder) == checkpoints
    assert "Resuming from step 5" in train(folder)
    assert_same(folder, reference)


@pytest.mark.slow
def test_sigkill_in_every_stage_of_a_run_on_nano(tmp_path):
    layers = [*SCHEDULE, "eval.controls=[untrained,no_comm,flood,gossip,hub]"]
    quick.train(tmp_path / "reference", *layers)
    assert all(step["grad_norm"] > 0 for step in log(tmp_path / "reference")[1:])

    kills = [f"{function}:{nth}" for function, nth, _ in KILLS]
    command = [sys.executable, victim.__file__, "run", " ".join([*quick.TINY, *layers]), *kills]
    lives = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    assert lives == [["-9", *checkpoints] for _, _, checkpoints in KILLS]

    notes = quick.Notes()
    quick.train(tmp_path / "run", *layers, progress=notes)
    assert "Resuming from step 5" in notes.text
    assert_same(tmp_path / "run", tmp_path / "reference")


def test_signals_save_and_exit(reference, tmp_path, monkeypatch):
    folder = tmp_path / "run"
    handler = signal.getsignal(signal.SIGTERM)
    for function, nth, number, saved in (
        (f"{LEARNER}.imitate", 1, signal.SIGTERM, "warm-00000001"),
        (f"{LEARNER}._update", 5, signal.SIGINT, "step-00000003-unlogged"),
        ("critswarm.train.trainer.check_phase", 1, signal.SIGTERM, "step-00000004-unlogged"),
        ("critswarm.evaluate.final.analyze_run", 1, signal.SIGINT, "step-00000005"),
    ):
        with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SystemExit)) as stopped:
            after_call(patch, function, nth, partial(signal.raise_signal, number))
            train(folder)
        assert getattr(stopped.value, "code", 130) == 128 + number
        assert RunFolder(folder).checkpoints()[-1].name == saved
    monkeypatch.setattr("critswarm.runs.ledger.write_file", lambda *_: pytest.fail("played twice"))
    train(folder)
    assert_same(folder, reference)
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_second_ctrl_c_saves_no_half_made_update(unfinished, monkeypatch):
    monkeypatch.setattr(interrupts, "_ECHO_SECONDS", 0)

    def ctrl_c_twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    after_call(monkeypatch, f"{LEARNER}._update", 1, ctrl_c_twice)
    with pytest.raises(KeyboardInterrupt):
        train(unfinished)
    assert names(unfinished) == ["step-00000002", "step-00000004"]


def test_a_closed_pipe_does_not_cut_a_step_short():
    with pytest.raises(KeyboardInterrupt), interrupts.Interrupts(sys.exit) as handler, handler.deferred():
        signal.raise_signal(signal.SIGINT)
    assert not handler.midway


def test_a_full_disk_keeps_the_last_checkpoint(unfinished, reference, monkeypatch):
    import resource

    learner_bytes = (unfinished / "checkpoints/step-00000004/learner.safetensors").stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (learner_bytes // 2, limits[1]))
        with pytest.raises(UserError, match=r"step-00000005: .*too large.*last good checkpoint is .*4$"):
            train(unfinished)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert names(unfinished) == ["step-00000002", "step-00000004"]

    def half_a_line(run, name, line):
        with (run.path / name).open("a") as file:
            file.write(json.dumps(line)[:50])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(RunFolder, "append", half_a_line)
        train(unfinished)
    train(unfinished)
    assert_same(unfinished, reference)


def test_diverged_weights_do_not_displace_the_last_good_checkpoint(tmp_path):
    layers = (
        "warm_start.steps=0 train.phase_steps=[0,0,3,0] train.checkpoint_every=1 train.keep_checkpoints=1"
    )
    with pytest.raises(UserError, match=r"not finite.*last good checkpoint is .*step-00000000$"):
        train(tmp_path / "run", *layers.split(), "train.learning_rate=1e30")
    assert names(tmp_path / "run") == ["step-00000000"]


def test_a_loss_that_is_not_finite_is_named(unfinished, monkeypatch):
    monkeypatch.setattr(f"{LEARNER}.step", lambda *_, **__: {"loss_mi": float("nan")})
    with pytest.raises(UserError, match=r"loss_mi is nan.*step-00000004$"):
        train(unfinished)
    assert len(log(unfinished)) == 4


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["learner.safetensors", "state.json", "SHA256SUMS"])
@pytest.mark.parametrize("harm", [flip_a_bit, Path.unlink, lambda p: os.truncate(p, p.stat().st_size // 2)])
def test_any_damage_to_a_checkpoint_is_detected(finished, name, harm):
    *_, before, last = RunFolder(finished).checkpoints()
    harm(last / name)
    intact, damaged = RunFolder(finished).store.newest_intact()
    assert (intact, list(damaged)) == (before, [last])


def test_the_checkpoint_before_a_damaged_one_is_used(finished, reference):
    flip_a_bit(finished / "checkpoints/step-00000005/learner.safetensors")
    with pytest.raises(UserError, match="step-00000005 is damaged"):
        kit.stored(finished, [], Progress())
    notes = train(finished)
    assert "step-00000005 is damaged" in notes and "Resuming from step 4" in notes
    assert_same(finished, reference)


def test_a_run_with_no_intact_checkpoint_is_not_started_over(unfinished):
    for checkpoint in RunFolder(unfinished).checkpoints():
        flip_a_bit(checkpoint / "state.json")
    before = contents(unfinished)
    with pytest.raises(UserError, match="no intact checkpoint"):
        train(unfinished)
    assert contents(unfinished) == before


def test_a_raised_cap_goes_on_as_if_it_had_always_been_there(reference, tmp_path):
    folder = tmp_path / "run"
    train(folder, "train.phase_steps=[1,0,1,0]")
    short = (folder / "summary.json").read_bytes()
    assert "Phase 0 can take no more steps" in train(folder, "train.phase_steps=[5,0,3,1]")
    assert RunFolder(folder).config == RunFolder(reference).config
    assert (folder / "earlier/001/summary.json").read_bytes() == short
    for name in ("adapter/adapter_model.safetensors", "summary.json"):
        assert (folder / name).read_bytes() == (reference / name).read_bytes()
    assert [line["loss"] for line in log(folder)] == [line["loss"] for line in log(reference)]


def test_a_fork_that_is_killed_before_its_first_checkpoint_starts_again(reference, tmp_path, monkeypatch):
    folder = tmp_path / "fork"
    origin = reference / "checkpoints/step-00000004"

    def die():
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        after_call(patch, f"{LEARNER}.save", 1, die)
        train(folder, origin=origin)
    assert len(log(folder)) == 4 and names(folder) == []
    train(folder, origin=origin)
    assert_same(folder, reference)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ("seed=1", "seed was 0 and is 1"),
        ("train.phase_steps=[1,0,2,9]", r"train.phase_steps was \[1, 0, 3, 1\]"),
        ("task.corpus=books/a.txt", "task.corpus was 'books' and is 'books/a.txt'"),
        ("swarm.topology=ring.py:ring", "swarm.topology was 'random_regular'"),
    ],
)
def test_a_changed_setting_is_refused_by_name(finished, layer, cause):
    before = contents(finished)
    with pytest.raises(UserError, match=cause):
        train(finished, layer)
    assert contents(finished) == before


def test_a_corpus_is_known_by_its_text(finished):
    shutil.copytree("books", "shelf")
    Path("shelf/a.txt").write_text(PROSE.replace(". ", ".\r\n"), encoding="utf-16")
    (finished / "report.html").unlink()
    assert "has ended already" in train(finished, "task.corpus=shelf", "model.cache_mb=9")
    assert (finished / "report.html").exists()
    Path("books/a.txt").write_text(PROSE + " More.")
    Path("books/b.txt").rename("books/c.txt")
    with pytest.raises(UserError, match=r"edited: a\.txt; new: c\.txt; gone: b\.txt"):
        train(finished)


def test_a_model_is_known_by_its_weights(finished):
    shutil.copytree("model", "copy")
    kit.stored(finished, ["model.name=copy"], Progress())
    flip_a_bit(Path("copy/model.safetensors"))
    for use in (
        lambda: train(finished, "model.name=copy"),
        lambda: kit.stored(finished, ["model.name=copy"], Progress()),
    ):
        with pytest.raises(UserError, match=r"weights of model\.name = copy"):
            use()


def test_a_moved_run_finds_its_corpus_from_another_directory(finished, tmp_path):
    shutil.rmtree("books")
    notes = quick.Notes()
    setup, _ = kit.stored(finished, [], notes)
    assert Path(setup.config.task.corpus).is_absolute() and "changed" not in notes.text


def test_a_second_trainer_is_refused(unfinished):
    with RunFolder(unfinished).locked(), pytest.raises(UserError, match="another process"):
        train(unfinished)


@pytest.mark.parametrize(
    ("name", "text"), [("thesis.tex", "x"), ("run.json", '{"format": 1, "job": 7}'), ("run.json", "[1")]
)
def test_a_folder_that_is_not_a_run_is_never_written_into(tmp_path, name, text):
    folder = tmp_path / "mine"
    folder.mkdir()
    (folder / name).write_text(text)
    for out in (folder, folder / name):
        with pytest.raises(UserError, match=r"not a run folder|damaged"):
            train(out)
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(name, text)]


@pytest.mark.parametrize("name", ["run.json", "config.toml", "summary.json"])
def test_a_newer_format_is_refused_by_name(finished, name):
    text = (finished / name).read_text()
    (finished / name).write_text(
        text.replace('"format": 1', '"format": 7').replace("format = 1", "format = 7")
    )
    with pytest.raises(UserError, match=rf"{name} has \w+ format 7"):
        train(finished)


def test_a_newer_checkpoint_is_refused_and_not_taken_for_damage(unfinished, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("critswarm.runs.checkpoints.FORMAT", 7)
        RunFolder(unfinished).store.save("step-00000005", {}, lambda folder: (folder / "new").touch())
    with pytest.raises(UserError, match="checkpoint format 7"):
        train(unfinished)
