import kit
import pytest

from critswarm.bench.ours import Ours
from critswarm.config.scenario import scenarios
from critswarm.train.estimate.local import estimate
from critswarm.train.estimate.ranges import FLOODING
from critswarm.train.estimate.workload import Workload


def test_the_estimate_is_close_to_the_tokens_that_the_sampler_then_computes():
    setup = kit.setup("swarm.agents=16", "train.phase_steps=[0,0,2,0]")
    learner = kit.learner(setup)
    expected = estimate(setup)
    workload = Workload(setup, scenarios(setup.config)[0], FLOODING)
    ours = Ours(workload, learner)
    reading = ours.readings({"rollout": ours.rollout})["rollout"]
    assert reading.tokens == pytest.approx(expected["step"]["computed"][1], rel=0.25)
    assert expected["phases"][0]["computed"] == [2 * count for count in expected["step"]["computed"]]
    learner.backward(workload.batch)
    fused = [learner.network, learner._fused_reference]
    weights = [weight for weight in learner.network.model.parameters() if not weight.requires_grad]
    weights += [matrix._merged for network in fused for layer in network._layers for matrix in layer]
    assert expected["memory_mb"]["weights"] == sum(weight.nbytes for weight in weights) >> 20
