"""Deep diagnostics: the fits and the scaling of the current policy's cascades on held-out tasks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import fmean

import networkx as nx

from critswarm.backends.protocols import Batch, Edge, Learner
from critswarm.config.scenario import phase_scenarios
from critswarm.evaluate.held_out import HeldOut
from critswarm.evaluate.records import credited_records
from critswarm.progress import Progress
from critswarm.rollout.setup import Setup
from critswarm.runs.records import Diagnostics
from critswarm.stats.analysis import analyze
from critswarm.stats.information import fit_information_decay
from critswarm.stats.results import InformationDecay
from critswarm.stats.trace import Trace, TraceRecord
from critswarm.swarm.credit.assign import Group, for_measuring
from critswarm.swarm.credit.cascades import causal_graph
from critswarm.train.batch import BatchLayout
from critswarm.train.negatives import Negatives


def diagnose(setup: Setup, learner: Learner, phase: int, step: int) -> tuple[Diagnostics, list[TraceRecord]]:
    """The diagnostics, and the trace that they come from."""
    config = setup.config
    # The episodes come in groups that share a task, so that Î has the negatives that it has in training.
    group_size = config.train.group_size
    tasks = HeldOut(
        setup,
        phase_scenarios(config, phase),
        count=config.train.diagnose_episodes,
        key=(config.seed, "diagnose", step),
        repeats=group_size,
    )
    policy = setup.policy(learner.sampler())
    episodes = tasks.credited(policy, Progress(), counterfactual=config.credit.leaves == "counterfactual")

    records: list[TraceRecord] = []
    by_distance = defaultdict(list)
    while group := list(islice(episodes, group_size)):
        for credited in group:
            records += credited_records(credited)
        for distance, estimate in _information(group, setup, learner):
            by_distance[distance].append(estimate)

    trace = Trace.from_records(records)
    analysis = analyze(trace, bootstrap=config.eval.bootstrap, seed=config.seed, references=False)
    diagnostics = Diagnostics(
        step=step, phase=phase, scaling=analysis["scaling"], information=_decay(by_distance)
    )
    return diagnostics, records


def _information(group: Group, setup: Setup, learner: Learner) -> list[tuple[int, float]]:
    """For each ancestor and descendant: the number of hops between their senders, and the critic's Î."""
    transcript = setup.transcript
    layout = BatchLayout(transcript)
    indices = [layout.add(one.episode, [0.0] * len(one.episode.graph), weight=0.0) for one in group]
    credit = for_measuring(setup.config.credit, counterfactual=False)
    negatives = Negatives(group, indices, layout.contexts(setup.config.mi_form), credit)
    pairs = []
    distances = []
    for credited, own in zip(group, indices, strict=True):
        causes = causal_graph(credited.parents)
        swarm: nx.Graph[int] = nx.from_dict_of_lists(dict(enumerate(credited.episode.graph)))
        senders = [turn.view.agent for turn in credited.episode.broadcasts]
        for ancestor in causes:
            hops = nx.single_source_shortest_path_length(swarm, senders[ancestor])
            for descendant in sorted(nx.descendants(causes, ancestor)):
                unrelated = negatives.of(own[ancestor], own[descendant])
                if unrelated:
                    pairs.append(Edge(own[ancestor], own[descendant], unrelated, weight=0.0))
                    distances.append(hops[senders[descendant]])
    if not pairs:
        return []
    batch = Batch(
        trajectories=layout.trajectories,
        speak=transcript.speak,
        gate_offset=0.0,
        gate_temperature=0.0,
        broadcasts=layout.broadcasts,
        edges=pairs,
        messages=layout.messages,
    )
    return list(zip(distances, learner.information(batch), strict=True))


def _decay(by_distance: Mapping[int, Sequence[float]]) -> InformationDecay:
    """The fits of the mean Î against distance."""
    distances = sorted(by_distance)
    means = [fmean(by_distance[distance]) for distance in distances]
    counts = [len(by_distance[distance]) for distance in distances]
    return fit_information_decay(distances, means, counts)
