"""A Mermaid flowchart."""

import re

from stagework.definition.graph import Graph
from stagework.diagrams.drawing.live import Trail, followed
from stagework.diagrams.palette import ACCENT, ARROWS, BOXES, INK, PAPER
from stagework.diagrams.picture import LABELS, Box, BoxKind, Direction, Words, picture_of

_SHAPES = {
    "automatic": "[{}]",
    "manual": "({})",
    "wait": "{{{{{}}}}}",
    "terminal": "([{}])",
    "anywhere": "({})",
    "start": "(({}))",
}
# Mermaid reads HTML, Markdown, maths, icons and even `direction LR` inside quotes. So all punctuation becomes an
# entity, but for a few marks where they mean nothing.
_SPECIAL = re.compile(r"[^\w ,()=>?'.:\x80-\U0010ffff-]|_|^[->]|\.(?!\d)|(?<=^\d)\)|:(?! )|(?<=direction) ")
# Versions 10 and 11 read these after decoding entities: a line break, maths, an icon, and their own placeholders.
# An invisible character keeps the halves apart.
_INSIDE_CODE = re.compile(r"(?<=\\)(?=n)|(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=ﬂ)(?=°)|(?<=¶)(?=ß)")


def mermaid(graph: Graph, *, direction: Direction = "down", trail: Trail | None = None, words: Words = LABELS) -> str:
    picture = picture_of(graph, direction, words)
    ids = [_id(number, box) for number, box in enumerate(picture.boxes)]
    lines = []
    for position, (name, box) in enumerate(zip(ids, picture.boxes, strict=True)):
        if box.branches:
            lines += _with_branches(name, position, box)
            continue
        rows = [f"<b>{_text(box.title)}</b>", *(_text(note.text) for note in box.notes)]
        label = '" "' if box.kind == "start" else _label(rows)
        lines.append(f"{name}{_SHAPES[box.kind].format(label)}:::{box.kind}")
    for arrow in picture.arrows:
        rows = [_text(row) for caption in arrow.captions for row in (caption.text, *caption.details) if row]
        link = ("-.->" if ARROWS[arrow.kind].dashes else "-->") + (f"|{_label(rows)}|" if rows else "")
        lines.append(f"{ids[arrow.source]} {link} {ids[arrow.target]}")
    for kind in dict.fromkeys(box.kind for box in picture.boxes):
        lines.append(f"classDef {kind} {_style(kind)}")
    for marked, look in ARROWS.items():
        numbers = [str(number) for number, arrow in enumerate(picture.arrows) if arrow.kind == marked]
        if numbers and look.dashes:
            lines.append(f"linkStyle {','.join(numbers)} stroke:{look.line},stroke-dasharray:{look.dashes}")
    if trail:
        boxes, arrows = followed(picture, trail)
        for marked_box in sorted(boxes):
            width = 6 if picture.boxes[marked_box].stage == trail.current else 3
            lines.append(f"style {ids[marked_box]} stroke:{ACCENT},stroke-width:{width}px")
        lines.append(f"linkStyle {','.join(map(str, sorted(arrows)))} stroke:{ACCENT},stroke-width:3px")
    return f"flowchart {'TB' if direction == 'down' else 'LR'}\n" + "".join(f"    {line}\n" for line in lines)


def _with_branches(name: str, number: int, box: Box) -> list[str]:
    """A stage with branches, as a subgraph. Its title has room for one line, so the notes are a node of their own."""
    lines = [f"subgraph {name}[{_label([f'<b>{_text(box.title)}</b>'])}]", "    direction TB"]
    for position, branch in enumerate(box.branches):
        rows = [f"<b>{_text(branch.text)}</b>"] if branch.text else []
        lines.append(f"    branch{number}_{position}[[{_label([*rows, *map(_text, branch.details)])}]]")
        lines.append(f"    style branch{number}_{position} fill:{PAPER},stroke:{BOXES[box.kind].line},color:{INK}")
    lines.append(f"    notes{number}[{_label([_text(note.text) for note in box.notes])}]")
    lines.append(f"    style notes{number} fill:none,stroke:none,color:{INK}")
    return [*lines, "end", f"style {name} {_style(box.kind)}"]


def _style(kind: BoxKind) -> str:
    look = BOXES[kind]
    dashes = f",stroke-dasharray:{look.dashes}" if look.dashes else ""
    return f"fill:{look.fill},stroke:{look.line},color:{INK}{dashes}"


def _id(number: int, box: Box) -> str:
    """A box's id, which is never one of Mermaid's keywords, and readable where the name allows."""
    if box.stage is None:
        return box.kind
    if re.fullmatch(r"[A-Za-z0-9_]+", box.stage):
        return f"s_{box.stage}"
    return f"s{number}_" + re.sub(r"[^A-Za-z0-9]+", "_", box.stage)


def _label(rows: list[str]) -> str:
    return '"' + "<br>".join(rows) + '"'


def _text(text: str) -> str:
    return _SPECIAL.sub(lambda match: f"#{ord(match[0])};", _INSIDE_CODE.sub("\N{WORD JOINER}", text))
