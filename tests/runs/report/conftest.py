import json
import os
import shutil

import pytest
from fixtures.shared import blank_figures  # noqa: F401

from critswarm.runs.folder import RunFolder


@pytest.fixture
def run_copy(smoke_run, tmp_path):
    ignored = shutil.ignore_patterns("checkpoints", "adapter", "report.html")
    return RunFolder(shutil.copytree(smoke_run, tmp_path / "run", ignore=ignored))


@pytest.fixture
def plain_run(run_copy):
    """A copy with one training curve and no cascades from before training, whose page is quick to draw."""
    lines = [{key: line[key] for key in ("step", "phase", "reward")} for line in run_copy.metrics()]
    run_copy.set_lines("metrics.jsonl", lines)
    run_copy.trace("phase-1").unlink()
    return run_copy


@pytest.fixture
def write_lines():
    def write(path, lines):
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    return write


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no Chromium on PATH: .ci/browser installs one"
        )
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=found) as chromium:
        yield chromium


@pytest.fixture
def visit(browser):
    """Open a report with the network off. The test fails if the page complains or asks for anything."""
    faults, context = [], browser.new_context(offline=True, has_touch=True)

    def open_report(path, width=1280, ready='#player[aria-busy="false"]'):
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda r: r.url.startswith((path.as_uri(), "data:", "blob:")) or faults.append(r.url)
        )
        page.goto(path.as_uri())
        page.locator(ready).wait_for()
        return page

    yield open_report
    context.close()
    assert not faults
