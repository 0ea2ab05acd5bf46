"""Whole episodes on the fast path against the plain one: padded batches, stock attention and stock PEFT."""

import threading

import kit
import pytest
import torch
import transformers as tf
from backends.helpers import DEVICES, experience, gradient, nudged, relative_error

from critswarm.backends.local.fused_llama import FusedLlama
from critswarm.backends.local.learner import LocalLearner
from critswarm.backends.protocols import Prompt
from critswarm.bench.baselines import one_sequence_per_block
from critswarm.swarm.gate import Gate

SIZES = {
    "vocab_size": 2048,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
    "eos_token_id": None,
}
FAMILIES = {
    "llama": tf.LlamaConfig(**SIZES),
    "qwen2": tf.Qwen2Config(**SIZES),
    "qwen3": tf.Qwen3Config(**SIZES, head_dim=16),
}
SMALL = ("swarm.agents=4", "swarm.degree=2", "swarm.max_steps=5")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_gates_tokens_edges_and_gradients_agree_while_the_context_slides(family, device, tmp_path):
    torch.manual_seed(0)
    model = tf.AutoModelForCausalLM.from_config(FAMILIES[family], attn_implementation="eager").eval()
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.data.uniform_(0.5, 1.5)
    model.save_pretrained(tmp_path)
    layers = ("swarm.max_steps=5", "swarm.block_tokens=4", "model.context=80", f"model.device={device}")
    setup = kit.setup(f"model.name={tmp_path}", *layers)
    fast = nudged(kit.learner(setup), 0.02)
    plain = nudged(LocalLearner(model, setup.config, shares_prefixes=False), 0.02)
    assert fast.network.shares_prefixes
    assert isinstance(fast.network, FusedLlama) == (family == "llama" and device == "cpu")

    ours = experience(setup, fast.sampler(), Gate(bias=9), episodes=1)
    theirs = experience(setup, plain.sampler(), Gate(bias=9), episodes=1)
    assert [t.reply.tokens for t in ours.turns] == [t.reply.tokens for t in theirs.turns]
    assert [t.logit for t in ours.turns] == pytest.approx([t.logit for t in theirs.turns], abs=1e-4)
    assert [c.parents for c in ours.group] == [c.parents for c in theirs.group]
    assert any(parents for credited in ours.group for parents in credited.parents.values())
    assert any(len(t.view.past) < i for own in ours.group[0].episode.turns for i, t in enumerate(own))
    assert relative_error(gradient(fast, ours.batch)[0], gradient(plain, ours.batch)[0]) < 1e-3

    prompts = [setup.transcript.prompt(turn.view) for turn in ours.turns[-3:]]
    samples = fast.sampler().generate([Prompt(prompt, 0) for prompt in prompts], 12, set(), 0)
    for prompt, sample in zip(prompts, samples, strict=True):
        greedy = model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)
        assert sample.tokens == tuple(greedy[0, len(prompt) :].tolist())


def test_prompt_lookup_saves_passes_and_changes_no_sample(monkeypatch):
    setup = kit.setup(*SMALL, "swarm.temperature=1.5")
    learner = kit.learner(setup)
    passes = []
    learner.network.model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(1))

    def tokens_and_passes():
        passes.clear()
        turns = experience(setup, learner.sampler(), Gate(bias=3)).turns
        return [turn.reply.tokens for turn in turns], len(passes)

    drafted, with_drafts = tokens_and_passes()
    monkeypatch.setattr("critswarm.backends.local.sampler._LONGEST_DRAFT", 0)
    stepped, without_drafts = tokens_and_passes()
    assert drafted == stepped
    assert with_drafts < 0.8 * without_drafts


def test_checkpointing_and_a_sequence_for_each_block_give_the_same_gradient(monkeypatch):
    monkeypatch.setattr("critswarm.backends.local.sampling_model.can_fuse", lambda *_: False)  # As on a GPU.
    setup = kit.setup(*SMALL)
    learner = nudged(kit.learner(setup), 0.02)
    batch = experience(setup, learner.sampler(), Gate(bias=3), episodes=1).batch
    assert batch.edges
    calls = []
    learner.network.model.model.layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    expected, _ = gradient(learner, batch)
    without_checkpointing = len(calls)
    assert relative_error(gradient(learner, one_sequence_per_block(batch))[0], expected) < 1e-3

    calls.clear()
    learner.network.recompute_activations()
    assert relative_error(gradient(learner, batch)[0], expected) < 1e-5
    assert len(calls) > without_checkpointing


def test_lanes_give_the_gradient_and_the_losses_of_one_thread_and_the_same_bits_each_time():
    setup = kit.setup(
        "swarm.agents=12", "model.batch_tokens=1536", "model.precision=fp32", "model.device=cpu"
    )
    learner = nudged(kit.learner(setup), 0.02)
    batch = experience(setup, learner.sampler(), Gate(bias=3)).batch
    expected, expected_losses = gradient(learner, batch)

    threads = set()
    embedding = learner.network.model.get_input_embeddings()
    embedding.register_forward_hook(lambda *_: threads.add(threading.current_thread()))
    torch.set_num_threads(3)
    try:
        (found, losses), (again, losses_again) = gradient(learner, batch), gradient(learner, batch)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
    assert len(threads) > 1 and batch.edges
    assert relative_error(found, expected) < 1e-4 and losses == pytest.approx(expected_losses, abs=1e-5)
    assert torch.equal(found, again) and losses == losses_again


def test_two_threads_sample_what_one_does():
    setup = kit.setup(*SMALL, "model.precision=fp32", "model.device=cpu")
    learner = nudged(kit.learner(setup), 0.02)
    expected = experience(setup, learner.sampler(), Gate(bias=3), episodes=1).turns
    torch.set_num_threads(2)
    try:
        found = experience(setup, learner.sampler(), Gate(bias=3), episodes=1).turns
    finally:
        torch.set_num_threads(1)
    assert [turn.reply.tokens for turn in found] == [turn.reply.tokens for turn in expected]
    assert [turn.logit for turn in found] == pytest.approx([turn.logit for turn in expected], abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_stays_close_to_fp32_on_the_cpu(device):
    setup = kit.setup(*SMALL)
    fp32 = nudged(kit.learner(setup), 0.02)
    bf16 = nudged(kit.learner(kit.setup(f"model.device={device}", "model.precision=bf16")), 0.02)
    batch = experience(setup, bf16.sampler(), Gate(), episodes=1).batch
    assert torch.cosine_similarity(gradient(bf16, batch)[0], gradient(fp32, batch)[0], dim=0) > 0.9
