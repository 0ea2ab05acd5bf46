"""Refuse combinations of settings that cannot work, before any model is loaded."""

import math

from critswarm.config.paths import PLUGINS
from critswarm.config.scenario import Scenario, phase_scenarios, scenarios
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.plugins import plugin_file

NANO_RELAY_RATE = 0.15
"""What the shipped model was taught."""
_MOST_SCENARIOS = 10_000


def check(config: Config) -> None:
    task, swarm = config.task, config.swarm
    for key, value in (("task.generator", task.generator), ("swarm.topology", swarm.topology)):
        if value != PLUGINS[key] and not plugin_file(value):
            raise UserError(f"{key} = {value}: expected {PLUGINS[key]}, or your own function as file.py:name")
    sizes = max(swarm.agents, config.train.mixed_agents, config.eval.sizes, key=len)
    lists = (sizes, swarm.degree, task.slots, task.decoys, task.corpus_tokens, task.budget)
    if math.prod(map(len, lists)) > _MOST_SCENARIOS:
        raise UserError(f"the settings that are lists have over {_MOST_SCENARIOS:,} combinations, the limit")
    if task.depth[0] >= task.depth[1]:
        raise UserError(f"task.depth = {list(task.depth)} is empty: its first value must be the smaller")
    if task.success_reward == task.slot_reward == 0:
        raise UserError("task.success_reward and task.slot_reward are both 0, so no answer earns anything")
    if config.warm_start.steps == 0 and config.warm_start.relay_rate != NANO_RELAY_RATE:
        raise UserError("warm_start.relay_rate has no effect while warm_start.steps is 0: set both")
    if swarm.fully_connected and swarm.topology != PLUGINS["swarm.topology"]:
        raise UserError("swarm.fully_connected and your own swarm.topology exclude each other")
    if swarm.one_action and config.warm_start.steps == 0:
        raise UserError("swarm.one_action needs a warm start, since no model knows it: set warm_start.steps")
    if config.backend == "tinker":
        _check_tinker(config)
    for scenario in scenarios(config):
        check_scenario(config, scenario, "swarm.agents")
    if config.eval.size_tasks or config.eval.probes:
        for scenario in scenarios(config, config.eval.sizes):
            check_scenario(config, scenario, "eval.sizes")
    for phase, source in ((0, "phase 0's agents"), (3, "train.mixed_agents")):
        if config.train.phase_steps[phase]:
            for scenario in phase_scenarios(config, phase):
                check_scenario(config, scenario, source)


def _check_tinker(config: Config) -> None:
    if config.loss.mi_form == "hidden":
        raise UserError("loss.mi_form = hidden needs hidden states, and Tinker returns none. Use reward")
    if config.model.adapters == "per_agent":
        raise UserError("model.adapters = per_agent (B7) runs on the local back end only, not on Tinker")
    if config.ray.workers:
        raise UserError("ray.workers has no use with backend = tinker, where the service does the sampling")


def check_training(config: Config) -> None:
    """What can be evaluated, but not trained."""
    if config.backend == "tinker" and config.swarm.temperature != 1:
        raise UserError(
            f"swarm.temperature = {config.swarm.temperature} cannot be trained on Tinker, "
            "which gives log-probabilities at a temperature of 1 only"
        )


def check_scenario(config: Config, scenario: Scenario, source: str) -> None:
    """`source` names the setting that the number of agents came from."""
    task, n, k = config.task, scenario.agents, scenario.degree
    pair = f"{source} = {n} with swarm.degree = {k}"
    if n > 1 and k >= n:
        raise UserError(f"{pair}: the degree must be below the number of agents")
    regular = config.swarm.topology == PLUGINS["swarm.topology"]
    if regular and n * k % 2:
        raise UserError(f"{pair}: no regular graph exists, because agents × degree is odd")
    if regular and k == 1 and n > 2:
        raise UserError(f"{pair}: a graph of degree 1 cannot be connected")
    if 1 < n < scenario.slots and scenario.decoys:
        raise UserError(
            f"{source} = {n} is too few for task.slots = {scenario.slots} with decoys: "
            "some shard would hold the whole answer"
        )
    if scenario.budget < task.window:
        raise UserError(
            f"task.budget gives the swarm {scenario.budget} tokens, "
            f"which is below one read of task.window = {task.window}"
        )
    records = scenario.slots * (1 + scenario.decoys) + task.lookalikes
    windows = scenario.corpus_tokens // n // task.window
    usable = int(windows * task.depth[1]) - int(windows * task.depth[0])
    if usable < records:
        raise UserError(
            f"a corpus of {scenario.corpus_tokens} tokens is too short for {source} = {n}: a shard has "
            f"{usable} windows within task.depth and may need {records}. Raise "
            + ("train.solo_corpus_tokens" if source.startswith("phase 0") else "task.corpus_tokens")
        )
