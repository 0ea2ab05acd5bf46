"""What every back end must do, checked through the protocols alone, and against plain transformers."""

from contextlib import closing, nullcontext
from dataclasses import replace
from functools import cache

import kit
import pytest
import torch
from tinker_kit import fake, live
from tinker_kit.tiny import SWARM
from transformers import AutoModelForCausalLM

from critswarm.backends.model_files import NANO
from critswarm.backends.protocols import Batch, GateTarget, Prompt, TextTarget, Trajectory
from critswarm.config.load import load_config
from critswarm.train.step import train_step

BACKENDS = [
    pytest.param((nullcontext, ()), id="local"),
    pytest.param((nullcontext, ("ray.workers=2",)), id="workers", marks=pytest.mark.slow),
    pytest.param((fake.faked, ("backend=tinker",)), id="fake"),
    pytest.param((live.connected, ("backend=tinker",)), id="tinker", marks=live.MARKS),
]


@pytest.fixture(scope="module", params=BACKENDS)
def started(request, tmp_path_factory):
    service, layers = request.param
    setup, start = kit.setup(*SWARM, *layers), tmp_path_factory.mktemp("start")
    with service(), closing(kit.learner(setup)) as learner:
        learner.freeze_reference()
        learner.save(start)
        yield Swarm(setup, learner), start, service


@pytest.fixture
def swarm(started):
    swarm, start, service = started
    if service is live.connected:
        live.unload_all()
    swarm.learner.load(start)
    return swarm


class Swarm:
    def __init__(self, setup, learner):
        self.setup, self.learner, self.speak = setup, learner, setup.transcript.speak
        lines = ("Who ran the harbour?", "It was a long night.", "Nobody has read the file.")
        self.prompts = [(*setup.transcript.tokenizer.frame.start, *setup.transcript.encode(x)) for x in lines]

    def gates(self, reference=False):
        return self.learner.sampler(reference).token_logits(self.prompts, self.speak)

    def write(self, seeds, temperature=1.0, stop=None):
        prompts = [Prompt(self.prompts[0], seed) for seed in seeds]
        stop = self.setup.transcript.tokenizer.line_ends if stop is None else stop
        return self.learner.sampler().generate(prompts, self.setup.transcript.block_tokens, stop, temperature)

    def gate_batch(self, advantages, opened=True):
        """Each gate is at even odds, so that its outcome has something to learn."""
        trajectories = [
            Trajectory((*prompt, self.speak * opened), [], [GateTarget(len(prompt), logit, opened, 1, a, 1)])
            for prompt, logit, a in zip(self.prompts, self.gates(), advantages, strict=False)
        ]
        return Batch(trajectories, self.speak, -self.gates()[0], 1.0)


@cache
def base_model():
    return AutoModelForCausalLM.from_pretrained(NANO, dtype=torch.float32).requires_grad_(False)


def base_logprobs(tokens):
    return base_model()(torch.tensor([tokens])).logits[0].double().log_softmax(-1)


def test_a_gate_is_the_models_own_logit(swarm):
    expected = [base_logprobs(prompt)[-1, swarm.speak].exp().logit().item() for prompt in swarm.prompts]
    assert swarm.gates() == pytest.approx(expected, abs=1e-3)


def test_a_sample_has_the_models_log_probabilities_and_ends_at_its_first_stop(swarm):
    stop, prompt = swarm.setup.transcript.tokenizer.line_ends, swarm.prompts[0]
    samples = swarm.write(range(0, 60, 10))
    for sample in samples:
        expected = base_logprobs(prompt + sample.tokens)[len(prompt) - 1 :]
        chosen = expected[range(len(sample.tokens)), list(sample.tokens)]
        assert sample.logprobs == pytest.approx(chosen.tolist(), abs=1e-3)
        assert stop.isdisjoint(sample.tokens[:-1])
        assert sample.tokens[-1] in stop or len(sample.tokens) == swarm.setup.transcript.block_tokens
    assert any(sample.tokens[-1] in stop for sample in samples)


def test_a_seed_decides_a_sample_whatever_its_batch(swarm, started):
    together = [sample.tokens for sample in swarm.write(range(0, 60, 10), temperature=2.0)]
    swarm.learner.load(started[1])  # Or a remembered answer would pass.
    assert swarm.write([30], temperature=2.0)[0].tokens == together[3]
    assert len(set(together)) > 1


def test_a_temperature_of_zero_is_greedy(swarm):
    first, second = swarm.write([1, 2], temperature=0)
    best = base_logprobs(swarm.prompts[0] + first.tokens)[len(swarm.prompts[0]) - 1 : -1].argmax(-1)
    assert first.tokens == second.tokens == tuple(best.tolist())


@pytest.mark.parametrize(
    ("opened", "advantage", "rises"), [(True, 1, True), (True, -1, False), (False, 1, False)]
)
def test_an_update_moves_a_gate_as_its_advantage_says_and_not_the_reference(swarm, opened, advantage, rises):
    before = swarm.gates()
    metrics = swarm.learner.step(swarm.gate_batch([advantage], opened), decay=0.1)
    assert (swarm.gates()[0] - before[0]) * (1 if rises else -1) > 0.01
    assert swarm.gates(reference=True) == pytest.approx(before, abs=1e-4)
    assert metrics["logprob_gap"] < 1e-3 and metrics["kl"] == pytest.approx(0, abs=1e-6)
    assert metrics["loss_grpo"] == pytest.approx(-advantage, abs=1e-3)


def test_an_update_moves_text_as_its_advantage_says(swarm):
    sampler, token = swarm.learner.sampler(), swarm.setup.transcript.encode(" the")[0]
    prompts, advantages = swarm.prompts[:2], (1.0, -1.0)
    before = torch.tensor(sampler.token_logits(prompts, token))
    trajectories = [
        Trajectory((*prompt, token), [TextTarget(len(prompt), len(prompt) + 1, 0.5, advantage, (logprob,))])
        for prompt, advantage, logprob in zip(
            prompts, advantages, before.sigmoid().log().tolist(), strict=True
        )
    ]
    swarm.learner.step(Batch(trajectories, swarm.speak, 0.0, 1.0), decay=0.1)
    moved = torch.tensor(swarm.learner.sampler().token_logits(prompts, token)) - before
    assert moved[0] > 0.01 and moved[1] < -0.01


def test_imitation_nears_its_label_and_then_becomes_the_reference(swarm):
    prompt, before = swarm.prompts[0], swarm.gates()
    examples = [Trajectory((*prompt, swarm.speak), [], [GateTarget(len(prompt), 2.0, True, 1.0)])]
    losses = [swarm.learner.imitate(examples, swarm.speak, 5e-5)["gate_loss"] for _ in range(2)]
    assert losses[0] > losses[1] > 0 and abs(swarm.gates()[0] - 2) < abs(before[0] - 2)
    taught = swarm.gates()
    swarm.learner.freeze_reference()
    assert swarm.gates(reference=True) == pytest.approx(taught, abs=1e-4) == swarm.gates()


def test_a_checkpoint_restores_the_weights_and_the_optimiser(swarm, tmp_path):
    before = swarm.gates()
    swarm.learner.step(swarm.gate_batch([1]), decay=0.1)
    swarm.learner.save(tmp_path)
    # Momentum carries this step against its own gradient. A fresh optimiser would go the other way.
    saved, against = swarm.gates(), swarm.gate_batch([-0.01])
    swarm.learner.step(against, decay=0.1)
    uninterrupted = swarm.gates()
    assert uninterrupted[0] > saved[0] + 0.01

    swarm.learner.load(tmp_path)
    assert swarm.gates() == pytest.approx(saved, abs=1e-4)
    swarm.learner.step(against, decay=0.1)
    assert swarm.gates() == pytest.approx(uninterrupted, abs=1e-3)
    assert swarm.gates(reference=True) == pytest.approx(before, abs=1e-4)


def test_weights_can_be_taken_from_a_checkpoint_without_its_reference(swarm, tmp_path):
    before = swarm.gates()
    swarm.learner.step(swarm.gate_batch([1, 1, 1]))
    trained = swarm.gates()
    swarm.learner.save(tmp_path)
    swarm.learner.step(swarm.gate_batch([1, 1, 1]))
    swarm.learner.freeze_reference()
    reference = swarm.gates(reference=True)
    swarm.learner.load_weights(tmp_path)
    assert swarm.gates() == pytest.approx(trained, abs=1e-4) != before
    assert swarm.gates(reference=True) == pytest.approx(reference, abs=1e-4)


def test_a_checkpoint_outlives_the_one_that_it_was_loaded_from(swarm, tmp_path):
    swarm.learner.step(swarm.gate_batch([1]), decay=0.1)
    expected = swarm.gates() + swarm.gates(reference=True)
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        swarm.learner.save(tmp_path / name)
        if name == "second":
            swarm.learner.discard(tmp_path / "first")
        swarm.learner.load(tmp_path / name)
    assert swarm.gates() + swarm.gates(reference=True) == pytest.approx(expected, abs=1e-4)


def test_a_batch_with_nothing_to_train_changes_nothing(swarm):
    before = swarm.gates()
    metrics = swarm.learner.step(replace(swarm.gate_batch([]), trajectories=[Trajectory(swarm.prompts[0])]))
    assert metrics["loss"] == 0 and swarm.gates() == pytest.approx(before, abs=1e-6)


def test_each_step_plays_its_episodes_on_the_weights_that_it_then_trains(swarm):
    setup = replace(swarm.setup, config=load_config(["swarm.max_steps=2"], swarm.setup.config))
    first, second = (train_step(setup, swarm.learner, 2, step) for step in (1, 2))
    assert max(first["logprob_gap"], second["logprob_gap"]) < 1e-3
    assert first["kl"] == pytest.approx(0, abs=1e-6) and second["kl"] > 1e-5
    assert first["broadcasts"] > 0
