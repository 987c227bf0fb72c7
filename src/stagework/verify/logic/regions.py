"""`Region`: a set of values for some variables, as a decision diagram.

A node looks at one sum of variables, its **axis**. It cuts that axis into intervals, and has a part for each. Axes come
in one order along every path, and equal nodes are one object. So where each axis is a single variable, equal sets are
the same object. Axes such as `x - y` can contradict each other, which only the solver can tell.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

from stagework.verify.logic.terms import Number, Sort, Term, Variable, exact

Cut = tuple[Number, bool]  # a number, and whether it belongs to the interval below the cut
_LAST = 1 << 62


@dataclass(frozen=True, eq=False, slots=True)
class Axis:
    term: Term  # its factors are whole, have no common divisor, and the first is positive
    rank: int
    mentions: int
    is_whole: bool
    space: "Space"


class Region:
    __slots__ = ("axis", "complement", "cuts", "mentions", "parts", "rank", "relates")

    axis: Axis
    cuts: tuple[Cut, ...]
    parts: tuple["Region", ...]

    def __init__(self) -> None:
        self.rank = _LAST
        self.mentions = 0  # all its variables
        self.relates = 0  # those that share an axis with another
        self.complement: Region | None = None

    def __and__(self, other: "Region") -> "Region":
        return _combine(self, other, NOTHING, EVERYTHING)

    def __or__(self, other: "Region") -> "Region":
        return _combine(self, other, EVERYTHING, NOTHING)

    def __invert__(self) -> "Region":
        if self.complement is None:
            self.complement = node(self.axis, self.cuts, [~part for part in self.parts])
            self.complement.complement = self
        return self.complement

    def __sub__(self, other: "Region") -> "Region":
        return self & ~other

    def intervals(self) -> Iterator[tuple[Cut | None, Cut | None, "Region"]]:
        """Each part that is not empty, after the cuts below and above it."""
        bounded = zip((None, *self.cuts), (*self.cuts, None), self.parts, strict=True)
        return (interval for interval in bounded if interval[2] is not NOTHING)


EVERYTHING, NOTHING = Region(), Region()
EVERYTHING.complement, NOTHING.complement = NOTHING, EVERYTHING


def union(regions: Iterable[Region]) -> Region:
    return reduce(Region.__or__, regions, NOTHING)


def intersection(regions: Iterable[Region]) -> Region:
    return reduce(Region.__and__, regions, EVERYTHING)


class Space:
    """The variables and regions of one search. It calls `pulse` with its size now and then, which may raise."""

    def __init__(self, pulse: Callable[[int], None] = lambda size: None) -> None:
        self.pulse = pulse
        self.variables: dict[Hashable, Variable] = {}
        self.nodes: dict[Hashable, Region] = {}
        self.combined: dict[tuple[Region, Region, Region], Region] = {}
        self._groups: dict[str, int] = {}
        self._axes: dict[Hashable, Axis] = {}

    def variable(self, key: Hashable, name: str, sort: Sort) -> Variable:
        """The same key, name and sort always give the same variable."""
        if (found := self.variables.get((key, name, sort))) is None:
            number, group = len(self.variables), self._groups.setdefault(name, len(self._groups))
            found = self.variables[key, name, sort] = Variable(name, sort, number, 1 << number, group)
        return found

    def flag(self, variable: Variable) -> Region:
        return ~self.below(Term(-1, {variable: 1}))

    def below(self, term: Term, *, or_equal: bool = False) -> Region:
        """Where a term is less than zero."""
        if not term.factors:
            return EVERYTHING if term.constant < 0 or (or_equal and term.constant == 0) else NOTHING
        axis, scale = self._axis(term)
        limit = exact(Fraction(-term.constant) / scale) if scale != 1 else -term.constant
        is_flipped = scale < 0
        cut = limit, or_equal != is_flipped
        if axis.is_whole:  # one spelling for each cut, so that no interval is without a whole number
            cut = math.floor(limit) + 1 if cut[1] else math.ceil(limit), False
        return node(axis, [cut], [NOTHING, EVERYTHING] if is_flipped else [EVERYTHING, NOTHING])

    def compare(self, left: Term, op: str, right: Term) -> Region:
        """`op` is `==`, `<`, `<=`, `>` or `>=`."""
        difference = right - left if op[0] == ">" else left - right
        if op == "==":
            return self.below(difference, or_equal=True) - self.below(difference)
        return self.below(difference, or_equal=op[-1] == "=")

    def between(self, term: Term, low: Cut | None, high: Cut | None) -> Region:
        above = ~self.below(term - Term(low[0]), or_equal=low[1]) if low else EVERYTHING
        return above & self.below(term - Term(high[0]), or_equal=high[1]) if high else above

    def _axis(self, term: Term) -> tuple[Axis, Number]:
        """The axis along which a term varies, and the term's multiple of it."""
        pairs = sorted(term.factors.items(), key=lambda pair: pair[0].number)
        scale = pairs[0][1]
        if len(pairs) > 1:
            common = math.gcd(*(by.numerator for _, by in pairs)), math.lcm(*(by.denominator for _, by in pairs))
            scale = exact(Fraction(*common)) * (1 if scale > 0 else -1)
        key = tuple((variable, by // scale) for variable, by in pairs)
        if (axis := self._axes.get(key)) is None:
            plain = Term(0, dict(key))
            rank = (max(variable.group for variable, _ in pairs) << 24) + len(self._axes)
            axis = self._axes[key] = Axis(plain, rank, plain.mentions, plain.is_whole, self)
        return axis, scale


def node(axis: Axis, cuts: Sequence[Cut], parts: Sequence[Region]) -> Region:
    """The region with these parts, whose own axes all come after `axis`."""
    kept_cuts, kept_parts = [], [parts[0]]
    for position, cut in enumerate(cuts, 1):
        if parts[position] is not kept_parts[-1]:
            kept_cuts.append(cut)
            kept_parts.append(parts[position])
    if not kept_cuts:
        return parts[0]
    key = axis, tuple(kept_cuts), tuple(kept_parts)
    nodes = axis.space.nodes
    if (region := nodes.get(key)) is None:
        region = nodes[key] = Region()
        region.axis, region.cuts, region.parts = key
        region.rank, region.mentions = axis.rank, axis.mentions
        region.relates = axis.mentions if len(axis.term.factors) > 1 else 0
        for part in kept_parts:
            region.mentions |= part.mentions
            region.relates |= part.relates
    return region


def branch(axis: Axis, cuts: Sequence[Cut], parts: Sequence[Region]) -> Region:
    """Like `node`, for parts with any axes."""
    if all(part.rank > axis.rank for part in parts):
        return node(axis, cuts, parts)
    return union(
        node(axis, cuts, [EVERYTHING if other is part else NOTHING for other in parts]) & part
        for part in dict.fromkeys(parts)
    )


def _combine(first: Region, second: Region, decisive: Region, neutral: Region) -> Region:
    """A union, in which everything is decisive, or an intersection, in which nothing is."""
    if first is second or second is neutral or first is decisive:
        return first
    if first is neutral or second is decisive:
        return second
    if first.rank > second.rank:
        first, second = second, first
    space = first.axis.space
    if (found := space.combined.get((first, second, decisive))) is not None:
        return found
    if first.rank < second.rank:
        found = node(first.axis, first.cuts, [_combine(part, second, decisive, neutral) for part in first.parts])
    else:
        cuts = sorted({*first.cuts, *second.cuts})
        parts = [_combine(first.parts[0], second.parts[0], decisive, neutral)]
        in_first = in_second = 0
        for cut in cuts:
            in_first += in_first < len(first.cuts) and first.cuts[in_first] == cut
            in_second += in_second < len(second.cuts) and second.cuts[in_second] == cut
            parts.append(_combine(first.parts[in_first], second.parts[in_second], decisive, neutral))
        found = node(first.axis, cuts, parts)
    space.combined[first, second, decisive] = found
    if not len(space.combined) % 4096:
        space.pulse(len(space.combined) + len(space.nodes))
    return found
