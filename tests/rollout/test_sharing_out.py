"""How many cores a run takes, and how its episodes are cut into batches."""

from itertools import chain
from pathlib import Path

import kit
import numpy as np
import pytest

from critswarm.config.load import load_config
from critswarm.evaluate.held_out import HeldOut
from critswarm.progress import Progress
from critswarm.rollout.batches import even_batches
from critswarm.rollout.cores import core_count, with_share_of_cores

OWN_TASK = Path(__file__).parents[2] / "examples/own_task/config.toml"


@pytest.fixture
def six_cores(monkeypatch):
    monkeypatch.setattr("critswarm.rollout.cores.cpu_count", lambda: 6)


@pytest.mark.parametrize(
    ("layers", "cores"),
    [
        (["nano"], 4),
        (["model.cores=5"], 5),
        (["model.cores=64"], 6),
        (["model.threads=2"], 1),
        (["ray.workers=2"], 1),
        (["small"], 1),
        ([OWN_TASK], 1),
    ],
)
def test_only_the_plain_nano_model_is_spread_over_cores(layers, cores, six_cores):
    assert core_count(load_config(layers)) == cores


@pytest.mark.parametrize(("jobs", "threads"), [(1, 0), (2, 3), (8, 1)])
def test_a_studys_runs_share_the_cores(jobs, threads, six_cores):
    assert core_count(with_share_of_cores(load_config(["nano"]), jobs)) == 1
    assert with_share_of_cores(load_config(["small"]), jobs).model.threads == threads


@pytest.mark.parametrize("seed", range(20))
def test_batches_keep_every_item_in_order_and_overflow_by_less_than_one(seed):
    rng = np.random.default_rng(seed)
    agents = rng.choice([1, 32, 256], rng.integers(0, 60)).tolist()
    room = int(rng.integers(1, 800))
    batches = even_batches(range(len(agents)), agents, room, workers=int(rng.integers(1, 5)))
    assert list(chain(*batches)) == list(range(len(agents)))
    assert all(sum(agents[item] for item in batch) < room + max(agents) for batch in batches)


def test_every_worker_gets_as_many_batches():
    assert list(map(len, even_batches(range(48), [32] * 48, room=374, workers=2))) == [8] * 6


def test_a_cache_that_holds_one_batch_computes_nothing_twice():
    def computed(cache_mb):
        setup = kit.setup("swarm.agents=8", "eval.tasks=12", f"model.cache_mb={cache_mb}")
        sampler = kit.learner(setup).sampler()
        HeldOut.final(setup).outcomes(setup.policy(sampler), Progress())
        return sampler.computed, sampler.capacity

    tokens, capacity = computed(18)
    assert tokens > 2 * capacity
    assert tokens == pytest.approx(computed(256)[0], rel=0.1)
