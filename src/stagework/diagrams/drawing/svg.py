"""Puts the drawing together."""

from collections.abc import Mapping, Sequence
from html import escape
from math import ceil, dist

from stagework.definition.graph import Graph
from stagework.diagrams.drawing.cards import Card, box_card, caption_card, legend_card
from stagework.diagrams.drawing.layers import layers_of
from stagework.diagrams.drawing.layout import Layout, Line, Point, best_order, least_sizes
from stagework.diagrams.drawing.live import Overlay, Trail, followed
from stagework.diagrams.drawing.markup import element, number
from stagework.diagrams.lettering import FONTS
from stagework.diagrams.palette import ACCENT, ARROWS, BOXES, PAPER, TRAFFIC
from stagework.diagrams.picture import LABELS, Arrow, Box, Direction, Picture, Words, picture_of, printable

_MARGIN = 16
_HEAD = 8
_CORNER = 12


def svg(
    graph: Graph,
    *,
    direction: Direction = "down",
    overlays: Mapping[str, Overlay] | None = None,
    trail: Trail | None = None,
    legend: bool = True,
    words: Words = LABELS,
) -> str:
    """One `<svg>` element, for a file or straight into a page. `overlays` are by stage name."""
    drawing = Drawing(picture_of(graph, direction, words))
    return drawing.svg(overlays=overlays, trail=trail, legend=legend, labels_links=True)


class Drawing:
    """What no overlay or trail changes, which is most of the work. Keep one to draw a graph often, from any thread."""

    def __init__(self, graph: Graph | Picture, direction: Direction = "down") -> None:
        picture = self._picture = graph if isinstance(graph, Picture) else picture_of(graph, direction)
        layers = self._layers = layers_of(picture)
        self._least = least_sizes(picture, layers)
        self._captions = [self._caption(n, taken=False) for n in range(len(picture.arrows))]
        self._rows = best_order(picture, layers, [card.size for card in self._captions])

    def _caption(self, number: int, *, taken: bool) -> Card:
        arrow = self._picture.arrows[number]
        leads_to = self._picture.boxes[arrow.target].title if self._layers.is_cut(number) else None
        return caption_card(arrow, taken=taken, leads_to=leads_to)

    def svg(
        self,
        *,
        overlays: Mapping[str, Overlay] | None = None,
        trail: Trail | None = None,
        legend: bool = True,
        labels_links: bool = False,
    ) -> str:
        """The drawing as one `<svg>` element.

        A stage's link takes its name from the image inside it, or with `labels_links`, has a label of its own.
        A page's accessibility checks want a label to repeat its link's visible text, and a stage's says more than that.
        """
        picture, layers = self._picture, self._layers
        visited, taken = followed(picture, trail) if trail else (set(), set())
        extras = [(overlays or {}).get(box.stage or "", Overlay()) for box in picture.boxes]
        here = [trail is not None and box.stage == trail.current for box in picture.boxes]

        boxes = [
            box_card(picture.boxes[n], least, extras[n], visited=n in visited, current=here[n])
            for n, least in enumerate(self._least)
        ]
        captions = [self._caption(n, taken=True) if n in taken else card for n, card in enumerate(self._captions)]
        layout = Layout(picture, layers, self._rows, [card.size for card in boxes], [card.size for card in captions])

        # The trail goes on top of the other lines, and all text on top of that.
        arrows = picture.arrows
        lowest_first = sorted(range(len(arrows)), key=lambda n: (n in taken, arrows[n].weight or 0))
        lines = [
            _line(
                picture, arrows[n], layout.line(n, whole=n in taken or arrows[n].weight is not None), taken=n in taken
            )
            for n in lowest_first
        ]
        words = [_caption(arrows[n], layout.captions[n], one) for n, one in enumerate(captions) if one.markup]
        stages = [
            _stage(
                picture,
                n,
                extras[n],
                card,
                layout.boxes[n],
                "current" if here[n] else "visited" * (n in visited),
                labels_links,
            )
            for n, card in enumerate(boxes)
        ]
        width, height = layout.size.width, layout.size.height
        if legend:
            key = legend_card(picture, max(width, 260))
            words.append(_at(Point(width / 2, height + 26 + key.size.height / 2), key, class_="legend"))
            width, height = max(width, key.size.width), height + 26 + key.size.height
        left = round((layout.size.width - width) / 2) - _MARGIN
        wide, high = ceil(width) + 2 * _MARGIN, ceil(height) + 2 * _MARGIN
        parts = [
            element("rect", class_="paper", x=left, y=-_MARGIN, width=wide, height=high, fill=PAPER),
            element("g", *_one_a_line(lines + words), aria_hidden="true"),
            *stages,
        ]
        drawing = element(
            "svg",
            *_one_a_line(parts),
            xmlns="http://www.w3.org/2000/svg",
            class_="stagework-diagram",
            viewBox=f"{left} {-_MARGIN} {wide} {high}",
            width=wide,
            height=high,
            role="group",
            aria_label=f"Diagram of {picture.title}",
            font_family=FONTS,
            direction="ltr",
            fill="none",
            stroke_linecap="round",
            stroke_linejoin="round",
        )
        return drawing + "\n"


def _caption(arrow: Arrow, centre: Point, card: Card) -> str:
    """Captions are hidden from screen readers, so a link there is only for the pointer."""
    drawn = _at(centre, card, class_="caption")
    return element("a", drawn, href=arrow.link, tabindex="-1") if arrow.link else drawn


def _line(picture: Picture, arrow: Arrow, line: Line, *, taken: bool) -> str:
    look = ARROWS[arrow.kind]
    colour, thickness, half = (ACCENT, 2.4, 0.62) if taken else (look.line, 1.4, 0.48)
    if arrow.weight is not None:
        colour, thickness, half = TRAFFIC, 1 + 7 * arrow.weight, 0.45 + 0.65 * arrow.weight
    *corners, end = line.corners
    head = ""
    if line.has_head:
        tip, end = end, _towards(end, corners[-1], _HEAD)
        dx, dy = (tip.y - end.y) * half, (end.x - tip.x) * half
        wings = Point(end.x + dx, end.y + dy), Point(end.x - dx, end.y - dy)
        head = element("polygon", points=_points(tip, *wings), fill=colour)
    path = _rounded([*corners, end])
    parts = (
        element("path", d=path, stroke=colour, stroke_width=thickness, stroke_dasharray=look.dashes),
        head,
    )
    source, target = (_name(picture.boxes[end]) for end in (arrow.source, arrow.target))
    return element("g", *parts, class_=f"arrow {arrow.kind}" + " taken" * taken, data_from=source, data_to=target)


def _rounded(points: Sequence[Point]) -> str:
    path = "M" + _points(points[0])
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        radius = min(_CORNER, dist(before, corner) / 2, dist(corner, after) / 2)
        path += f"L{_points(_towards(corner, before, radius))}Q{_points(corner, _towards(corner, after, radius))}"
    return f"{path}L{_points(points[-1])}"


def _towards(start: Point, end: Point, distance: float) -> Point:
    share = distance / dist(start, end)
    return Point(start.x + (end.x - start.x) * share, start.y + (end.y - start.y) * share)


def _stage(
    picture: Picture, index: int, overlay: Overlay, card: Card, centre: Point, state: str, labels_link: bool
) -> str:
    box = picture.boxes[index]
    tip = element("title", escape(box.description)) if box.description else ""
    drawn = _at(centre, card, tip, class_=f"stage {box.kind} {state}".strip(), data_stage=_name(box))
    spoken = _spoken(picture, index, overlay, state)
    if overlay.link is not None and labels_link:
        return element("a", drawn, href=overlay.link, aria_label=spoken)
    image = element("g", drawn, role="img", aria_label=spoken)
    return image if overlay.link is None else element("a", image, href=overlay.link)


def _spoken(picture: Picture, index: int, overlay: Overlay, state: str) -> str:
    """All that the drawing says about a box, for a screen reader."""
    box = picture.boxes[index]
    kind = f"{BOXES[box.kind].name.lower()} stage" if box.stage else ""
    count = "" if overlay.count is None else f"{overlay.count:,} here"
    sentences = [", ".join(filter(None, [box.title, kind, state, count, printable(overlay.note)]))]
    sentences += [note.text for note in box.notes]
    for arrow in picture.leaving(index):
        ways = "; ".join(" ".join([caption.text, *caption.details]).strip() for caption in arrow.captions)
        sentences.append(f"To {picture.boxes[arrow.target].title}" + (f": {ways}" if ways else ""))
    return ". ".join(sentences) + "."


def _name(box: Box) -> str | None:
    return box.stage and printable(box.stage)


def _at(centre: Point, card: Card, *before: str, **attributes: str | None) -> str:
    corner = Point(centre.x - card.size.width / 2, centre.y - card.size.height / 2)
    return element("g", *before, card.markup, transform=f"translate({_points(corner)})", **attributes)


def _points(*points: Point) -> str:
    return " ".join(f"{number(x)} {number(y)}" for x, y in points)


def _one_a_line(parts: Sequence[str]) -> list[str]:
    return [*(f"\n{part}" for part in parts), "\n"]
