"""The parts that hold text. Each is measured and drawn in one go, with its top left corner at the origin."""

from dataclasses import dataclass, replace

from stagework.diagrams.drawing.live import Overlay
from stagework.diagrams.drawing.markup import element, icon, number, text
from stagework.diagrams.drawing.ports import Size
from stagework.diagrams.lettering import width, wrap
from stagework.diagrams.palette import ACCENT, ARROWS, BOXES, HEAT, INK, PAPER, QUIET, RULE, Look
from stagework.diagrams.picture import Arrow, Box, BoxKind, Caption, Picture, printable

_TITLE, _CAPTION, _SMALL = 14, 12, 11  # sizes of type
_PADDING = 12
_INDENT = 22
_TEXT_WIDTH = 190
_CAPTION_WIDTH = 160
_BRANCH_WIDTH = 120
_GAP = 6  # between branches
_RADII: dict[BoxKind, float] = {"automatic": 3, "manual": 11, "wait": 11, "terminal": 21, "anywhere": 11}


@dataclass(frozen=True, slots=True)
class Card:
    size: Size
    markup: str


def box_card(box: Box, least: Size, overlay: Overlay, *, visited: bool, current: bool) -> Card:
    look, note_colour = BOXES[box.kind], ACCENT
    if overlay.heat is not None:
        shade = HEAT[round(overlay.heat * (len(HEAT) - 1))]
        look, note_colour = replace(look, fill=shade, line=QUIET, text=INK), INK
    if box.kind == "start":
        return Card(Size(14, 14, 7), element("circle", cx=7, cy=7, r=7, fill=ACCENT if visited else look.fill))
    padding = _PADDING + 4 * (box.kind == "terminal")
    left, top = padding + _INDENT, float(_PADDING)
    parts = [icon(box.kind, padding, top + 9, 15, look.text)]
    badge = "" if overlay.count is None else f"{overlay.count:,}"
    badge_width = max(24, width(badge, _CAPTION, bold=True) + 14) if badge else 0
    widest = 0.0
    for row in wrap(box.title, _TITLE, _TEXT_WIDTH, bold=True):
        parts.append(text(row, left, top + 9, _TITLE, INK, bold=True))
        widest = max(widest, width(row, _TITLE, bold=True) + (badge_width + 8 if badge else 0))
        top += 18
    top += 3 * bool(box.notes)
    inside_activity = False
    for item in box.notes:
        # An activity's actions follow it, and stand under its title.
        indent = 14 * (inside_activity and item.topic in ("action", "work"))
        inside_activity = item.topic == "activity" or bool(indent)
        parts.append(icon(item.topic, padding + 2 + indent, top + 8, 11, look.text))
        for row in wrap(item.text, _SMALL, _TEXT_WIDTH - indent):
            parts.append(text(row, left + indent, top + 8, _SMALL, QUIET))
            widest = max(widest, indent + width(row, _SMALL))
            top += 14
        top += 2
    for row in wrap(printable(overlay.note), _SMALL, _TEXT_WIDTH, bold=True):
        parts.append(text(row, left, top + 10, _SMALL, note_colour, bold=True))
        widest = max(widest, width(row, _SMALL, bold=True))
        top += 15
    if box.branches:
        inner = _branch_cards(box, widest + _INDENT)
        parts.append(element("g", inner.markup, transform=f"translate({padding} {number(top + 5)})"))
        widest, top = inner.size.width - _INDENT - 2, top + 5 + inner.size.height
    wide, high = max(left + widest + padding + 2, 0 if box.kind == "terminal" else 132), top + _PADDING
    size = Size(max(wide, least.width), max(high, least.height), _RADII[box.kind])
    if badge:
        x, (fill, ink) = wide - padding + 2 - badge_width, (ACCENT, PAPER) if overlay.count else (PAPER, QUIET)
        parts.append(element("rect", x=x, y=_PADDING - 1, width=badge_width, height=20, rx=10, fill=fill))
        parts.append(text(badge, x + badge_width / 2, _PADDING + 9, _CAPTION, ink, bold=True, centred=True))
    centring = f"translate({number((size.width - wide) / 2)} {number((size.height - high) / 2)})"
    outline = _outline(box.kind, look, size, visited=visited, current=current)
    return Card(size, outline + element("g", *parts, transform=centring))


def _branch_cards(box: Box, least_width: float) -> Card:
    """A stage's branches, side by side in equal cells that together are at least so wide."""
    lines = [
        [(row, _CAPTION, INK, True) for row in wrap(branch.text, _CAPTION, _BRANCH_WIDTH, bold=True)]
        + [(row, _SMALL, QUIET, False) for detail in branch.details for row in wrap(detail, _SMALL, _BRANCH_WIDTH)]
        for branch in box.branches
    ]
    columns = 2 if len(lines) == 4 else min(len(lines), 3)
    widest = max(width(row, size, bold=bold) for cell in lines for row, size, _, bold in cell)
    wide = max(widest + 20, (max(least_width, 108) + _GAP) / columns - _GAP)
    parts, top = [], 0.0
    for first in range(0, len(lines), columns):
        cells = lines[first : first + columns]
        high = 15 * max(map(len, cells)) + 12
        for column, cell in enumerate(cells):
            left, stroke = column * (wide + _GAP), BOXES[box.kind].line
            parts.append(element("rect", x=left, y=top, width=wide, height=high, rx=5, fill=PAPER, stroke=stroke))
            for number_above, (row, size, ink, bold) in enumerate(cell):
                parts.append(
                    text(row, left + wide / 2, top + 13.5 + 15 * number_above, size, ink, bold=bold, centred=True)
                )
        top += high + _GAP
    return Card(Size(columns * (wide + _GAP) - _GAP, top - _GAP), "".join(parts))


def _outline(kind: BoxKind, look: Look, size: Size, *, visited: bool, current: bool) -> str:
    def ring(out: float, **paint: str | float | None) -> str:
        wide, high = size.width + 2 * out, size.height + 2 * out
        return element("rect", x=-out, y=-out, width=wide, height=high, rx=size.radius + out, **paint)

    line, thickness = (ACCENT, 2.0 + current / 2) if visited else (look.line, 1.3)
    halo = ring(6, fill=ACCENT, fill_opacity=0.18) if current else ""
    body = ring(0, class_="outline", fill=look.fill, stroke=line, stroke_width=thickness, stroke_dasharray=look.dashes)
    return halo + body + (ring(-3, stroke=look.line, stroke_width=0.8) if kind == "terminal" else "")


def caption_card(arrow: Arrow, *, taken: bool, leads_to: str | None) -> Card:
    """An arrow's captions. `leads_to` is the target's title, for an arrow that is not drawn all the way."""
    colour = ACCENT if taken else ARROWS[arrow.kind].text
    small_print = colour if arrow.kind == "timeout" else QUIET
    captions = [*arrow.captions, *([Caption(f"→ {leads_to}")] if leads_to else [])]
    if not captions:
        return Card(Size(0, 0), "")
    parts: list[str] = []
    rules, top, widest = [], 3.0, 0.0
    for caption in captions:
        if parts:  # a rule, or two captions would read as one that wraps
            rules.append(top + 2.5)
            top += 5
        bold = arrow.kind in ("action", "timeout")
        entries = [(caption.text, _CAPTION, colour, bold), *((d, _SMALL, small_print, False) for d in caption.details)]
        for words, size, ink, bold in entries:
            for row in wrap(words, size, _CAPTION_WIDTH, bold=bold):
                parts.append(text(row, 0, top + 7.5, size, ink, bold=bold, centred=True))
                widest = max(widest, width(row, size, bold=bold))
                top += 15
    parts += [element("path", d=f"M-14 {number(y)}h28", stroke=RULE) for y in rules]
    paper = element("rect", width=widest + 10, height=top + 3, rx=4, fill=PAPER)
    return Card(
        Size(widest + 10, top + 3), paper + element("g", *parts, transform=f"translate({number(widest / 2 + 5)} 0)")
    )


def legend_card(picture: Picture, limit: float) -> Card:
    """Explains the kinds that appear, in rows no wider than `limit`."""
    boxes, arrows = {box.kind for box in picture.boxes} - {"start", "anywhere"}, {a.kind for a in picture.arrows}
    keys = [(icon(kind, 0, 9, 13, look.text), 18, look.name) for kind, look in BOXES.items() if kind in boxes]
    for kind, look in ARROWS.items():
        if kind in arrows and look.dashes:
            sample = element("path", d="M1 9h21", stroke=look.line, stroke_width=1.5, stroke_dasharray=look.dashes)
            keys.append((sample, 28, look.name))
    parts, left, top, widest = [], 0.0, 0, 0.0
    for sample, indent, name in keys:
        length = indent + width(name, _SMALL)
        if left and left + length > limit:
            left, top = 0, top + 20
        parts.append(
            element("g", sample, text(name, indent, 9, _SMALL, QUIET), transform=f"translate({left:.0f} {top})")
        )
        widest = max(widest, left + length)
        left += length + 16
    return Card(Size(widest, top + 18), "".join(parts))
