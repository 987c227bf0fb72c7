"""Gives every box and caption a place, and every arrow a line.

This works in a diagram that runs down; one that runs right is the same with x and y swapped. A line passes through
a row in its own slot and runs sideways in the gaps between rows, which is why none can touch a box or a caption.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import copysign
from typing import NamedTuple

from stagework.diagrams.drawing.columns import place
from stagework.diagrams.drawing.layers import Layers, Pair, Rows, orderings
from stagework.diagrams.drawing.ports import STRAIGHT, Size, ports, side_port, tracks
from stagework.diagrams.picture import Picture

_BESIDE_BOX, _BESIDE_LINE = 18, 10
_GAP, _HEAD_ROOM, _TRACK = 14, 6, 12
_USUAL_BOX = Size(150, 50, 11)
_LOOP = 24  # how far a loop stands out from its box
_PLACING_EFFORT = 1_500  # slots placed, over all the orders compared


class Point(NamedTuple):
    x: float
    y: float


class Line(NamedTuple):
    corners: list[Point]
    has_head: bool


def least_sizes(picture: Picture, layers: Layers) -> list[Size]:
    """How large each box must be for its lines and loops to stay apart."""
    above, below = (Counter(link[end] for link in layers.links) for end in (1, 0))
    loops = Counter(arrow.source for arrow in picture.arrows if arrow.source == arrow.target)
    sizes = [Size(13 * max(above[box], below[box]), 12 + 26 * loops[box]) for box in range(layers.boxes)]
    return [_upright(picture, size) for size in sizes]


def best_order(picture: Picture, layers: Layers, captions: Sequence[Size]) -> Rows:
    """Of the orders with the fewest crossings, the one whose lines stray least."""
    # Orders are compared with boxes of one size, or a live diagram would rearrange itself as its counts change.
    slots = _Slots(picture, layers, [_USUAL_BOX] * layers.boxes, captions)

    def straying(rows: Rows) -> int:
        x = place(layers, rows, slots.sizes, slots.extents)
        return round(sum(abs(x[upper] - x[lower]) for upper, lower in layers.links))

    tries = orderings(layers)[: _PLACING_EFFORT // len(slots.sizes) + 1]
    return min(tries, key=straying) if len(tries) > 1 else tries[0]


class _Slots:
    """How large each slot is, upright, and the room that it needs on either side of its centre."""

    def __init__(self, picture: Picture, layers: Layers, boxes: Sequence[Size], captions: Sequence[Size]) -> None:
        self.sizes = [*(_upright(picture, size) for size in boxes), *[Size(0, 0)] * (len(layers.row_of) - len(boxes))]
        self.loops: dict[int, dict[int, Size]] = defaultdict(dict)  # by box, then by arrow: the caption's size
        for number, (arrow, size) in enumerate(zip(picture.arrows, captions, strict=True)):
            if arrow.source == arrow.target:
                self.loops[arrow.source][number] = _upright(picture, size)
            else:
                self.sizes[layers.caption_of[number]] = _upright(picture, size)
        self.beside = {box: _LOOP + 2 + max(size.width for size in own.values()) for box, own in self.loops.items()}
        margins = [_BESIDE_BOX] * len(boxes) + [_BESIDE_LINE] * (len(self.sizes) - len(boxes))
        halves = [size.width / 2 + margin for size, margin in zip(self.sizes, margins, strict=True)]
        self.extents = [(half, half + self.beside.get(slot, 0)) for slot, half in enumerate(halves)]


class Layout:
    """`boxes` and `captions` (by arrow) hold centres, inside `size`."""

    def __init__(
        self, picture: Picture, layers: Layers, rows: Rows, boxes: Sequence[Size], captions: Sequence[Size]
    ) -> None:
        self._arrows, self._layers = picture.arrows, layers
        self._turned = picture.direction == "right"
        slots = _Slots(picture, layers, boxes, captions)
        self._sizes, self._loops = slots.sizes, slots.loops

        x = place(layers, rows, slots.sizes, slots.extents)
        least = min(at - extent[0] for at, extent in zip(x, slots.extents, strict=True))
        most = max(at + extent[1] for at, extent in zip(x, slots.extents, strict=True))
        self._x = [at - least for at in x]
        self._ports = ports(layers, rows, self._x, self._sizes, slots.beside)
        self._y, self._tracks, height = self._down(rows)
        self._covered: set[int] = set()

        self.size = _upright(picture, Size(most - least, height))
        self.boxes = [self._point(self._x[box], self._y[box]) for box in range(len(boxes))]
        self.captions = {arrow: self._point(self._x[slot], self._y[slot]) for arrow, slot in layers.caption_of.items()}
        for box, own in self._loops.items():
            side, top = self._x[box] + self._sizes[box].width / 2, self._y[box] - self._loops_height(box) / 2
            for number, size in own.items():
                self.captions[number] = self._point(side + _LOOP + 2 + size.width / 2, top + size.height / 2)
                top += size.height

    def line(self, arrow: int, *, whole: bool) -> Line:
        """Unless it is `whole`, a line ends where it meets a trunk that an earlier call has covered."""
        slot, target = self._arrows[arrow].source, self._arrows[arrow].target
        if slot == target:
            return Line(self._loop(slot, arrow), has_head=True)
        corners: list[tuple[float, float]] = []
        for onto in self._layers.route(arrow):
            corners += self._end(slot, onto)
            track = self._tracks.get((slot, onto)) or self._tracks.get((onto, slot))
            if track:
                corners += (self._lane(slot, onto), track), (self._lane(onto, slot), track)
            corners += reversed(self._end(onto, slot))
            slot = onto
            if slot in self._covered and not whole:
                if track:  # no further than its corner needs, or two sets of dashes would fill each other in
                    corners[-1] = self._x[slot], track + copysign(_GAP + _HEAD_ROOM, self._y[slot] - track)
                break
            if slot != target:
                self._covered.add(slot)
        return Line([self._point(x, y) for x, y in _turns(corners)], has_head=slot == target)

    def _down(self, rows: Rows) -> tuple[list[float], dict[Pair, float], float]:
        """The y of each slot, the y at which each link that is not straight runs sideways, and the height."""
        steps: list[dict[Pair, tuple[float, float]]] = [{} for _ in rows]
        for upper, lower in self._layers.links:
            start, end = self._lane(upper, lower), self._lane(lower, upper)
            if abs(end - start) > STRAIGHT:
                steps[self._layers.row_of[upper]][upper, lower] = start, end
        levels: dict[Pair, float] = {}
        middles, top, bottom = [], 0.0, 0.0
        for number, row in enumerate(rows):
            bottom = top + max((max(self._sizes[slot].height, self._loops_height(slot)) for slot in row), default=0)
            middles.append((top + bottom) / 2)
            own = tracks(steps[number])
            first = bottom + _GAP + (0 if number % 2 else _HEAD_ROOM)
            levels |= {link: first + _TRACK * track for link, track in own.items()}
            top = bottom + _GAP + _HEAD_ROOM + (_GAP + _TRACK * max(own.values()) if own else 0)
        return [middles[row] for row in self._layers.row_of], levels, bottom

    def _lane(self, slot: int, other: int) -> float:
        """The x at which the link to `other` leaves the row of `slot`."""
        port = self._ports.get((slot, other))
        return self._x[slot] if port is None else self._x[other] if port.at_side else self._x[slot] + port.dx

    def _end(self, slot: int, other: int) -> list[tuple[float, float]]:
        """The corners of the link to `other` that are in the row of `slot`, from there outwards."""
        x, y = self._x[slot], self._y[slot]
        port = self._ports.get((slot, other))
        return [(x, y)] if port is None else [(x + port.dx, y + port.dy), (self._lane(slot, other), y + port.dy)]

    def _loops_height(self, box: int) -> float:
        return sum(size.height for size in self._loops.get(box, {}).values())

    def _loop(self, box: int, arrow: int) -> list[Point]:
        size, own = self._sizes[box], list(self._loops[box])
        share = (size.height - 10) / len(own)
        middle, half = share * (own.index(arrow) - (len(own) - 1) / 2), min(share * 0.3, 10)
        out, back = side_port(size, 1, middle - half), side_port(size, 1, middle + half)
        far = size.width / 2 + _LOOP
        corners = (out.dx, out.dy), (far, out.dy), (far, back.dy), (back.dx, back.dy)
        return [self._point(self._x[box] + dx, self._y[box] + dy) for dx, dy in corners]

    def _point(self, x: float, y: float) -> Point:
        return Point(y, x) if self._turned else Point(x, y)


def _upright(picture: Picture, size: Size) -> Size:
    return Size(size.height, size.width, size.radius) if picture.direction == "right" else size


def _turns(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The ends of a line, and the points at which it changes direction."""
    kept = list(points[:2])
    for point in points[2:]:
        if any(abs(kept[-2][i] - kept[-1][i]) <= STRAIGHT >= abs(kept[-1][i] - point[i]) for i in (0, 1)):
            kept.pop()
        kept.append(point)
    return kept
