"""A study that was started before a preset moved."""

import quick

from critswarm.study.plan import read_plan
from critswarm.study.results import FILE_NAME
from critswarm.study.resume import as_it_started, open_results

FORMER_CAPS = (20, 20, 80, 8)
STARTED = "seeds = 1\n[variants.full]\n"
GROWN = """seeds = 2
[variants.full]
[variants.quiet]
settings.loss.sparsity = 3
[variants.short]
settings.train.phase_steps = [1, 1, 1, 1]
"""


def test_new_seeds_and_variants_train_for_as_long_as_the_first_did(tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(STARTED)
    started = read_plan(file, [{"train.phase_steps": FORMER_CAPS}])
    open_results(started, tmp_path).write(tmp_path / FILE_NAME)

    file.write_text(GROWN)
    notes = quick.Notes()
    plan = as_it_started(read_plan(file), tmp_path, notes.note)
    caps = {(run.variant, run.config.train.phase_steps) for run in plan.runs}
    assert caps == {("full", FORMER_CAPS), ("quiet", FORMER_CAPS), ("short", (1, 1, 1, 1))}
    assert open_results(plan, tmp_path).config("full").train.phase_steps == FORMER_CAPS
    assert "train.phase_steps" in notes.text
