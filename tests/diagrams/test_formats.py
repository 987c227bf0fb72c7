import html
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from stagework import Field, Spawn, Stage, Timeout, Workflow
from stagework.diagrams import FORMATS, diagram
from stagework.errors import InvalidInput, StageworkError
from tests.diagrams.workflows import AWKWARD, claims, titled

SVG = "{http://www.w3.org/2000/svg}"
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def squeezed(text):
    return re.sub(r"[\s\N{WORD JOINER}]", "", text)


def texts(drawing):
    """The text of each group that has some, wherever its lines break."""
    groups = ElementTree.fromstring(drawing).iter(SVG + "g")
    return [squeezed("".join(text.text for text in group.findall(SVG + "text"))) for group in groups]


def graphviz(source):
    done = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, encoding="utf-8", check=True)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_tells_the_whole_story(format):
    shown = squeezed(html.unescape(re.sub(r"</?[a-z][^<>]*>", "", diagram(claims().graph, format))))
    for words in (
        "Triage up to 3 attempts",
        "if amount >= 500",
        "otherwise",
        "on error",
        "Assess by assessor Nudge: every 2 days, up to 3 times",
        "Approve needs 2 votes Settle",
        "Escalate after 3 business days",
        "Summon 2 days before Hearing",
        "Tribunal by judge Hear both sides Rule",
        "Any open stage Comment (runs Notify, 5 attempts)",
    ):
        assert squeezed(words) in shown


def test_parallel_edges_merge_and_a_workflows_action_is_drawn_once():
    arrows = re.findall(r"^ +(\w+) -\.?->.* (\w+)$", diagram(claims().graph), re.MULTILINE)
    assert arrows[0] == ("start", "s_triage")
    assert arrows.count(("s_assess", "s_paid")) == 1
    assert [source for source, target in arrows if target == "s_withdrawn"] == ["anywhere"]


def test_mermaid_gives_each_kind_its_own_shape():
    shapes = dict(re.findall(r'^ +\w+(\W+)".*:::(\w+)$', diagram(claims().graph), re.MULTILINE)[1:-1])
    assert shapes == {"[": "automatic", "(": "manual", "{{": "wait", "([": "terminal"}


def test_titles_stay_text_in_mermaid():
    labels = re.findall(r'-->\|"(.*)"\|', diagram(titled(AWKWARD).graph))
    for title, label in zip(AWKWARD, labels, strict=True):
        assert not re.search(r"""["<&`*_$%\\;#\[{|@]|ﬂ°|¶ß|:\S|^-|\. |direction """, re.sub(r"#\d+;", "", label))
        assert squeezed(re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label)) == squeezed(title)


@pytest.mark.parametrize("format", ["svg", pytest.param("dot", marks=needs_graphviz)])
def test_titles_stay_text_when_drawn(format):
    source = diagram(titled(AWKWARD).graph, format)
    found = texts(source if format == "svg" else graphviz(source))
    for title in map(squeezed, AWKWARD):
        assert title in found
        assert title + title in found


@needs_graphviz
def test_graphviz_finds_every_box_and_arrow():
    drawing = graphviz(diagram(claims().graph, "dot", direction="right"))
    assert (drawing.count('class="node"'), drawing.count('class="edge"')) == (8, 11)


@pytest.mark.parametrize("format", FORMATS)
def test_control_characters_and_endless_titles_are_left_out(format):
    source = diagram(titled(["a\x1b[2J\nb\N{RIGHT-TO-LEFT OVERRIDE}c\uffff", "long " * 200]).graph, format)
    assert source.replace("\n", "").isprintable()
    assert "…" in source


def test_the_same_workflow_gives_the_same_drawing_in_another_process(pytestconfig):
    script = (
        "import sys; from stagework.diagrams import diagram; from tests.diagrams.workflows import tangle;"
        "sys.stdout.buffer.write(diagram(tangle(15).graph, 'svg').encode())"
    )
    runs = {subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath) for _ in range(2)}
    assert len(runs) == 1


def test_unknown_choices_are_refused():
    with pytest.raises(InvalidInput, match="Did you mean 'mermaid'"):
        diagram(claims().graph, "mermiad")
    with pytest.raises(InvalidInput, match="'down', 'right'"):
        diagram(claims().graph, direction="LR")


def test_only_svg_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fast_sugiyama", None)
    assert diagram(claims().graph, "dot").startswith("digraph")
    with pytest.raises(StageworkError, match=re.escape('pip install "stagework[svg]"')):
        diagram(claims().graph, "svg")


def test_a_deadline_is_at_its_field_s_title():
    stages = [Stage("open", timers=[Timeout("late", field="needed_by", to="end")]), Stage("end")]
    flow = Workflow("flow", fields=[Field("needed_by", type="date", title="Delivery date")], stages=stages)
    assert squeezed("at Delivery date") in squeezed(diagram(flow.graph, "mermaid"))


@pytest.mark.parametrize("format", FORMATS)
def test_a_branch_has_a_title_like_any_other_box(format):
    stages = [Stage("reviews", branches=[Spawn("legal-review")], on_success="done"), Stage("done")]
    graph = Workflow("contract", stages=stages).graph
    source = diagram(graph, format)
    assert "Legal review" in source and "legal-review" not in source
    expire = Timeout("expire", after="1d", to="done")
    child = Workflow("legal-review", title="Counsel", stages=[Stage("open", timers=[expire]), Stage("done")])
    source = diagram(graph, format, children=[child.graph])
    assert "Counsel" in source and "Legal review" not in source
