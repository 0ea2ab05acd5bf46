"""A whole run: training, then the final measurements, the summary and the report."""

from pathlib import Path

from critswarm.config.schema import Config
from critswarm.evaluate.final import measure
from critswarm.progress import Progress
from critswarm.runs.analysis import analyze_run
from critswarm.runs.files import write_folder, writing
from critswarm.runs.folder import RunFolder
from critswarm.runs.records import PolicyResult, RunSummary, SafeguardWarning
from critswarm.runs.report.build import write_report
from critswarm.train.startup import ActiveRun, start_or_resume
from critswarm.train.trainer import Trainer

_MEASURED = "measured.json"
"""Holds the held-out results until the summary does, so that a run resumed in between need not play again."""


def train(
    config: Config, out: Path, progress: Progress, origin: Path | None = None, adapter: Path | None = None
) -> RunSummary:
    """Train into `out`, or resume the run that is there, and return its summary.

    A new run starts from `origin`, a checkpoint or a run folder, if one is given. From `adapter` it takes
    only the weights. A resumed run skips each stage that it has done.
    """
    run = RunFolder(out)
    with start_or_resume(run, config, progress, origin, adapter) as active:
        if active is not None:
            Trainer(active).train()
            _export_adapter(active)
            policies = _measure(active)
            _summarise(active, policies)
        _report(run, progress)
        return run.summary


def train_only(config: Config, out: Path, progress: Progress, origin: Path | None = None) -> None:
    """Train as `train` does, but measure nothing. It is for a run that others will start from."""
    with start_or_resume(RunFolder(out), config, progress, origin) as active:
        if active is not None:
            Trainer(active).train()


def _export_adapter(active: ActiveRun) -> None:
    folder = active.run.path / "adapter"
    if not folder.exists():
        write_folder(folder, active.learner.export_adapter)


def _measure(active: ActiveRun) -> dict[str, PolicyResult]:
    """Play the held-out tasks, the probes and the controls, and return each policy's result."""
    run = active.run
    if not (run.path / _MEASURED).exists():
        policies = active.setup.policies(active.learner)
        run.write(_MEASURED, {"policies": measure(run, active.setup, policies, active.progress)})
    results: dict[str, PolicyResult] = run.read(_MEASURED)["policies"]
    return results


def _summarise(active: ActiveRun, policies: dict[str, PolicyResult]) -> None:
    """Analyse the traces and write the summary, with which the run has ended."""
    run = active.run
    settings = active.setup.config.eval
    active.progress.stage("Analysing", 1)
    summary = RunSummary(
        steps=active.schedule.step,
        phases=active.schedule.ended,
        policies=policies,
        analysis=analyze_run(run, policies, bootstrap=settings.bootstrap, seed=settings.seed),
        safeguards=_logged_warnings(run),
    )
    run.write("summary.json", summary)
    (run.path / "report.html").unlink(missing_ok=True)  # One that was made in mid-run is out of date.
    run.set_status("stopped" if active.schedule.stopped else "finished")


def _logged_warnings(run: RunFolder) -> list[SafeguardWarning]:
    return [
        SafeguardWarning(step=metrics["step"], name=name, sentence=sentence)
        for metrics in run.metrics()
        for name, sentence in metrics.get("warnings", {}).items()
    ]


def _report(run: RunFolder, progress: Progress) -> None:
    """Tidy the folder of a run that has ended, and write its report if it has none."""
    with writing(run.path):
        (run.path / _MEASURED).unlink(missing_ok=True)
    if not (run.path / "report.html").exists():
        progress.stage("Writing the report", 1)
        write_report(run.path)
