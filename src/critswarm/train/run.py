"""A whole run: the warm start, the four phases and the final measurements."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from critswarm.backends.protocols import Learner
from critswarm.config.scenario import phase_scenarios
from critswarm.config.schema import Config
from critswarm.progress import Progress
from critswarm.runs.analysis import analyze_run
from critswarm.runs.folder import RunFolder
from critswarm.runs.provenance import provenance
from critswarm.runs.traces import write_trace
from critswarm.study.final import measure
from critswarm.train.criteria import check_phase
from critswarm.train.demonstrations import describe_losses
from critswarm.train.diagnostics import diagnose
from critswarm.train.schedule import PHASES, Schedule
from critswarm.train.step import train_step
from critswarm.train.warm_start import warm_start
from critswarm.world import World, load_learner, load_world


def train(config: Config, out: Path, progress: Progress) -> dict[str, Any]:
    """Train into `out`, or resume the run that is there, and return its summary."""
    run, notes = RunFolder(out), list[str]()
    if run.check_writable(config) and run.info["status"] != "running":
        progress.note(f"The run in {out} has ended already. To train again, choose another --out.")
        return run.read("summary.json")

    def note(text: str) -> None:
        notes.append(text)
        progress.note(text)

    world, learner = load_world(config, note), load_learner(config, note)
    with run.locked():
        if run.check_writable(config):
            run.check_corpus(world.corpus_sha256)
        else:
            facts = {
                "corpus_sha256": world.corpus_sha256,
                "matcher": asdict(world.calibration),
                "notes": notes,
            }
            run.create(config, {**provenance(), "backend": learner.describe(), **facts})
        schedule = _start(run, world, learner, progress)
        _phases(run, world, learner, schedule, progress)
        learner.export_adapter(out / "adapter")
        policies = measure(run, world, learner, progress)
        progress.stage("Analysing", 1)
        analysis = analyze_run(run, policies, bootstrap=config.eval.bootstrap, seed=config.eval.seed)
        summary = {
            "steps": schedule.step,
            "phases": schedule.ended,
            "policies": policies,
            "analysis": analysis,
        }
        run.write("summary.json", summary)
        run.set_status("stopped" if schedule.stopped else "finished")
    return run.read("summary.json")


def _start(run: RunFolder, world: World, learner: Learner, progress: Progress) -> Schedule:
    if checkpoints := run.checkpoints():
        learner.load(checkpoints[-1])
        schedule = Schedule.from_dict(run.rewind(checkpoints[-1]))
        progress.note(f"Resuming from step {schedule.step}.")
        return schedule
    if steps := world.config.warm_start.steps:
        progress.stage("Warm start", steps)
        for losses in warm_start(world, learner):
            progress.advance(1, describe_losses(losses))
    run.save_checkpoint(Schedule().as_dict(), learner.save, world.config.train.keep_checkpoints)
    return Schedule()


def _phases(run: RunFolder, world: World, learner: Learner, schedule: Schedule, progress: Progress) -> None:
    config, settings = world.config, world.config.train
    # A step's cost grows with the swarm, and one agent alone still takes many turns.
    costs = [fmean(8 + s.agents for s in phase_scenarios(config, phase)) for phase in range(PHASES)]
    planned = [steps * cost for steps, cost in zip(settings.phase_steps, costs, strict=True)]
    if not schedule.finished:
        progress.stage(
            "Training", sum(planned[schedule.phase :]) - schedule.phase_step * costs[schedule.phase]
        )
    while not schedule.finished:
        phase = schedule.phase
        if not settings.phase_steps[phase]:
            schedule.end("skipped", "Its step cap is 0.")
            continue
        metrics = train_step(world, learner, phase, schedule.step + 1)
        schedule.advance()
        if schedule.check_due(settings):
            check = metrics["held_out"] = check_phase(
                world, world.policy(learner.sampler()), phase, schedule.step
            )
            schedule.accept(check["met"], check["sentence"], settings)
        run.append("metrics.jsonl", metrics)
        ended = schedule.phase != phase
        if phase and settings.diagnose_episodes and (ended or schedule.step % settings.diagnose_every == 0):
            diagnostics, records = diagnose(world, learner, phase, schedule.step)
            run.append("diagnostics.jsonl", diagnostics)
            if ended:
                write_trace(run.trace(f"phase-{phase}"), records)
        if ended or schedule.step % settings.checkpoint_every == 0:
            run.save_checkpoint(schedule.as_dict(), learner.save, settings.keep_checkpoints)
        detail = "phase {phase}, step {step}: success {success:.2f}, broadcasts {broadcasts:.1f}"
        progress.advance(costs[phase], detail.format(**metrics))
        if ended:
            result = schedule.ended[-1]
            progress.note("Phase {phase} ended after {steps} steps: {status}.".format(**result))
            progress.advance(planned[phase] - result["steps"] * costs[phase], skipped=True)
