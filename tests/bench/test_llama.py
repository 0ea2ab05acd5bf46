"""The llama.cpp baseline. Most of it needs `llama-server` on PATH."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import quick
import torch

from critswarm.backends.local.loading import load_model
from critswarm.bench.compare import Bench
from critswarm.bench.llama.server import LlamaServer
from critswarm.bench.results import Baseline
from critswarm.progress import Progress

PROGRAM = shutil.which("llama-server")
needs_server = pytest.mark.skipif(not PROGRAM, reason="llama.cpp's llama-server is not on PATH")
SMOLLM2 = pytest.param(
    "HuggingFaceTB/SmolLM2-135M-Instruct", marks=[pytest.mark.pretrained, pytest.mark.slow]
)

pytest.importorskip("gguf")


@pytest.fixture(autouse=True)
def single_trials(monkeypatch):
    monkeypatch.setattr("critswarm.bench.meters._MATMUL_TRIES", 1)
    monkeypatch.setattr("critswarm.bench.meters._TRIAL_SECONDS", 0)


@needs_server
@pytest.mark.parametrize("name", ["nano", SMOLLM2])
def test_the_converted_model_gives_transformers_log_probabilities_also_from_a_shared_slot(name, tmp_path):
    from critswarm.bench.llama.convert import write_gguf

    model = load_model(quick.config(f"model.name={name}").model)
    write_gguf(model, tmp_path / "model.gguf", "f32")
    prompt = tuple(range(300, 340))
    with torch.no_grad():
        expected = model(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)

    options = ["--threads", "1", "--ctx-size", "512"]
    with closing(LlamaServer(Path(PROGRAM), tmp_path / "model.gguf", 2, options)) as server:
        server.submit(0, prompt[:30], length=1, is_gate=True)
        server.next_finished()
        server.share(0, [1])
        answer = server.request(
            "/completion", {"prompt": prompt, "n_predict": 1, "n_probs": 20, "id_slot": 1}
        )

    assert answer["timings"]["prompt_n"] == 10
    likeliest = answer["completion_probabilities"][0]["top_logprobs"]
    found = {entry["id"]: entry["logprob"] for entry in likeliest}
    assert len(found) == 20 and expected.argmax().item() in found
    # The server keeps keys and values in f16.
    assert found == pytest.approx({token: expected[token].item() for token in found}, abs=0.05)


@needs_server
@pytest.mark.slow
def test_the_server_is_compared_on_about_as_many_tokens_and_is_then_ended():
    children = psutil.Process().children()
    bench = Bench(quick.config("swarm.block_tokens=28"), repeats=1, progress=Progress())
    (row,) = bench.compare(4, [Baseline.LLAMA_SERVER])
    assert row["stage"] == "rollout" and row["server"]["weights"] in ("q4_0", "q8_0", "f16", "f32")
    assert row["theirs"]["tokens"] == pytest.approx(row["ours"]["tokens"], rel=0.3)
    assert psutil.Process().children() == children


def test_a_program_that_does_not_start_is_skipped_with_its_last_words(tiny_model, tmp_path):
    program = tmp_path / "llama-server"
    program.write_text(f"#!{sys.executable}\nraise SystemExit('unknown argument')\n")
    program.chmod(0o755)
    bench = Bench(quick.config(f"model.name={tiny_model}"), 1, Progress(), llama_server=program)
    assert bench.compare(4, [Baseline.LLAMA_SERVER]) == []
    assert bench.skipped[0]["reason"] == "it did not start: unknown argument"
