"""Starting from another run: `--from` goes on with it, and `--adapter` takes only its weights."""

import json
import shlex
import shutil
from unittest import mock

import kit
import pytest
import quick
import torch
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner
from victim import after_call

from critswarm.cli.main import app
from critswarm.errors import UserError
from critswarm.progress import Progress
from critswarm.runs.checkpoints import stored_schedule
from critswarm.runs.folder import RunFolder
from critswarm.train import run
from critswarm.train.inherited import describe_inherited
from critswarm.train.startup import start_or_resume
from critswarm.train.trainer import Trainer

LEARNER = "critswarm.backends.local.learner.LocalLearner"
OTHER_TASK = ("task.linkage=chain", "task.budget=4")
MARK = "Inherited from the run old, whose settings differ. "


@pytest.fixture(scope="module")
def layers(tiny_model):
    steps = ("warm_start.steps=2", "warm_start.sequences=2", "train.phase_steps=[0,1,1,0]")
    return (*quick.on_tiny_model(tiny_model), "swarm.max_steps=2", *steps)


@pytest.fixture(scope="module")
def old(tmp_path_factory, layers):
    """A run that has ended its phases, with its adapter exported."""
    folder = RunFolder(tmp_path_factory.mktemp("runs") / "old")
    with start_or_resume(folder, quick.config(*layers), Progress(), None) as active:
        Trainer(active).train()
        active.learner.export_adapter(folder.path / "adapter")
    return folder


def started(folder, *layers, origin=None, adapter=None, train=False):
    """Start or resume a run, and give its learner, its schedule and what the user was told."""
    notes = quick.Notes()
    with start_or_resume(RunFolder(folder), quick.config(*layers), notes, origin, adapter) as active:
        if train:
            Trainer(active).train()
        return active.learner, active.schedule, notes.text


def gates(learner, reference=False, agent=0):
    return learner.sampler(reference).token_logits([(5, 6, 7), (9, 8)], 5, [agent, agent])


def test_from_a_finished_run_says_that_nothing_is_left_and_names_a_command_that_trains(old, layers, tmp_path):
    _, schedule, told = started(tmp_path / "fork", *layers, *OTHER_TASK, origin=old.path)
    assert schedule.finished and told.startswith("Nothing is left to train")
    assert all(phase["sentence"].startswith(MARK) for phase in schedule.ended[:3])
    assert "inherited phases 0, 1, 2 from" in describe_inherited(schedule.ended)
    checks = [line["held_out"]["sentence"] for line in quick.log(tmp_path / "fork")]
    assert checks == [MARK + line["held_out"]["sentence"] for line in old.metrics()]

    command = shlex.split(told.splitlines()[1])
    assert command[:2] + command[-2:] == ["critswarm", "train", "--out", "NEW"]
    with mock.patch.object(run, "train", side_effect=SystemExit) as called:
        CliRunner().invoke(app, command[1:])
    config, _, _, origin, adapter = called.call_args.args
    assert (config, origin, adapter) == (quick.config(*layers, *OTHER_TASK), None, old.checkpoints()[-1])


@pytest.mark.parametrize(
    ("layer", "inherited"),
    [("eval.tasks=2", []), ("loss.sparsity=0", [2]), ("train.phase_steps=[0,2,1,0]", [1, 2])],
)
def test_a_phase_is_marked_if_the_new_settings_could_have_changed_it(old, layers, tmp_path, layer, inherited):
    _, schedule, _ = started(tmp_path / "fork", *layers, layer, origin=old.path)
    assert [phase["phase"] for phase in schedule.ended if phase.get("inherited_from") == "old"] == inherited
    assert [phase["phase"] for phase in schedule.ended if MARK in phase["sentence"]] == inherited


def test_from_a_run_with_steps_left_does_not_say_that_none_are(old, layers, tmp_path):
    _, schedule, told = started(tmp_path / "fork", *layers, "train.phase_steps=[0,1,1,1]", origin=old.path)
    assert not schedule.finished and "Nothing is left" not in told


@pytest.mark.parametrize("form", ["run", "checkpoint", "adapter", "alone", "for each agent"])
def test_an_adapter_gives_its_weights_and_nothing_else(old, layers, tmp_path, form):
    paths = {"checkpoint": old.checkpoints()[-1], "adapter": old.path / "adapter"}
    paths["alone"] = shutil.copytree(old.path / "adapter", tmp_path / "mine")
    more = ["model.adapters=per_agent"] if form == "for each agent" else []
    learner, schedule, told = started(
        tmp_path / "new", *layers, *OTHER_TASK, "loss.critic_rank=3", *more, adapter=paths.get(form, old.path)
    )
    trained = kit.learner(kit.setup(*quick.TINY, *layers))
    base = gates(trained)
    trained.load(old.checkpoints()[-1])
    assert gates(learner, agent=3) == pytest.approx(gates(trained), abs=1e-6) != base

    new = RunFolder(tmp_path / "new")
    assert (schedule.step, schedule.warm_step, new.metrics()) == (0, 0, [])
    assert not any(
        name.startswith("exp_avg") for name in load_file(new.checkpoints()[0] / "learner.safetensors")
    )
    assert '"untrained" here means' in told and '"untrained" here means' in new.info["notes"][-1]
    assert str(tmp_path.parent) not in json.dumps(new.info) and new.info["starting_adapter"]


def test_without_a_warm_start_the_adapter_is_the_untrained_policy(old, layers, tmp_path):
    learner, schedule, _ = started(
        tmp_path / "new", *layers, "warm_start.steps=0", adapter=old.path, train=True
    )
    trained, _, _ = started(tmp_path / "fork", *layers, origin=old.path)
    assert gates(learner, reference=True) == gates(trained) != gates(trained, reference=True)
    assert schedule.step == 2 and not describe_inherited(schedule.ended)

    started(tmp_path / "fork of new", *layers, "warm_start.steps=0", origin=tmp_path / "new")
    assert any('"untrained" here means' in note for note in RunFolder(tmp_path / "fork of new").info["notes"])


class Killed(BaseException):
    """Ends a run without any of the answers that it has to a signal or to an error."""


def kill():
    raise Killed


def test_a_run_from_an_adapter_resumes_after_a_kill_and_never_from_other_weights(old, layers, tmp_path):
    whole, _, _ = started(tmp_path / "whole", *layers, adapter=old.path, train=True)
    folder = tmp_path / "killed"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        after_call(patch, f"{LEARNER}.save", 1, kill)
        started(folder, *layers, adapter=old.path)
    with pytest.raises(UserError, match="started from checkpoints/step-00000002 of the run old, and has no"):
        started(folder, *layers)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        after_call(patch, f"{LEARNER}.imitate", 1, kill)
        started(folder, *layers, adapter=old.path, train=True)
    assert stored_schedule(RunFolder(folder).checkpoints()[-1])["warm_step"] == 0

    resumed, _, told = started(folder, *layers, adapter=tmp_path / "gone", train=True)
    assert "--adapter is not read again" in told
    assert gates(resumed) == gates(whole) and quick.log(folder) == quick.log(tmp_path / "whole")


@pytest.mark.parametrize(
    ("alone", "layer", "cause"),
    [
        (False, "model.lora_rank=4", "model.lora_rank was 2 and is 4"),
        (False, "model.lora_alpha=7", "model.lora_alpha was 32 and is 7"),
        (False, "model.name=nano", "the weights of model.name = nano are not those"),
        (False, "backend=tinker", "backend was 'local' and is 'tinker'"),
        (True, "model.lora_rank=4", "needs model.lora_rank = 2, not 4"),
        (True, "model.name=nano", "is for the model .*tiny, but model.name = nano"),
        (True, "backend=tinker", "only from its own checkpoints"),
        (True, "model.lora_targets=q_proj", "it has a further weight"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(old, layers, tmp_path, alone, layer, cause):
    adapter = shutil.copytree(old.path / "adapter", tmp_path / "mine") if alone else old.path
    with pytest.raises(UserError, match=cause):
        started(tmp_path / "new", *layers, layer, adapter=adapter)
    assert not (tmp_path / "new").exists()


def test_what_is_no_adapter_is_refused(old, layers, tmp_path):
    def refused(cause, folder=tmp_path / "new", **source):
        with pytest.raises(UserError, match=cause):
            started(folder, *layers, **source)

    refused("is not a run, a run's checkpoint or a folder with", adapter=tmp_path)
    refused("not an intact checkpoint", adapter=old.path / "checkpoints" / "step-00000009")
    refused("Give one of the two", adapter=old.path, origin=old.path)
    refused("holds a run that had no --adapter", folder=old.path, adapter=old.path)

    mine = shutil.copytree(old.path / "adapter", tmp_path / "mine")
    weights = mine / "adapter_model.safetensors"
    factors = load_file(weights)
    save_file({name: torch.full_like(factor, torch.nan) for name, factor in factors.items()}, weights)
    refused("is not finite", adapter=mine)
    save_file({name: torch.zeros(2, 5) for name in factors}, weights)
    refused(r"has the shape \[2, 5\]", adapter=mine)
    weights.write_text("no tensors")
    refused("cannot read the adapter's weights", adapter=mine)
