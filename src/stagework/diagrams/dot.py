"""A Graphviz digraph."""

from html import escape

from stagework.definition.graph import Graph
from stagework.diagrams.drawing.live import Trail, followed
from stagework.diagrams.lettering import wrap
from stagework.diagrams.palette import ACCENT, ARROWS, BOXES, INK, PAPER, QUIET
from stagework.diagrams.picture import LABELS, Box, Direction, Words, picture_of

_SHAPES = {
    "automatic": "style=filled",
    "manual": 'style="filled,rounded"',
    "wait": 'style="filled,rounded,dashed"',
    "terminal": 'style="filled,rounded", peripheries=2',
    "anywhere": 'style="filled,rounded,dotted"',
    "start": "shape=point, width=0.16",
}
_STROKES = {"flow": "solid", "action": "solid", "timeout": "dashed", "error": "dotted"}
_WIDTH = 180
_MARKED = f'color="{ACCENT}", penwidth=3'


def dot(graph: Graph, *, direction: Direction = "down", trail: Trail | None = None, words: Words = LABELS) -> str:
    picture = picture_of(graph, direction, words)
    boxes, arrows = followed(picture, trail) if trail else ((), ())
    ids = [_id(number, box) for number, box in enumerate(picture.boxes)]
    lines = [
        f"graph [rankdir={'TB' if direction == 'down' else 'LR'}, nodesep=0.45, ranksep=0.4, pad=0.2]",
        f'node [shape=box, fontname=Helvetica, fontsize=13, fontcolor="{INK}", margin="0.2,0.1"]',
        "edge [fontname=Helvetica, fontsize=11, arrowsize=0.7]",
    ]
    for number, (name, box) in enumerate(zip(ids, picture.boxes, strict=True)):
        look = BOXES[box.kind]
        rows = [f"<b>{row}</b>" for row in _rows(box.title, 13)]
        rows += [row for note in box.notes for row in _small(note.text)]
        rows += [_branches(box)] if box.branches else []
        label = "" if box.kind == "start" else _label(rows)
        line = _MARKED if number in boxes else f'color="{look.line}"'
        lines.append(f'{name} [{_SHAPES[box.kind]}, {line}, fillcolor="{look.fill}"{label}]')
    for number, arrow in enumerate(picture.arrows):
        look, rows = ARROWS[arrow.kind], []
        for caption in arrow.captions:
            rows += _rows(caption.text, 11) + [row for detail in caption.details for row in _small(detail)]
        line = _MARKED if number in arrows else f'color="{look.line}"'
        style = f'style={_STROKES[arrow.kind]}, {line}, fontcolor="{look.text}"'
        lines.append(f"{ids[arrow.source]} -> {ids[arrow.target]} [{style}{_label(rows)}]")
    return "digraph workflow {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def _id(number: int, box: Box) -> str:
    """The stage's name where DOT has no way to misread it."""
    plain = box.stage and box.stage.replace("-", "_").isidentifier()
    return f'"{box.stage}"' if plain else f'"{box.kind} {number}"'


def _branches(box: Box) -> str:
    """A stage's branches, three to a row. They are cells of its label, since no arrow can loop round a cluster."""
    cells = []
    for branch in box.branches:
        rows = [f"<b>{row}</b>" for row in _rows(branch.text, 11)]
        rows += [row for detail in branch.details for row in _small(detail)]
        cells.append(f'<td bgcolor="{PAPER}"><font point-size="11">{"<br/>".join(rows)}</font></td>')
    table = "".join(f"<tr>{''.join(cells[first : first + 3])}</tr>" for first in range(0, len(cells), 3))
    return f'<table border="0" cellborder="1" cellspacing="4" cellpadding="5">{table}</table>'


def _label(rows: list[str]) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f', label=<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>' if rows else ""


def _small(text: str) -> list[str]:
    return [f'<font point-size="10" color="{QUIET}">{row}</font>' for row in _rows(text, 10)]


def _rows(text: str, size: float) -> list[str]:
    # Graphviz expands `\N` and its like even in an HTML label.
    return [escape(row, quote=False).replace("\\", "\\\\") for row in wrap(text, size, _WIDTH)]
