"""The baselines do the work that they stand for, and no more."""

import pytest
import quick
import torch
from peft.tuners import lora

from critswarm.backends.losses import token_logit
from critswarm.bench.baselines import PlainModels
from critswarm.bench.meters import measured
from critswarm.bench.plain_sampler import PlainSampler
from critswarm.bench.script import CuedText, ScriptedTurn, roll_out, scripted_turn
from critswarm.bench.served import ServedRollout
from critswarm.config.scenario import scenarios
from critswarm.rollout.setup import load_setup
from critswarm.train.estimate.workload import Workload

SPEAK = 7
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def models(tiny_model):
    models = PlainModels(quick.config(f"model.name={tiny_model}"))
    generator = torch.Generator().manual_seed(0)
    for weight in models.learner.adapter.parameters.values():
        weight.data.normal_(std=0.1, generator=generator)
    models.merge()
    return models


def workload(*layers):
    setup = load_setup(quick.config("swarm.block_tokens=28", *layers), lambda note: None)
    return Workload(setup, scenarios(setup.config)[0], relay_rate=0.6)


def next_logits(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[:, -1]


def test_the_model_that_samples_has_the_adapter_merged_and_the_one_that_learns_has_pefts_layers(models):
    assert not any(isinstance(layer, lora.LoraLayer) for layer in models.sampling.modules())
    adapted = [layer for layer in models.learning.modules() if isinstance(layer, lora.Linear)]
    assert adapted and all(layer.forward.__func__ is lora.Linear.forward for layer in adapted)
    torch.testing.assert_close(next_logits(models.sampling, (3, 4)), next_logits(models.learning, (3, 4)))


def test_identical_gates_are_scored_once(models):
    prompts = [(3, 4, 5), (6, 8), (3, 4, 5)]
    sampler = PlainSampler(models.sampling, SPEAK, batch_tokens=64)
    expected = [token_logit(next_logits(models.sampling, prompt), SPEAK).item() for prompt in prompts]
    assert sampler.gates(prompts) == pytest.approx(expected, abs=1e-4)
    assert measured(lambda: sampler.gates(prompts), CPU, [models.sampling]).tokens == 2 * 3


def test_generate_computes_a_shared_prompt_once_and_is_given_its_cues(models):
    turn = ScriptedTurn((0,), tuple(range(20)), (CuedText((1, 2, 3), (0, 0)), CuedText((4, 5), (0, 0, 0))))
    passes = []
    embedding = models.sampling.get_input_embeddings()
    with embedding.register_forward_hook(lambda layer, inputs, output: passes.append(inputs[0].shape)):
        PlainSampler(models.sampling, SPEAK, batch_tokens=64).write([turn] * 4)
    # The second cue goes in together with the first block's last token.
    assert passes == [(1, 20), (4, 3), (4, 1), (4, 3), (4, 1), (4, 1)]


def test_generate_continues_each_turns_own_context_whatever_the_padding(models, monkeypatch):
    turns = [
        ScriptedTurn((0,), (3, 4), (CuedText((9,), (0, 0, 0)),)),
        ScriptedTurn((1,), (3, 4), (CuedText((10, 11), (0,)), CuedText((12,), (0, 0)))),
        ScriptedTurn((2,), (5, 6, 8), (CuedText((13,), (0, 0)), CuedText((14, 15), (0, 0)))),
    ]
    sampler = PlainSampler(models.sampling, SPEAK, batch_tokens=64)
    models.sampling.generation_config.do_sample = False
    drawn = []
    draw = sampler._draw
    monkeypatch.setattr(sampler, "_draw", lambda *arguments: drawn.append(draw(*arguments)) or drawn[-1])
    sampler.write(turns)

    expected = [[], []]
    for turn in turns:
        context = turn.prompt
        for number, block in enumerate(turn.blocks):
            context += block.cue
            for _ in block.text:
                context += (next_logits(models.sampling, context).argmax().item(),)
            expected[number].append(list(context[-len(block.text) :]))
    assert [[row[row >= 0].tolist() for row in block] for block in drawn] == expected


@pytest.mark.parametrize(
    "layers", [(), ("swarm.thinking=true", "swarm.one_action=true", "warm_start.steps=1")]
)
def test_a_scripted_turn_is_the_whole_context_and_draws_only_the_policys_text(layers):
    played = workload(*layers)
    transcript = played.setup.transcript
    for turn in played.turns:
        scripted = scripted_turn(transcript, turn.view, turn.reply)
        reply = tuple(token for block in scripted.blocks for token in block.cue + block.text)
        assert scripted.prompt + reply == transcript.prompt(turn.view) + turn.reply.tokens
        assert all(transcript.tokenizer.decode(block.cue).endswith(":") for block in scripted.blocks)


class SlotEngine:
    """An engine whose slots each remember their last context, and draw tokens that no other slot draws."""

    def __init__(self):
        self.held = {}
        self.finished = []
        self.gates = []
        self.drawn = 0
        self.discarded = 0

    def submit(self, slot, prompt, length, is_gate=False):
        held = self.held.get(slot, ())
        self.discarded += prompt[: len(held)] != held
        tokens = (-1 - slot,) * length
        self.held[slot] = prompt if is_gate else prompt + tokens
        self.finished.append((slot, tokens))
        if is_gate:
            self.gates.append(prompt)
        else:
            self.drawn += length

    def next_finished(self):
        return self.finished.pop()

    def share(self, source, targets):
        self.held.update(dict.fromkeys(targets, self.held[source]))


def test_an_engine_scores_each_distinct_prompt_once_and_never_has_to_discard_its_cache():
    engine = SlotEngine()
    played = workload()
    turns = []
    roll_out(played, turns.extend)
    roll_out(played, ServedRollout(engine).write)
    assert len(engine.gates) == len({turn.prompt for turn in turns}) < len(turns)
    assert engine.drawn == sum(len(block.text) for turn in turns for block in turn.blocks)
    assert len(engine.held) == 2 * 4
    assert not engine.discarded
