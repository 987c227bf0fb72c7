"""Measures drawings as a browser sets them, with real fonts."""

from itertools import combinations

import pytest

from stagework.definition import Action, Stage, Timeout, Workflow
from stagework.diagrams import Overlay, Trail, svg
from tests.console.browsing import chromium
from tests.diagrams.workflows import AWKWARD, claims, tangle, titled, work

MEASURE = """() => {
    const all = (selector, root = document) => [...root.querySelectorAll(selector)];
    const box = node => { const r = node.getBoundingClientRect(); return [r.left, r.top, r.right, r.bottom]; };
    const along = (path, length) => {
        const point = path.getPointAtLength(length).matrixTransform(path.getScreenCTM());
        return [point.x, point.y];
    };
    return {
        sheet: box(document.querySelector("svg")),
        cards: all(".stage, .caption").map(card => ({
            stage: card.dataset.stage,
            caption: card.matches(".caption"),
            box: box(card.querySelector(".outline") ?? card.querySelector("rect, circle")),
            texts: all("text", card).map(box),
        })),
        arrows: all(".arrow").map(arrow => {
            const path = arrow.firstChild, head = arrow.querySelector("polygon");
            const steps = Math.ceil(path.getTotalLength() / 9);
            return {
                source: arrow.dataset.from,
                target: arrow.dataset.to,
                points: Array.from({length: steps + 1}, (_, step) => along(path, step * 9)),
                head: head && box(head),
            };
        }),
    };
}"""


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        yield browser.new_page()
        browser.close()


def overlap(one, other, slack=0):
    return all(min(one[i + 2], other[i + 2]) - max(one[i], other[i]) > slack for i in (0, 1))


def inside(point, box, margin=0):
    return all(box[i] + margin <= point[i] <= box[i + 2] - margin for i in (0, 1))


def fan():
    teams = [f"team-{number}" for number in range(9)]
    desks = [Stage(team, actions=[Action("close", to="done"), Action("return", to="sort")]) for team in teams]
    sort = Stage(
        "sort",
        actions=[Action("skip", to="sort"), *(Action(f"to-{team}", to=team) for team in teams)],
        timers=[Timeout("reset", after="1h", to="sort")],
    )
    again = Stage("done", run=work, on_success="end", on_error="done")
    return Workflow("fan", stages=[sort, *desks, again, Stage("end")], actions=[Action("restart", to="sort")])


@pytest.mark.parametrize("direction", ["down", "right"])
@pytest.mark.parametrize(
    "build",
    [claims, fan, lambda: titled(AWKWARD), lambda: tangle(30, 1), lambda: tangle(14, 2, reach=14, titles=AWKWARD)],
    ids=["claims", "fan", "titles", "tangle", "titled-tangle"],
)
def test_nothing_collides(page, build, direction):
    graph = build().graph
    overlays = {name: Overlay(count=10**n, note="median 3 days") for n, name in enumerate(list(graph.stages)[:6:2])}
    page.set_content(svg(graph, direction=direction, overlays=overlays, trail=Trail(graph.initial)))
    found = page.evaluate(MEASURE)
    cards = found["cards"]
    stages = {card["stage"]: card["box"] for card in cards if card["stage"]}
    assert stages.keys() == graph.stages.keys()

    for one, other in combinations(cards, 2):
        assert not overlap(one["box"], other["box"], slack=0.2)
    for card in cards:
        assert inside(card["box"][:2], found["sheet"]) and inside(card["box"][2:], found["sheet"])
        for text in card["texts"]:
            assert inside(text[:2], card["box"]) and inside(text[2:], card["box"])
        assert not any(overlap(one, other, slack=4) for one, other in combinations(card["texts"], 2))

    for arrow in found["arrows"]:
        crossed = [card for card in cards if any(inside(point, card["box"], 1) for point in arrow["points"][1:])]
        assert len(crossed) <= 1 and all(card["caption"] for card in crossed)  # its own
        if arrow["source"]:
            assert inside(arrow["points"][0], stages[arrow["source"]], -1)
        if arrow["head"]:
            assert overlap(arrow["head"], stages[arrow["target"]], slack=-1)
        else:
            trunks = [other for other in found["arrows"] if other is not arrow and other["target"] == arrow["target"]]
            assert any(inside(arrow["points"][-1], point * 2, -5) for trunk in trunks for point in trunk["points"])
