"""Where lines meet boxes, and at what height they run sideways between two rows."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

from stagework.diagrams.drawing.layers import Layers, Pair, Rows

STRAIGHT = 0.5  # two x closer than this are one
_APART = 20  # between lines on one edge of a box, if there is room
_LEAST_APART = 13
_LEAST_ARM = 22  # of a line that leaves at a side: room for a head and a corner
_CLEARANCE = 10


class Size(NamedTuple):
    width: float
    height: float
    radius: float = 0


class Port(NamedTuple):
    """A line meets a box at (`dx`, `dy`) from its centre. At a side, it first runs out to the x of the next slot."""

    dx: float
    dy: float
    at_side: bool = False


def ports(
    layers: Layers, rows: Rows, x: Sequence[float], sizes: Sequence[Size], loops: Mapping[int, float]
) -> dict[Pair, Port]:
    """Where lines meet the boxes, by box and the slot that it is linked to.

    `loops` is the room that loops take on the right of a box.
    """
    linked: dict[Pair, list[int]] = defaultdict(list)  # by box, and -1 for above or 1 for below
    for upper, lower in sorted(layers.links, key=lambda link: x[max(link)]):
        if (box := min(upper, lower)) < layers.boxes:
            linked[box, 1 if box == upper else -1].append(max(upper, lower))
    found: dict[Pair, Port] = {}
    for row in rows[::2]:
        used = float("-inf")  # how far to the right the row is taken
        for box, following in zip(row, [*row[1:], None], strict=False):
            half = sizes[box].width / 2
            sides = {}
            if box < layers.boxes:
                wall = float("inf") if following is None else x[following] - sizes[following].width / 2
                above, below = ({slot: x[slot] - x[box] for slot in linked[box, way]} for way in (-1, 1))
                sides = _at_side(sizes[box], above, below, -1, x[box] - used)
                sides |= _at_side(sizes[box], above, below, 1, 0 if box in loops else wall - x[box])
                own = sides | _spread(sizes[box], above, sides, -1) | _spread(sizes[box], below, sides, 1)
                found |= {(box, slot): port for slot, port in own.items()}
            used = max([x[box] + half + loops.get(box, 0), *(x[slot] for slot in sides)])
    return found


def _at_side(size: Size, above: dict[int, float], below: dict[int, float], sign: int, room: float) -> dict[int, Port]:
    """Lines that go well past a side leave from it, which saves them a corner. They nest, so the outermost go first."""
    span = max(0, size.height - 26)
    places = 1 + int(span // _LEAST_APART)
    chosen: list[list[int]] = []
    for offsets in above, below:
        chosen.append([])
        for slot in sorted(offsets, key=lambda slot: -sign * offsets[slot]):
            if places and portless_span(size)[1] - STRAIGHT <= sign * offsets[slot] <= room - _CLEARANCE:
                chosen[-1].append(slot)
                places -= 1
            else:
                break
    slots = chosen[0][::-1] + chosen[1]
    step = min(_APART, span / max(len(slots) - 1, 1))
    return {slot: side_port(size, sign, step * (number - (len(slots) - 1) / 2)) for number, slot in enumerate(slots)}


def side_port(size: Size, sign: int, dy: float) -> Port:
    return Port(sign * (size.width / 2 - _cut(dy, size.height, size.radius)), dy, at_side=True)


def _spread(size: Size, offsets: dict[int, float], taken: Container[int], way: int) -> dict[int, Port]:
    """Along the top or the bottom, in the order of their slots, and in line with a slot where the edge reaches it."""
    reach = _reach(size)
    at = {slot: 0.0 for slot in offsets if slot not in taken}
    for sign in 1, -1:
        beside = sorted((slot for slot in at if sign * offsets[slot] > STRAIGHT), key=lambda slot: sign * offsets[slot])
        step, inner = min(_APART, reach / max(len(beside), 1)), 0.0
        for number, slot in enumerate(beside, 1):
            offset, most = abs(offsets[slot]), reach - (len(beside) - number) * step
            inner = offset if inner < offset <= most else min(inner + step, most)
            at[slot] = sign * inner
    return {slot: Port(dx, way * (size.height / 2 - _cut(dx, size.width, size.radius))) for slot, dx in at.items()}


def _reach(size: Size) -> float:
    return max(0, size.width / 2 - size.radius / 5 - 6)


def portless_span(size: Size) -> tuple[float, float]:
    """The distances from a box's centre at which a line is too far out for its top, and too close for its side."""
    return _reach(size), size.width / 2 + _LEAST_ARM


def _cut(offset: float, length: float, radius: float) -> float:
    """How much a rounded corner takes off an edge, at `offset` from the edge's middle."""
    into = min(radius, max(0, abs(offset) - (length / 2 - radius)))
    return radius - sqrt(radius**2 - into**2)


def tracks(steps: Mapping[Pair, tuple[float, float]]) -> dict[Pair, int]:
    """For the links of one gap, each from one x to another, a track from the top on which no two run together."""

    def nesting(link: Pair) -> tuple[bool, float]:
        start, end = steps[link]
        return end > start, -start if end > start else start

    by_start = sorted(steps, key=lambda link: steps[link][0])
    starts = [steps[link][0] for link in by_start]
    marks = sorted({*starts, *(end for _, end in steps.values())})
    depth = [0] * len(marks)  # the first free track at each mark
    found: dict[Pair, int] = {}
    waiting, seen = sorted(steps, key=nesting, reverse=True), set()
    while waiting:
        link = waiting[-1]
        start, end = steps[link]
        if link not in seen:
            # A line that comes down where this one goes down has to turn off first, or the two would seem to join.
            seen.add(link)
            near = by_start[bisect_left(starts, end - 4) : bisect_right(starts, end + 4)]
            waiting += [other for other in near if other not in seen]
        elif waiting.pop() not in found:
            first, last = bisect_left(marks, min(start, end) - 4), bisect_right(marks, max(start, end) + 4)
            found[link] = max(depth[first:last])
            depth[first:last] = [found[link] + 1] * (last - first)
    return found
