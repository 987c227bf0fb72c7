"""Places ordered slots across their rows, given their sizes.

Links that can be straight join their slots into columns, the main path and the trunks first. Columns then slide,
pushing those that they touch, until the remaining links are as short as they can be.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

from stagework.diagrams.drawing.layers import Layers, Rows
from stagework.diagrams.drawing.ports import Size, portless_span

_ROUNDS = 40
_MOST_PUSHED = 40
_MOST_TIES = 200  # a column with more links is pushed by no other, since each try would go through them all
_SLIDING_EFFORT = 30_000  # columns tried, over all rounds

_Gaps = dict[int, dict[int, float]]  # for a column, the least distance to each neighbour on one side


def place(layers: Layers, rows: Rows, sizes: Sequence[Size], extents: Sequence[tuple[float, float]]) -> list[float]:
    """The centre line of every slot. `extents` is the room that each needs on either side of it."""
    column_of = _columns(layers, rows)
    left: _Gaps = {column: {} for column in column_of}
    right: _Gaps = {column: {} for column in column_of}
    for row in rows:
        for one, other in pairwise(row):
            a, b = column_of[one], column_of[other]
            right[a][b] = left[b][a] = max(right[a].get(b, 0), extents[one][1] + extents[other][0])
    ties: dict[int, list[int]] = {column: [] for column in column_of}
    for upper, lower in layers.links:
        if (a := column_of[upper]) != (b := column_of[lower]):
            ties[a].append(b)
            ties[b].append(a)

    from_left, from_right = _packed(left), _packed(right)
    x = {column: (from_left[column] - from_right[column]) / 2 for column in left}
    for _ in range(min(_ROUNDS, _SLIDING_EFFORT // len(x))):
        if max(_slide(column, sign, gaps, ties, x) for sign, gaps in ((1, right), (-1, left)) for column in x) < 0.5:
            break
    anchored = set(column_of[: layers.boxes])
    for box, slot in (sorted(link) for link in layers.links):
        if box < layers.boxes and column_of[slot] not in anchored:
            (near, far), offset = portless_span(sizes[box]), x[column_of[slot]] - x[column_of[box]]
            if near < abs(offset) < far:  # a little further out, it has one corner less
                _push(column_of[slot], far - abs(offset), *((1, right) if offset > 0 else (-1, left)), x)
    return [x[column] for column in column_of]


def _columns(layers: Layers, rows: Rows) -> list[int]:
    """For each slot, the top slot of its column. No two straight links cross, so columns have an order."""
    position = {slot: number for row in rows for number, slot in enumerate(row)}
    captions = set(layers.caption_of.values())
    below = Counter(upper for upper, _ in layers.links)
    above = Counter(lower for _, lower in layers.links)

    def urgency(link: tuple[int, int]) -> tuple[int, ...]:
        upper, lower = link
        main = upper in layers.spine and lower in layers.spine
        trunk = sum(slot >= layers.boxes and slot not in captions for slot in link)
        return not main, min(link) < layers.boxes, -trunk, below[upper] + above[lower]

    straight: dict[int, list[tuple[int, int]]] = defaultdict(list)
    hangs_from: dict[int, int] = {}
    for upper, lower in sorted(layers.links, key=urgency):
        kept, ends = straight[layers.row_of[upper]], (position[upper], position[lower])
        at = bisect_left(kept, ends)
        if all(a < c and b < d for (a, b), (c, d) in pairwise([*kept[max(at - 1, 0) : at], ends, *kept[at : at + 1]])):
            kept.insert(at, ends)
            hangs_from[lower] = upper
    column_of = list(range(len(layers.row_of)))
    for slot in (slot for row in rows for slot in row if slot in hangs_from):
        column_of[slot] = column_of[hangs_from[slot]]
    return column_of


def _packed(gaps: _Gaps) -> dict[int, float]:
    """How far each column is from one side, with all pushed against that side."""
    distance: dict[int, float] = {}
    for column in TopologicalSorter(gaps).static_order():
        distance[column] = max((distance[other] + gap for other, gap in gaps[column].items()), default=0)
    return distance


def _slide(column: int, sign: int, gaps: _Gaps, ties: dict[int, list[int]], x: dict[int, float]) -> float:
    """Moves a column and those that it touches one way, as far as their links pull. Returns how far that was."""
    group, members = [column], {column}
    for member in group:
        for other, gap in gaps[member].items():
            if other not in members and sign * (x[other] - x[member]) - gap < 0.01:
                if len(ties[other]) > _MOST_TIES:
                    return 0
                group.append(other)
                members.add(other)
        if len(group) > _MOST_PUSHED:
            return 0
    pulls = [sign * (x[other] - x[member]) for member in group for other in ties[member] if other not in members]
    room = [sign * (x[o] - x[member]) - gap for member in group for o, gap in gaps[member].items() if o not in members]
    distance = max(0, min([sum(pulls) / len(pulls), *room])) if pulls else 0
    for member in group:
        x[member] += sign * distance
    return distance


def _push(column: int, distance: float, sign: int, gaps: _Gaps, x: dict[int, float]) -> None:
    """Moves a column and all that is then in its way, unless those are too many."""
    moved, waiting = {column: x[column] + sign * distance}, [column]
    while waiting:
        member = waiting.pop()
        for other, gap in gaps[member].items():
            if sign * (moved.get(other, x[other]) - moved[member]) < gap - 0.01:
                moved[other] = moved[member] + sign * gap
                waiting.append(other)
        if len(moved) > _MOST_PUSHED:
            return
    x.update(moved)
