"""An episode's broadcasts as lines of a trace."""

import math
from collections.abc import Set

from critswarm.rng import Key
from critswarm.stats.trace import TraceRecord
from critswarm.swarm.credit.assign import Credited
from critswarm.swarm.credit.edges import Parents
from critswarm.swarm.episode import Episode


def episode_name(key: Key) -> str:
    """What traces and replays call an episode."""
    return "/".join(map(str, key))


def broadcast_records(
    episode: Episode, parents: Parents, leaves: Set[int] = frozenset()
) -> list[TraceRecord]:
    """One record for each broadcast in `parents`."""
    scenario = episode.task.scenario
    records = []
    for number in sorted(parents):
        turn = episode.broadcasts[number]
        record = TraceRecord(
            episode=episode_name(episode.key),
            agents=scenario.agents,
            degree=scenario.degree,
            id=f"b{number}",
            agent=turn.view.agent,
            step=turn.view.step,
            parents=[f"b{parent}" for parent in parents[number]],
            leaf=number in leaves,
            censored=number in episode.censored,
            text=turn.reply.message,
        )
        # A script that is sure to speak has an infinite logit, which JSON cannot hold.
        if turn.logit is not None and math.isfinite(turn.logit):
            record["logit"] = turn.logit
        records.append(record)
    return records


def credited_records(credited: Credited) -> list[TraceRecord]:
    """The records of a task's episode, with any talk after its report.

    They also say which broadcasts are leaves and what each earned, which was settled at the report.
    """
    whole = credited.whole
    records = broadcast_records(whole.episode, whole.parents, credited.productive_leaves)
    for number, record in zip(sorted(whole.parents), records, strict=True):
        record["attribution"] = credited.attribution.get(number, 0.0)
    return records
