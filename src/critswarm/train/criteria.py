"""Each phase's criterion, checked on held-out tasks that the final evaluation never uses."""

from dataclasses import replace
from math import ceil

from critswarm.config.scenario import phase_scenarios, talks
from critswarm.evaluate.held_out import HeldOut, summarise
from critswarm.progress import Progress
from critswarm.rollout.setup import Setup
from critswarm.runs.records import HeldOutCheck, PolicyResult
from critswarm.stats.cascades import find_cascades
from critswarm.stats.criteria import Criterion, productive_collapse, productive_slope
from critswarm.stats.trace import Trace
from critswarm.swarm.gate import SHUT
from critswarm.swarm.rules import Rules
from critswarm.tasks.turns import Policy

_SOLO_SUCCESS = 0.5
_GAIN_OVER_SILENCE = 0.2
_MOST_TASKS_PER_CASCADE = 3
"""A swarm whose cascades are rarely productive must not hold a check up for ever."""


def check_phase(setup: Setup, policy: Policy, phase: int, step: int) -> HeldOutCheck:
    """The held-out results at this step, and whether they meet the phase's criterion."""
    config = setup.config
    tasks = HeldOut(
        setup,
        phase_scenarios(config, phase),
        count=config.train.check_tasks,
        key=(config.seed, "check", step),
        rules=Rules.in_phase(config, phase),
    )
    if phase == 0:
        results = tasks.results(policy, Progress())
        criterion = _succeeds_alone(results)
    elif phase == 1:
        results = tasks.results(policy, Progress())
        criterion = _beats_silence(results, silent=tasks.with_gate(SHUT).results(policy, Progress()))
    else:
        results, trace = _results_and_trace(tasks, policy)
        # A fit needs one swarm size and a collapse two. The smallest cost least.
        sizes = sorted({scenario.agents for scenario in tasks.scenarios})
        for agents in sizes[: 1 if phase == 2 else 2]:
            trace = _with_enough_cascades(trace, tasks, policy, agents)
        criterion = productive_slope(trace, seed=config.seed) if phase == 2 else productive_collapse(trace)
    return {**results, **criterion.as_dict()}


def _succeeds_alone(results: PolicyResult) -> Criterion:
    success = results["success"]
    sentence = f"One agent succeeds on {success:.0%} of tasks (needs {_SOLO_SUCCESS:.0%})."
    return Criterion(success >= _SOLO_SUCCESS, success, sentence)


def _beats_silence(results: PolicyResult, silent: PolicyResult) -> Criterion:
    efficiency = results["efficiency"]
    baseline = silent["efficiency"]
    met = efficiency > 0 and efficiency >= (1 + _GAIN_OVER_SILENCE) * baseline
    sentence = (
        f"E is {efficiency:.3f} against {baseline:.3f} with no communication "
        f"(needs {_GAIN_OVER_SILENCE:.0%} more)."
    )
    return Criterion(met, efficiency, sentence)


def _with_enough_cascades(trace: Trace, tasks: HeldOut, policy: Policy, agents: int) -> Trace:
    """The trace with further tasks at this size, until it has `train.check_cascades` productive cascades."""
    config = tasks.setup.config
    wanted = config.train.check_cascades if talks(config) else 0
    most_tasks = _MOST_TASKS_PER_CASCADE * wanted
    of_this_size = [scenario for scenario in tasks.scenarios if scenario.agents == agents]
    further = replace(tasks, scenarios=of_this_size, key=(*tasks.key, "further", agents))
    played = 0
    while played < most_tasks:
        missing = wanted - _whole_productive_cascades(trace, agents)
        if missing <= 0:
            break
        # A task seldom has over two, so half as many tasks as are missing are hardly ever too many.
        numbers = range(played, min(most_tasks, played + ceil(missing / 2)))
        _, more = _results_and_trace(further.only(numbers), policy)
        trace = Trace.join([trace, more])
        played = numbers.stop
    return trace


def _whole_productive_cascades(trace: Trace, agents: int) -> int:
    cascades = find_cascades(trace)
    return cascades.where(cascades.productive & (cascades.agents == agents)).count_uncensored()


def _results_and_trace(tasks: HeldOut, policy: Policy) -> tuple[PolicyResult, Trace]:
    counterfactual = tasks.setup.config.credit.leaves == "counterfactual"
    episodes = tasks.recorded(policy, Progress(), counterfactual)
    trace = Trace.from_records(record for _, records in episodes for record in records)
    return summarise([outcome for outcome, _ in episodes]), trace
