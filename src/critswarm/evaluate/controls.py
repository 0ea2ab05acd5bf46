"""A policy beside its controls, on the same held-out tasks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from scipy.optimize import brentq

from critswarm.config.schema import CONTROLS, Control
from critswarm.evaluate.held_out import HeldOut, Outcome, summarise
from critswarm.progress import Progress
from critswarm.rollout.policies import Policies
from critswarm.rollout.setup import Setup
from critswarm.runs.records import PolicyResult
from critswarm.swarm.gate import SHUT, Gate
from critswarm.swarm.interventions import around_hub, with_swapped_messages, with_swapped_places
from critswarm.swarm.policies.scripted import FINDERS_ONLY, FLOOD, as_policy, blind_gossip, gossip
from critswarm.tasks.agent import Rates
from critswarm.tasks.search import SearchFamily

_RATE_TOLERANCE = 0.02
_MOST_TRIES = 10
_LOUDEST = 2.0
"""The top of the levels that `gossip` and `blind_gossip` take."""


def compare(
    setup: Setup, policies: Policies, progress: Progress, trained: Sequence[Outcome] | None = None
) -> dict[str, PolicyResult]:
    """The results on the final tasks of the policy, of `eval.controls` and of the family's own controls.

    `trained` is the policy's outcomes, if the caller has played those episodes already.
    """
    tasks = HeldOut.final(setup)
    asked = setup.config.eval.controls
    names = [name for name in CONTROLS if name in asked and _applies(name, setup, policies)]
    scripts = setup.family.controls()
    rounds = len(names) + len(scripts) + (1 if trained is None else 0)
    progress.stage("Evaluating", tasks.count * rounds)

    results = against(tasks, policies, names, progress, trained)
    for name, script in scripts.items():
        results[name] = _for_scripts(tasks).results(as_policy(script), progress)
    return results


def against(
    tasks: HeldOut,
    policies: Policies,
    names: Sequence[Control],
    progress: Progress,
    trained: Sequence[Outcome] | None = None,
) -> dict[str, PolicyResult]:
    """The results of the policy, as `trained`, and of each of these controls."""
    trained = trained or tasks.outcomes(policies.trained(), progress)
    results = {"trained": summarise(trained)}
    for name in names:
        results[name] = _play_control(name, tasks, policies, trained, progress)
    return results


def _applies(name: Control, setup: Setup, policies: Policies) -> bool:
    """A script has no untrained self, and agents can trade places only where they have texts to trade."""
    if name == "untrained_biased":
        return False
    if name == "untrained":
        return policies.untrained is not None
    if name == "swapped_shards":
        return isinstance(setup.family, SearchFamily)
    return True


def _play_control(
    name: Control, tasks: HeldOut, policies: Policies, trained: Sequence[Outcome], progress: Progress
) -> PolicyResult:
    setup = tasks.setup
    match name:
        case "untrained" | "untrained_biased":
            assert policies.untrained
            return tasks.results(policies.untrained(), progress)
        case "no_comm":
            return tasks.with_gate(SHUT).results(policies.trained(), progress)
        case "flood":
            return _for_scripts(tasks).results(setup.script(FLOOD), progress)
        case "gossip":
            return rate_matched(gossip, tasks, summarise(trained)["broadcasts"], progress)
        case "blind_gossip":
            return rate_matched(blind_gossip, tasks, summarise(trained)["broadcasts"], progress)
        case "hub":
            # A hub that gives the one report need not speak. If all must answer, it has to pass its news on.
            rates = FLOOD if setup.family.every_agent_answers else FINDERS_ONLY
            return replace(_for_scripts(tasks), new_episode=around_hub).results(setup.script(rates), progress)
        case "swapped_messages":
            return _hearing_other_episodes(tasks, trained).results(policies.trained(), progress)
        case "swapped_shards":
            return replace(tasks, new_episode=with_swapped_places).results(policies.trained(), progress)


def rate_matched(
    rates_at: Callable[[float], Rates], tasks: HeldOut, broadcasts: float, progress: Progress
) -> PolicyResult:
    """The script's result at the level at which it broadcasts that much. Success has no say in the level.

    A swarm may talk more than the script can. Then this is its loudest, and `matched` is false.
    """
    tried: dict[float, PolicyResult] = {}

    def excess(level: float) -> float:
        """The level's surplus of broadcasts. It is 0 within the tolerance, which ends the search."""
        if level not in tried:
            script = tasks.setup.script(rates_at(level))
            tried[level] = _for_scripts(tasks).results(script, Progress())
        more = tried[level]["broadcasts"] - broadcasts
        return more if abs(more) > _RATE_TOLERANCE * broadcasts else 0.0

    if excess(_LOUDEST) > 0 >= excess(0.0):
        brentq(excess, 0.0, _LOUDEST, maxiter=_MOST_TRIES, disp=False)
    progress.advance(tasks.count)
    best = min(tried, key=lambda level: abs(excess(level)))
    rates = rates_at(best)
    return {**tried[best], "find_rate": rates.find, "relay_rate": rates.relay, "matched": excess(best) == 0}


def _for_scripts(tasks: HeldOut) -> HeldOut:
    """Under the plain gate, a script speaks at exactly its own rates, whatever the run's gate is."""
    return tasks.with_gate(Gate())


def _hearing_other_episodes(tasks: HeldOut, outcomes: Sequence[Outcome]) -> HeldOut:
    """Each episode gets the messages of the next one that had any."""
    substitutes = {}
    for number in range(len(outcomes)):
        others = (*outcomes[number + 1 :], *outcomes[:number])
        substitutes[*tasks.key, number] = next((other.messages for other in others if other.messages), ())
    return replace(tasks, new_episode=partial(with_swapped_messages, substitutes))
