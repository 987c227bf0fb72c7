from xml.etree import ElementTree

import pytest

from stagework.diagrams import Drawing, Overlay, Trail, svg
from stagework.errors import InvalidInput
from tests.diagrams.workflows import claims, tangle


def parts(drawing, *classes):
    return [node for node in ElementTree.fromstring(drawing).iter() if {*classes} <= {*node.get("class", "").split()}]


def ends(arrows):
    return {(arrow.get("data-from"), arrow.get("data-to"), arrow.get("class").split()[1]) for arrow in arrows}


def test_it_needs_nothing_that_a_strict_page_forbids_or_shares():
    nodes = parts(svg(claims().graph, overlays={"paid": Overlay(count=1, link="/paid")}, trail=Trail("triage")))
    tags = {node.tag.partition("}")[2] for node in nodes}
    assert tags == {"svg", "g", "a", "title", "rect", "circle", "path", "polygon", "text"}
    assert not {"id", "style"} & {name for node in nodes for name in node.attrib}
    assert nodes[0].get("viewBox").split()[2:] == [nodes[0].get("width"), nodes[0].get("height")]


def test_an_overlay_is_shown_spoken_and_linked():
    overlay = Overlay(count=1280, note="<3 days", link='/list?stage=assess&q="x"')
    [link] = [node for node in parts(svg(claims().graph, overlays={"assess": overlay})) if node.get("href")]
    assert link.get("href") == overlay.link
    assert {"Assess", "1,280", "<3 days"} <= set(link.itertext())
    assert link.get("aria-label").startswith("Assess, manual stage, 1,280 here, <3 days. by assessor.")
    assert "To Tribunal: Escalate after 3 business days." in link.get("aria-label")


@pytest.mark.parametrize("link", ["javascript:go()", " JavaScript:go()", "java\tscript:go()", "data:text/html,x"])
def test_a_link_is_never_code(link):
    with pytest.raises(InvalidInput, match="Give a path"):
        Overlay(link=link)


def test_a_trail_marks_the_edges_taken_and_not_their_twins():
    moves = [
        (None, "triage", "start"),
        ("triage", "assess", "error"),
        ("assess", "gone", "move"),
        ("gone", "cooling-off", "move"),
        ("cooling-off", "withdrawn", "action"),
    ]
    drawing = svg(claims().graph, trail=Trail("withdrawn", moves))
    assert ends(parts(drawing, "taken")) == {
        (None, "triage", "flow"),
        ("triage", "assess", "error"),
        (None, "withdrawn", "action"),
    }
    assert [node.get("data-stage") for node in parts(drawing, "visited")] == [None, "triage", "assess", "cooling-off"]
    assert [node.get("data-stage") for node in parts(drawing, "current")] == ["withdrawn"]


def test_live_figures_do_not_rearrange_the_stages():
    def from_the_left(drawing):
        outlines = {node.get("data-stage"): node.find("*[@class='outline']") for node in parts(drawing, "stage")}
        corners = {node.get("data-stage"): node.get("transform")[10:].split()[0] for node in parts(drawing, "stage")}
        centres = {name: float(corners[name]) + float(outlines[name].get("width")) / 2 for name in graph.stages}
        return [centres[name] < centres["triage"] - 1 for name in graph.stages]

    graph = claims().graph
    for name in graph.stages:
        assert from_the_left(svg(graph, overlays={name: Overlay(count=10**12)})) == from_the_left(svg(graph))


def test_a_kept_drawing_shows_nothing_of_its_earlier_uses():
    graph = claims().graph
    kept = Drawing(graph)
    moves = [(name, edge.to, edge.cause) for name, stage in graph.stages.items() for edge in stage.edges]
    for live in {"trail": Trail("paid", moves)}, {"overlays": {"assess": Overlay(count=10**12)}}, {}:
        assert kept.svg(**live) == svg(graph, **live)


def test_in_a_huge_tangle_the_longest_arrows_name_their_target():
    graph = tangle(300, reach=300).graph
    drawing = svg(graph)
    edges = {(name, edge.to) for name, stage in graph.stages.items() for edge in stage.edges}
    assert {end[:2] for end in ends(parts(drawing, "arrow"))} == edges | {(None, "step-0")}
    assert "→ Step" in drawing
    assert "→" not in svg(tangle(30, reach=30).graph)
