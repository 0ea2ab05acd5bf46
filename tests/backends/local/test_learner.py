"""The learner on episodes of the nano model, against the method's formulas on plain transformers + PEFT."""

import math
from dataclasses import replace
from statistics import fmean

import kit
import networkx as nx
import pytest
import quick
import torch
from backends.helpers import experience, gradient, nudged, relative_error
from peft import PeftModel
from transformers import AutoModelForCausalLM

from critswarm.backends.local.loading import load_sampling_model
from critswarm.backends.model_files import NANO
from critswarm.backends.protocols import Batch, Sample, Trajectory
from critswarm.errors import UserError
from critswarm.swarm.credit.advantages import group_advantages
from critswarm.swarm.gate import Gate
from critswarm.tasks.turns import BlockKind
from critswarm.train.step import train_step

GATE = Gate(threshold=0.6, temperature=1.5, bias=2.5)
SMALL = ("swarm.agents=4", "swarm.degree=2", "swarm.max_steps=4", "task.slots=2", "task.decoys=0")
OFF_POLICY = (*SMALL, "swarm.agents=5", "task.slots=4", "swarm.max_steps=6", "swarm.temperature=1.3")
"""Large enough for a productive cascade, without which L_MI is 0."""


def plain(learner, folder):
    learner.export_adapter(folder)
    base = AutoModelForCausalLM.from_pretrained(NANO, dtype=torch.float32)
    return PeftModel.from_pretrained(base, folder, is_trainable=True).eval()


class ByHand:
    """Each term from its definition, one turn at a time. The reference is the model without its adapter."""

    def __init__(self, setup, group, model, critic):
        self.setup, self.group, self.model, self.critic = setup, group, model, critic
        self.states = {}
        self.contexts = {}
        self.speaking = []

    def terms(self):
        agents = []
        for number, advantages in enumerate(group_advantages(self.group, self.setup.config.credit)):
            for turns, advantage in zip(self.group[number].episode.turns, advantages, strict=True):
                blocks = [loss for turn in turns for loss in self.block_losses(number, turn, advantage)]
                agents.append(sum(blocks) / len(blocks))
        sparse = sum(self.speaking) / (len(agents) * self.setup.config.swarm.max_steps)
        return {"loss_grpo": sum(agents) / len(agents), "loss_mi": self.infonce(), "loss_sparse": sparse}

    def block_losses(self, number, turn, advantage):
        loss = self.setup.config.loss
        prompt = self.setup.transcript.prompt(turn.view)
        tokens = torch.tensor([prompt + turn.reply.tokens])
        output = self.model(tokens, output_hidden_states=True, logits_to_keep=len(turn.reply.tokens) + 1)
        with torch.no_grad(), self.model.disable_adapter():
            frozen = self.model(tokens, logits_to_keep=len(turn.reply.tokens) + 1)
        for block in turn.reply.blocks:
            both = [each.logits[0, block.start : block.end].double() for each in (output, frozen)]
            if block.kind is BlockKind.GATE:
                p, q = (logits.softmax(-1)[:, self.setup.transcript.speak] for logits in both)
                self.speaking.append(p.sum())
                new, reference = shut_and_open(p.logit()), shut_and_open(q.logit())
                chosen = [int(turn.reply.message is not None)]
                old = shut_and_open(torch.tensor([turn.logit]))[0, chosen]
                beta = loss.kl
            else:
                new, reference = ((logits / 1.3).softmax(-1) for logits in both)
                chosen = list(turn.reply.tokens[block.start : block.end])
                old = torch.tensor(block.logprobs).exp()
                beta = loss.kl + loss.text_kl
            if block.kind is BlockKind.BROADCAST:
                state = output.hidden_states[-1][0, len(prompt) + block.start - 1]
                broadcast = (number, self.group[number].episode.broadcasts.index(turn))
                self.states[broadcast] = state / state.norm()
                self.contexts[broadcast] = prompt + turn.reply.tokens[: block.start]
            ratio = new[range(len(chosen)), chosen] / old
            kl = (new * (new / reference).log()).sum(-1)
            yield (beta * kl - torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)).mean()

    def infonce(self):
        graph = nx.DiGraph()
        graph.add_nodes_from(self.states)
        for number, credited in enumerate(self.group):
            for child, parents in credited.parents.items():
                graph.add_edges_from(((number, parent), (number, child)) for parent in parents)
        bilinear = self.critic.factors[0] @ self.critic.factors[1].T
        total = sum(sum(credited.attribution.values()) for credited in self.group)
        loss = 0
        for parent, (number, child) in graph.edges:
            related = {parent} | nx.ancestors(graph, parent) | nx.descendants(graph, parent)
            twins = {other for other in self.states if self.contexts[other] == self.contexts[number, child]}
            candidates = [(number, child), *(other for other in self.states if other not in related | twins)]
            scores = torch.stack([self.states[parent] @ bilinear @ self.states[c] for c in candidates]) / 0.1
            credited = self.group[number]
            share = credited.attribution.get(child, 0) / len(credited.parents[child]) / total
            loss = loss - share * scores.log_softmax(0)[0]
        return loss


def shut_and_open(logits):
    """Their probabilities under `GATE`."""
    opens = torch.sigmoid((logits + 2.5 - math.log(0.6 / 0.4)) / 1.5)
    return torch.stack([1 - opens, opens], 1)


@pytest.fixture(scope="module")
def off_policy():
    """Experience from the warm start, and a learner that has moved since, so that no term is trivial."""
    setup = kit.setup(*OFF_POLICY)
    learner = kit.learner(setup)
    group, batch = experience(setup, learner.sampler(), GATE)
    nudged(learner, 0.06)
    return setup, learner, group, batch


def test_each_term_and_its_gradient_equal_the_hand_computation(off_policy, tmp_path):
    setup, learner, group, batch = off_policy
    model = plain(learner, tmp_path)
    expected = ByHand(setup, group, model, learner.critic).terms()
    base, metrics = gradient(learner, replace(batch, mi_weight=0.0, sparsity_weight=0.0))
    found = {
        "loss_grpo": base,
        "loss_mi": (gradient(learner, replace(batch, mi_weight=2.0, sparsity_weight=0.0))[0] - base) / 2,
        "loss_sparse": (gradient(learner, replace(batch, mi_weight=0.0, sparsity_weight=9.0))[0] - base) / 9,
    }
    assert metrics["clip_share"] > 0 and metrics["text_kl"] > 0
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for name, term in expected.items():
        assert metrics[name] == pytest.approx(term.item(), abs=1e-5), name
        wanted = torch.cat([g.ravel() for g in torch.autograd.grad(term, trainable, retain_graph=True)])
        assert wanted.norm() > 1e-4, name
        assert (found[name] - wanted).norm() < 2e-3 * wanted.norm(), name


def test_the_gradient_is_the_same_for_any_micro_batch_split(off_policy):
    _, learner, _, batch = off_policy
    split = kit.learner(kit.setup(*OFF_POLICY, "model.batch_tokens=50"))
    nudged(split, 0.06)
    split.network.logit_rows = 7
    expected, expected_losses = gradient(learner, batch)
    found, losses = gradient(split, batch)
    assert relative_error(found, expected) < 1e-4
    assert losses == pytest.approx(expected_losses, abs=1e-4)


def test_logits_exist_in_chunks_and_only_at_trained_positions(off_policy, monkeypatch):
    _, learner, _, batch = off_policy
    sizes, logits = [], learner.network.logits
    monkeypatch.setattr(learner.network, "logits", lambda hidden: sizes.append(len(hidden)) or logits(hidden))
    monkeypatch.setattr(learner.network, "logit_rows", 16)
    gradient(learner, batch)
    positions = [
        t.tokens[:at]
        for t in batch.trajectories
        for at in (*(g.position for g in t.gates), *(i for x in t.texts for i in range(x.start, x.end)))
    ]
    # Once for the policy and once for the reference. Equal contexts in one micro-batch share their logits.
    assert max(sizes) == 16 and 2 * len(set(positions)) <= sum(sizes) < 2 * len(positions)


@pytest.mark.parametrize(
    "layers",
    [("swarm.temperature=1.4",), ("swarm.thinking=true", "model.context=200", "swarm.block_tokens=12")],
)
def test_sampler_and_learner_agree_before_and_after_an_update(layers):
    setup = kit.setup(*SMALL, "train.learning_rate=1e-3", *layers)
    learner = kit.learner(setup)
    for _ in range(2):
        _, batch = experience(setup, learner.sampler(), GATE, episodes=1)
        metrics = learner.step(batch)
        assert metrics["logprob_gap"] < 1e-4 and metrics["clip_share"] == 0
    assert metrics["kl"] > 0
    assert learner.step(batch)["logprob_gap"] > 1e-2


def test_an_update_moves_gates_the_way_the_advantages_say():
    setup = kit.setup(*SMALL, "loss.sparsity=0", "loss.mi=0", "train.learning_rate=2e-5")
    learner = kit.learner(setup)
    _, batch = experience(setup, learner.sampler(), GATE)
    before = learner.step(batch)["loss_grpo"]
    assert learner.step(batch)["loss_grpo"] < before
    gates = [(t.tokens[: gate.position], gate) for t in batch.trajectories for gate in t.gates]
    moved = learner.sampler().token_logits([prompt for prompt, _ in gates], batch.speak)
    assert (
        fmean((new - g.logit) * g.advantage for new, (_, g) in zip(moved, gates, strict=True) if g.opened) > 0
    )


def test_after_an_update_the_sampler_equals_a_fresh_one_and_plain_peft(tmp_path):
    setup = kit.setup(*SMALL, "train.learning_rate=1e-2")
    learner, fresh = kit.learner(setup), kit.learner(setup)
    _, batch = experience(setup, learner.sampler(), GATE, episodes=1)
    prompts = [t.tokens[: t.gates[-1].position] for t in batch.trajectories]
    before = learner.sampler().token_logits(prompts, batch.speak)
    learner.step(batch)
    learner.save(tmp_path)
    fresh.load(tmp_path)
    after = learner.sampler().token_logits(prompts, batch.speak)
    assert after == fresh.sampler().token_logits(prompts, batch.speak) != pytest.approx(before, abs=0.1)
    assert fresh.sampler(reference=True).token_logits(prompts, batch.speak) == before
    sampling_only = load_sampling_model(setup.config, print)
    assert sampling_only.sampler(learner.weights()).token_logits(prompts, batch.speak) == after
    assert sampling_only.sampler(learner.weights(reference=True)).token_logits(prompts, batch.speak) == before
    p = plain(learner, tmp_path / "adapter")(torch.tensor(prompts[:1])).logits[0, -1].double().softmax(-1)
    assert after[0] == pytest.approx(p[batch.speak].logit().item(), abs=1e-3)


def test_a_non_canonical_token_sequence_is_trained_on_as_sampled():
    setup = kit.setup(*SMALL)
    encode = setup.transcript.tokenizer.encode
    spelt = tuple(token for letter in " wait\n" for token in encode(letter))
    assert spelt != encode(" wait\n")

    class Speller:
        def token_logits(self, prompts, token, agents):
            return [-99.0] * len(prompts)

        def generate(self, prompts, *_):
            return [Sample(spelt, (-1.0,) * len(spelt))] * len(prompts)

    group, batch = experience(setup, Speller(), GATE)
    assert group[0].episode.turns[0][0].reply.action_text == "wait"
    assert {t.tokens[x.start : x.end] for t in batch.trajectories for x in t.texts} == {spelt}


@pytest.mark.parametrize("exact", ["true", "false"])
def test_a_batch_with_nothing_to_train_stays_finite(exact):
    metrics = kit.learner(kit.setup(f"loss.exact_kl={exact}")).step(
        Batch([Trajectory((1, 2, 3))], 5, 0.0, 1.0)
    )
    assert (metrics["loss"], metrics["grad_norm"], metrics["information"]) == (0, 0, None)


def test_a_gradient_that_is_not_finite_never_reaches_the_weights(off_policy):
    setup, _, _, batch = off_policy
    learner = kit.learner(setup)
    with pytest.raises(UserError, match="not finite"):
        learner.step(replace(batch, sparsity_weight=math.inf))
    assert all(parameter.isfinite().all() for parameter in learner.adapter.parameters.values())


@pytest.mark.parametrize(("decay_after", "rate"), [(0, 1e-3), (50, 1e-3), (10, 2.5e-4)])
def test_the_learning_rate_falls_as_one_over_the_step(decay_after, rate, tiny_model):
    setup = kit.setup(
        *SMALL,
        *quick.on_tiny_model(tiny_model),
        "swarm.max_steps=2",
        "train.group_size=2",
        "train.learning_rate=1e-3",
        f"train.decay_after={decay_after}",
    )
    learner = kit.learner(setup)
    before = learner.adapter.snapshot()
    train_step(setup, learner, phase=2, step=40)
    # Adam's first update moves each weight by the learning rate.
    moved = max((weight - before[name]).abs().max() for name, weight in learner.adapter.snapshot().items())
    assert moved.item() == pytest.approx(rate, rel=1e-3)
