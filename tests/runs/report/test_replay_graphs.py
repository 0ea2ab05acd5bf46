import csv
import io
from functools import cache, partial

import kit
import pytest

from critswarm.evaluate.held_out import HeldOut
from critswarm.evaluate.replays import describe
from critswarm.progress import Progress
from critswarm.runs.report.build import write_report
from critswarm.runs.report.replays import stored_replays

pytestmark = pytest.mark.browser

slow = partial(pytest.param, marks=pytest.mark.slow)

# The browser's own geometry of what it drew: for each line, the shapes that it touches.
TOUCHED = """canvas => {
    const shapes = [...canvas.querySelectorAll(".shape")].map((shape, number) => {
        const {e: x, f: y} = shape.parentNode.transform.baseVal[0].matrix;
        return {shape, number, x, y};
    });
    return [...canvas.querySelectorAll(".wire")].map(line => {
        const touched = new Set();
        for (let along = 0; along < line.getTotalLength(); along += 3) {
            const point = line.getPointAtLength(along);
            for (const {shape, number, x, y} of shapes) {
                const [dx, dy] = [point.x - x, point.y - y];
                // Drawn in by a quarter, so that a line which only grazes a shape counts too.
                if (Math.hypot(dx, dy) < 40 && shape.isPointInFill(new DOMPoint(0.75 * dx, 0.75 * dy)))
                    touched.add(number);
            }
        }
        return [...touched].sort((a, b) => a - b);
    });
}"""
CENTRE = """shape => {
    shape.scrollIntoView({block: "center", inline: "center"});
    const {x, y, width, height} = shape.getBoundingClientRect();
    return [x + width / 2, y + height / 2, width];
}"""


@cache
def played(agents):
    setup = kit.setup(
        f"swarm.agents={agents}", "eval.tasks=1", f"task.corpus_tokens={max(20_000, 400 * agents)}"
    )
    policy = kit.teacher(0.8)
    (credited,) = HeldOut.final(setup).credited(policy, Progress(), counterfactual=True)
    return credited, describe(credited, policy)


@pytest.fixture
def show(visit, plain_run, blank_figures):
    def open_replay(replay, width=1280):
        plain_run.write("replays.json", {"searched": {"trained": 1}, "episodes": [replay]})
        return visit(write_report(plain_run.path), width=width)

    return open_replay


@pytest.mark.parametrize("agents", [32, slow(256)])
def test_a_line_touches_only_what_it_joins(agents, show):
    _, replay = played(agents)
    page = show(replay)
    edges = [[a, b] for a, neighbours in enumerate(replay["graph"]) for b in neighbours if a < b]
    assert sorted(page.locator("#swarm").evaluate(TOUCHED)) == sorted(edges)

    broadcasts = list(enumerate(replay["broadcasts"]))
    causes = [[parent, child] for child, broadcast in broadcasts for parent in broadcast["parents"]]
    to_answer = [[leaf] for leaf, broadcast in broadcasts if broadcast["leaf_of"]]
    assert sorted(page.locator("#causes").evaluate(TOUCHED)) == sorted(causes + to_answer)


@pytest.mark.parametrize(("device", "agents"), [("phone", 8), slow("phone", 256), slow("mouse", 64)])
def test_a_click_or_a_tap_picks_the_agent_under_it(device, agents, show):
    _, replay = played(agents)
    page = show(replay, width=360 if device == "phone" else 1280)

    def press(shape):
        x, y, width = shape.evaluate(CENTRE)
        # A finger may miss the shape by a little. The mouse is just inside it.
        if device == "phone":
            page.touchscreen.tap(x + 5, y + 2)
        else:
            page.mouse.click(x + 0.3 * width, y)
        return page.inner_text("#inspector h4")

    steps = replay["turns"][-1]["step"] + 1
    for agent, shape in enumerate(page.locator("#swarm .shape").all()):
        page.fill("#step", str(agent % steps))
        assert press(shape) == f"Agent {agent}"
    shapes = page.locator("#causes .shape").all()
    for broadcast, shape in list(zip(replay["broadcasts"], shapes, strict=True))[::7]:
        assert press(shape) == f"Agent {broadcast['agent']}"
        assert page.inner_text("#now").startswith(f"step {broadcast['step']} ")


def test_the_talk_after_the_report_is_shown_as_such_and_not_counted(show):
    credited, replay = played(32)
    counted, report_step = len(credited.episode.broadcasts), credited.episode.step - 1
    later = credited.whole.episode.broadcasts[counted:]
    page = show(replay)
    assert page.inner_text("#episode option").endswith(f", {counted} broadcasts")
    about = page.inner_text("#inspector")
    assert f"made {counted} broadcasts up to the report at step {report_step}." in about
    assert f"made {len(later)} more broadcasts before it fell silent" in about

    spoke = {turn.view.agent for turn in credited.episode.broadcasts}
    only_later = page.locator("#swarm .spoke-after:not(.spoke)").all()
    assert (
        {int(node.get_attribute("data-agent")) for node in only_later}
        == {turn.view.agent for turn in later} - spoke
        != set()
    )
    for step, stage in enumerate(["", "at the report", "after the report"], start=report_step - 1):
        page.fill("#step", str(step))
        assert page.inner_text("#stage") == stage

    table = stored_replays({"searched": {"trained": 1}, "episodes": [replay]}).as_csv()
    flags = [row["after the report"] for row in csv.DictReader(io.StringIO(table))]
    assert flags == ["False"] * counted + ["True"] * len(later)
