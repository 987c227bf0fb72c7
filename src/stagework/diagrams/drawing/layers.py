"""Sorts a picture into rows. fast-sugiyama orders each row; it knows nothing of sizes.

Boxes take the even rows. An arrow's caption takes a slot in the odd row next to its source, and the arrow then
has a slot in every row that it passes, so nothing else can be in its way. Arrows of one kind that approach a box from
one side share those slots: five ways to `cancelled` are drawn as one trunk.
"""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from stagework.diagrams.picture import START, Arrow, Picture
from stagework.errors import StageworkError

Pair = tuple[int, int]
Rows = list[list[int]]

_MOST_TRUNK_SLOTS = 12_000  # beyond this the longest arrows name their target, and are not drawn all the way
_ORDERING_EFFORT = 30_000  # slots ordered, over all tries
_APPEAL = {"flow": 1.0, "action": 1.0, "timeout": 0.8, "error": -2.0}


@dataclass
class Layers:
    """Slots are numbers, and the first are the picture's `boxes`. Arrows are known by their index in the picture."""

    boxes: int
    row_of: list[int]
    links: list[Pair] = field(default_factory=list)  # between neighbouring rows, the upper slot first
    caption_of: dict[int, int] = field(default_factory=dict)  # every arrow has one but those that loop
    onward: dict[int, int] = field(default_factory=dict)  # the next slot towards the target; none if cut short
    spine: set[int] = field(default_factory=set)  # the slots of the main path

    def add(self, row: int) -> int:
        self.row_of.append(row)
        return len(self.row_of) - 1

    def link(self, one: int, other: int) -> None:
        self.links.append((one, other) if self.row_of[one] < self.row_of[other] else (other, one))

    def is_cut(self, arrow: int) -> bool:
        return arrow in self.caption_of and self.caption_of[arrow] not in self.onward

    def route(self, arrow: int) -> Iterator[int]:
        """The slots of an arrow after its source."""
        slot: int | None = self.caption_of[arrow]
        while slot is not None:
            yield slot
            slot = self.onward.get(slot)


def layers_of(picture: Picture) -> Layers:
    arrows = {number: arrow for number, arrow in enumerate(picture.arrows) if arrow.source != arrow.target}
    layers = Layers(len(picture.boxes), [2 * rank for rank in _ranks(len(picture.boxes), list(arrows.values()))])
    row_of = layers.row_of
    reach = _reach(list(arrows.values()), row_of)
    trunks: dict[tuple[int, str, int], int] = {}
    for number, arrow in arrows.items():
        start, end = row_of[arrow.source], row_of[arrow.target]
        step = -1 if -reach <= end - start < 0 else 1
        slot = layers.caption_of[number] = layers.add(start + step)
        layers.link(arrow.source, slot)
        if abs(end - start) > reach:
            continue
        for row in range(start + 2 * step, end + step, step):
            key = arrow.target, arrow.kind, row
            joins = row == end or key in trunks
            if not joins:
                trunks[key] = layers.add(row)
            layers.onward[slot] = trunks.get(key, arrow.target)
            layers.link(slot, layers.onward[slot])
            slot = layers.onward[slot]
            if joins:
                break
    for number in _main_path(arrows, row_of):
        layers.spine.update([arrows[number].source], layers.route(number))
    return layers


def orderings(layers: Layers) -> list[Rows]:
    """The orders with the fewest crossings among several tries: the library's result depends on the slots' numbers."""
    try:
        from fast_sugiyama import from_edges
    except ImportError:
        message = 'An SVG diagram needs a layout library. Install it with: pip install "stagework[svg]"'
        raise StageworkError(message, code="missing-extra") from None
    row_of, slots = layers.row_of, list(range(len(layers.row_of)))
    # The library puts a slot one row below its predecessors, so one that has none borrows one.
    last_in_row = {row: slot for slot, row in enumerate(row_of)}
    unhung = set(slots) - {START} - {lower for _, lower in layers.links}
    links = layers.links + [(last_in_row[row_of[slot] - 1], slot) for slot in sorted(unhung)]
    found: dict[tuple[tuple[int, ...], ...], int] = {}
    shuffler = Random(0)
    for _ in range(max(1, min(120, _ORDERING_EFFORT // len(slots)))):
        alias = {slot: number for number, slot in enumerate(slots)}
        edges = sorted((alias[upper], alias[lower]) for upper, lower in links)
        [(places, *_)] = from_edges(edges, ranking_type="up", check_layout=False)
        rows: Rows = [[] for _ in last_in_row]
        for _, slot in sorted((x, slots[int(number)]) for number, (x, _) in places):
            rows[row_of[slot]].append(slot)
        found[tuple(map(tuple, rows))] = _crossings(rows, layers)
        shuffler.shuffle(slots)
    fewest = min(found.values())
    return [[list(row) for row in rows] for rows, crossings in found.items() if crossings == fewest]


def _ranks(count: int, arrows: Sequence[Arrow]) -> list[int]:
    """The row of each box, which is below all that lead to it.

    The library can do this, but takes a minute over a large tangle.
    """
    targets: list[list[int]] = [[] for _ in range(count)]
    for arrow in arrows:
        targets[arrow.source].append(arrow.target)
    # In a depth-first walk from the start, only an arrow that closes a cycle leads to a box that finishes later.
    finished: dict[int, int] = {}
    seen: set[int] = set()
    walk = [(-1, iter(range(count)))]
    while walk:
        box = next((box for box in walk[-1][1] if box not in seen), None)
        if box is None:
            finished[walk.pop()[0]] = len(finished)
        else:
            seen.add(box)
            walk.append((box, iter(targets[box])))
    below: list[list[int]] = [[] for _ in range(count)]
    for arrow in arrows:
        lower, upper = sorted((arrow.source, arrow.target), key=finished.__getitem__)
        below[upper].append(lower)
    ranks = [int(box != START) for box in range(count)]
    for upper in sorted(range(count), key=finished.__getitem__, reverse=True):
        for lower in below[upper]:
            ranks[lower] = max(ranks[lower], ranks[upper] + 1)
    for box in set(range(count)).difference([START], *below):  # nothing leads here, so it goes just above its targets
        ranks[box] = min((ranks[lower] - 1 for lower in below[box]), default=1)
    return ranks


def _reach(arrows: Sequence[Arrow], row_of: list[int]) -> int:
    """How many rows an arrow may span, so that the drawing grows no faster than the workflow."""
    longest: Counter[tuple[int, str, bool]] = Counter()
    total = 0
    for arrow in sorted(arrows, key=lambda arrow: abs(row_of[arrow.target] - row_of[arrow.source])):
        span = row_of[arrow.target] - row_of[arrow.source]
        trunk, slots = (arrow.target, arrow.kind, span > 0), abs(span) - 2
        total += slots - longest[trunk]
        longest[trunk] = slots
        if total > _MOST_TRUNK_SLOTS:
            return max(abs(span) - 1, 2)
    return max(row_of)


def _main_path(arrows: dict[int, Arrow], row_of: list[int]) -> Iterator[int]:
    """The longest way down that avoids errors; of two alike, the one declared first. It is drawn straight."""
    best: dict[int, tuple[float, int]] = {}
    for number, arrow in sorted(arrows.items(), key=lambda item: -row_of[item[1].source]):
        if row_of[arrow.target] > row_of[arrow.source]:
            score = _APPEAL[arrow.kind] + best.get(arrow.target, (0, 0))[0]
            if score > best.get(arrow.source, (0, 0))[0]:
                best[arrow.source] = score, number
    box = START
    while box in best:
        yield best[box][1]
        box = arrows[best[box][1]].target


def _crossings(rows: Rows, layers: Layers) -> int:
    position = {slot: number for row in rows for number, slot in enumerate(row)}
    ends: Rows = [[] for _ in rows]
    total = 0
    for upper, lower in sorted(layers.links, key=lambda link: (position[link[0]], position[link[1]])):
        earlier = ends[layers.row_of[upper]]
        total += len(earlier) - bisect_right(earlier, position[lower])
        insort(earlier, position[lower])
    return total
