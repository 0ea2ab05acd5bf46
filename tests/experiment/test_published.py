"""The studies that the docs report."""

from pathlib import Path

import pytest

from critswarm.experiment.plan import read_plan
from critswarm.experiment.results import Results
from critswarm.experiment.summary import summarise

STUDIES = Path(__file__).parents[2] / "studies"


@pytest.mark.parametrize("stored", sorted(STUDIES.glob("*.json")), ids=lambda path: path.stem)
def test_published_results_open_and_come_from_the_study_file_beside_them(stored):
    results, plan = Results.read(stored), read_plan(stored.with_suffix(".toml"))
    planned = Results.planned(plan, {name: entry.inputs for name, entry in results.variants.items()})
    planned.take_over(results)
    for cell in plan.cells:
        record = planned.variants[cell.variant].runs.get(cell.config.seed)
        assert record is None or record.covers(cell)
    assert summarise(planned) == summarise(results) and summarise(results)["variants"][0]["success"]
