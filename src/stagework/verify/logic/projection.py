"""Taking variables out of a region, putting terms in their place, and blurring its bounds."""

from collections.abc import Collection, Mapping
from fractions import Fraction
from functools import cache

from stagework.verify.logic.regions import EVERYTHING, NOTHING, Axis, Cut, Region, Space, branch, intersection, union
from stagework.verify.logic.terms import Number, Term, Variable

Values = Mapping[Variable, Term | Region]  # a flag's is the region in which it is set
_Interval = tuple[Axis, Cut | None, Cut | None]
_Bound = tuple[Term, bool]  # and whether it is strict


class Projector:
    """Finds where some value of the removed variables puts a point in a region.

    That is exact for real variables. For a whole number between two fractions it cannot be, and the result then errs
    on the side that `at_most` says: too small if it is set, and else too large.
    """

    def __init__(self, space: Space, *, at_most: bool) -> None:
        self.space, self.at_most = space, at_most
        self.has_erred = False
        self._dropped: dict[tuple[Region, int], Region] = {}
        self._eliminated: dict[tuple[Region, Variable, tuple[_Interval, ...]], Region] = {}
        self._by_number: list[Variable] = []

    def without(self, region: Region, variables: int) -> Region:
        while variables & region.mentions:
            region = self._drop(region, variables & ~region.relates)
            if related := variables & region.relates:
                if len(self._by_number) < related.bit_length():
                    self._by_number = list(self.space.variables.values())
                region = self._eliminate(region, self._by_number[related.bit_length() - 1], ())
        return region

    def _drop(self, region: Region, variables: int) -> Region:
        """For variables that have their axes to themselves."""
        if not (variables := variables & region.mentions):
            return region
        if (found := self._dropped.get((region, variables))) is None:
            parts = [self._drop(part, variables) for part in region.parts]
            found = union(parts) if region.axis.mentions & variables else branch(region.axis, region.cuts, parts)
            self._dropped[region, variables] = found
        return found

    def _eliminate(self, region: Region, variable: Variable, met: tuple[_Interval, ...]) -> Region:
        """`met` are the intervals that the path to this part has put the variable in."""
        if region is NOTHING or (not met and not region.mentions & variable.bit):
            return region
        if (found := self._eliminated.get((region, variable, met))) is not None:
            return found
        if region is EVERYTHING:
            found = self._has_room(variable, met)
        elif not region.mentions & variable.bit:
            found = region & self._eliminate(EVERYTHING, variable, met)
        elif region.axis.mentions & variable.bit:
            found = union(
                self._eliminate(part, variable, (*met, (region.axis, low, high)))
                for low, high, part in region.intervals()
            )
        else:
            found = branch(region.axis, region.cuts, [self._eliminate(part, variable, met) for part in region.parts])
        self._eliminated[region, variable, met] = found
        if not len(self._eliminated) % 1024:
            self.space.pulse(len(self._eliminated))
        return found

    def _has_room(self, variable: Variable, met: tuple[_Interval, ...]) -> Region:
        """Fourier and Motzkin's rule: a value exists if each of its lower bounds is below each of its upper bounds."""
        lower: list[_Bound] = []
        upper: list[_Bound] = []
        for axis, low, high in met:
            factor = axis.term.factors[variable]
            rest = axis.term - Term(0, {variable: factor})
            limits = [(low[0], low[1], factor > 0)] if low else []
            if high:
                limits.append((high[0] - 1, False, factor < 0) if axis.is_whole else (high[0], not high[1], factor < 0))
            for limit, is_strict, is_lower in limits:
                (lower if is_lower else upper).append(((Term(limit) - rest) * Fraction(1, factor), is_strict))
        return intersection(self._is_ordered(variable, low, high) for low in lower for high in upper)

    def _is_ordered(self, variable: Variable, low: _Bound, high: _Bound) -> Region:
        gap, is_strict = low[0] - high[0], low[1] or high[1]
        if variable.sort != "real" and not any(term.is_whole and not strict for term, strict in (low, high)):
            self.has_erred = True
            if self.at_most:  # bounds that are more than 1 apart surely have a whole number between them
                gap += Term(1)
        return self.space.below(gap, or_equal=not is_strict)


def substituted(region: Region, values: Values) -> Region:
    """Where a point is in the region once these variables have taken these values, all at once."""
    replaced = sum(variable.bit for variable in values)

    @cache
    def rewrite(part: Region) -> Region:
        if not part.mentions & replaced:
            return part
        axis = part.axis
        if not axis.mentions & replaced:
            return branch(axis, part.cuts, list(map(rewrite, part.parts)))
        term = Term()
        for variable, factor in axis.term.factors.items():
            value = values.get(variable) or Term.of(variable)
            if isinstance(value, Region):
                unset, is_set = map(rewrite, part.parts)
                return (value & is_set) | (unset - value)
            term += value * factor
        return union(axis.space.between(term, low, high) & rewrite(inner) for low, high, inner in part.intervals())

    return rewrite(region)


def limits_in(regions: Collection[Region]) -> set[Number]:
    """The numbers at which the regions are cut."""
    seen: set[Region] = {EVERYTHING, NOTHING}
    pending, found = list(regions), set[Number]()
    while pending:
        if (region := pending.pop()) not in seen:
            seen.add(region)
            found.update(number for number, _ in region.cuts)
            pending += region.parts
    return found


def widened(region: Region, limits: Collection[Number]) -> Region:
    """A region that holds this one, and is cut only at these numbers. A counter's values so far become all above."""

    @cache
    def widen(part: Region) -> Region:
        if not part.mentions:
            return part
        cuts, parts = [], [widen(part.parts[0])]
        for cut, above in zip(part.cuts, map(widen, part.parts[1:]), strict=True):
            if cut[0] in limits:
                cuts.append(cut)
                parts.append(above)
            else:
                parts[-1] |= above
        return branch(part.axis, cuts, parts)

    return widen(region)
