"""Rank a study's variants by their success, as far as the seeds can tell them apart."""

from collections.abc import Sequence
from typing import Literal

from critswarm.stats.results import SeedEstimate
from critswarm.stats.seeds import share_difference
from critswarm.study.results import Results, VariantResults
from critswarm.study.rows import RankRow, VariantRow

Direction = Literal["higher", "lower", "unclear", "untested"]


def direction(difference: SeedEstimate | None) -> Direction:
    """On which side of 0 a difference's whole interval lies. With one seed it has no interval to test."""
    if difference is None or difference["low"] is None or difference["high"] is None:
        return "untested"
    if difference["low"] > 0:
        return "higher"
    return "lower" if difference["high"] < 0 else "unclear"


def rank(results: Results, rows: Sequence[VariantRow]) -> list[RankRow]:
    """The variants that have a result, by falling mean, each with the places that it could hold."""
    success = {row["variant"]: row["success"]["value"] for row in rows if row["success"]}
    ranking = []
    for name in sorted(success, key=lambda name: -success[name]):
        against_others = [
            direction(_success_difference(results.variants[name], results.variants[other]))
            for other in success
            if other != name
        ]
        row = RankRow(
            variant=name,
            best_place=1 + against_others.count("lower"),
            worst_place=len(success) - against_others.count("higher"),
            other_tasks=_plays_other_tasks(results, name),
        )
        ranking.append(row)
    return ranking


def _success_difference(first: VariantResults, second: VariantResults) -> SeedEstimate | None:
    ours = {seed: run.policies["trained"] for seed, run in first.runs.items()}
    return share_difference(
        {seed: scores.success for seed, scores in ours.items()},
        {seed: run.policies["trained"].success for seed, run in second.runs.items()},
        trials={seed: scores.episodes for seed, scores in ours.items()},
    )


def _plays_other_tasks(results: Results, name: str) -> bool:
    """Whether it changes the task or the faults, so that its success says little about its method."""
    return any(setting.startswith(("task.", "faults.")) for setting in results.variants[name].settings)
