"""Which values an instance can have in each situation, and from which it can still end.

Some arcs are not certain: a real instance might not be able to take them. So each answer comes twice. What is `sure`
counts only the certain arcs, and is never too large. What is `possible` counts all, and is never too small. A proof
rests on the side that errs against it.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache

from stagework.verify.logic.projection import Projector, limits_in, substituted, widened
from stagework.verify.logic.regions import EVERYTHING, NOTHING, Region, union
from stagework.verify.logic.terms import Number, Term, Variable
from stagework.verify.model.arcs import Arc, Arcs, Change
from stagework.verify.model.situations import Situation

Regions = dict[Situation, Region]

PATIENCE = 40  # how often a situation's region may grow before it is taken for that of a counter
BACKWARD_PATIENCE = 1200


class Images:
    """Regions after and before a change. They err on the small side with `at_most`, if they cannot be exact."""

    def __init__(self, arcs: Arcs, *, at_most: bool) -> None:
        self.space = arcs.model.explorer.space
        self.projector = Projector(self.space, at_most=at_most)
        self.after, self.before, self._plan = cache(self._after), cache(self._before), cache(self._planned)

    def _after(self, region: Region, change: Change) -> Region:
        relation, kept, renames, constants = self._plan(change)
        return substituted(self.projector.without(region & relation, ~kept), renames) & constants

    def _before(self, region: Region, change: Change) -> Region:
        return self.projector.without(
            change.guard & substituted(region, change.values), change.inputs | change.unknowns
        )

    def _planned(self, change: Change) -> tuple[Region, int, dict[Variable, Term], Region]:
        """Each new value is held by a variable that is renamed once all the old ones are gone."""
        relation, constants, renames = change.guard, EVERYTHING, {}
        for variable, value in change.values.items():
            source = value.variable if isinstance(value, Term) else None
            if not value.mentions:
                constants &= self._holds(variable, value)
            elif source and source.sort == variable.sort and not source.bit & change.kept and source not in renames:
                renames[source] = Term.of(variable)
            else:
                holder = self.space.variable(("next", variable), variable.name, variable.sort)
                relation, renames[holder] = relation & self._holds(holder, value), Term.of(variable)
        return relation, change.kept + sum(one.bit for one in renames), renames, constants

    def _holds(self, variable: Variable, value: Term | Region) -> Region:
        if variable.sort != "flag":
            assert isinstance(value, Term)
            return self.space.compare(Term.of(variable), "==", value)
        is_set = value if isinstance(value, Region) else self.space.compare(value, ">=", Term(1))
        flag = self.space.flag(variable)
        return (flag & is_set) | (~flag - is_set)


class Search:
    def __init__(self, arcs: Arcs) -> None:
        self.arcs, self.is_empty = arcs, arcs.model.explorer.solver.is_empty
        self.start = arcs.model.situations.start
        self.small, self.large = Images(arcs, at_most=True), Images(arcs, at_most=False)
        self.sure: Regions = {self.start: EVERYTHING}
        self.possible = self.sure
        self.is_complete = False  # whether `possible` holds all that can happen, but for the arcs with a gap
        self.was_widened = False

    # Forwards.

    def explore(self) -> None:
        """Search all situations. If an exception cuts that short, what was found by then stays true."""
        is_exact = self._spread(self.sure, self.small, certain=True) and not self.small.projector.has_erred
        if not (is_exact and all(arc.is_certain for arc in self.found())):
            self.possible = dict(self.sure)
            self._spread(self.possible, self.large, certain=False)
        self.is_complete = True

    def _spread(self, reached: Regions, images: Images, *, certain: bool) -> bool:
        """Returns False if it left a counter's higher values out."""
        news, growth, is_whole = dict(reached), Counter[Situation](), True
        queue = sorted((one.number, one) for one in news)
        while queue:
            _, source = heapq.heappop(queue)
            region = news.pop(source)
            images.space.pulse(0)
            for arc in self.arcs.of(source):
                if (target := arc.target) is None or (certain and not arc.is_certain):
                    continue
                known, image = reached.get(target, NOTHING), images.after(region, arc.change)
                if self.is_empty(image - known):
                    continue
                growth[target] += target not in news
                if growth[target] > PATIENCE:
                    if certain:
                        is_whole = False
                        continue
                    image, self.was_widened = self._widened(known | image, growth[target]), True
                if target not in news:
                    heapq.heappush(queue, (target.number, target))
                reached[target], news[target] = known | image, news.get(target, NOTHING) | image
        return is_whole

    def _widened(self, region: Region, growth: int) -> Region:
        limits: set[Number] = limits_in({arc.change.guard for arc in self.found()})
        return widened(region, {0, 1, *limits}) if growth <= 3 * PATIENCE else EVERYTHING

    def found(self) -> Iterable[Arc]:
        return (arc for arcs in self.arcs.found.values() for arc in arcs)

    def can_make(self, arc: Arc, *, surely: bool) -> bool:
        region = (self.sure if surely else self.possible).get(arc.source, NOTHING)
        return (arc.is_certain or not surely) and not self.is_empty(region & arc.change.guard)

    # Backwards.

    def surely_ending(self) -> Regions:
        """Where an instance has a way to an end, whatever the unknowns turn out to be."""
        return self._ending(self._sure_ways, is_hopeful=False)

    def possibly_ending(self) -> Regions:
        return self._ending(self._possible_ways, is_hopeful=True)

    def _ending(self, ways: Callable[[list[Arc], Regions], Iterable[Region]], *, is_hopeful: bool) -> Regions:
        """Values that an instance cannot have there are of no interest, so once all others end, everything does."""
        arcs, ending, growth = self.arcs.found, Regions(), Counter[Situation]()
        sources: dict[Situation, set[Situation]] = defaultdict(set)
        for arc in self.found():
            if arc.target and (arc.target.has_ended or (is_hopeful and arc.target not in arcs)):
                ending[arc.target] = EVERYTHING
            if arc.target:
                sources[arc.target].add(arc.source)
        waiting = {one for one in arcs if one not in ending}
        queue = sorted((-one.number, one) for one in waiting)
        while queue:
            _, situation = heapq.heappop(queue)
            waiting.remove(situation)
            self.large.space.pulse(0)
            known = region = ending.get(situation, NOTHING)
            reached = self.possible[situation] if self.is_complete else EVERYTHING
            for way in ways(arcs[situation], ending):
                if self.is_empty(reached - (region := region | way)):
                    region = EVERYTHING
                    break
            if region is not EVERYTHING and self.is_empty((region - known) & reached):
                continue
            growth[situation] += 1
            if growth[situation] > BACKWARD_PATIENCE and not is_hopeful:
                continue
            ending[situation] = EVERYTHING if growth[situation] > BACKWARD_PATIENCE else region
            for source in sources[situation] - waiting:
                if ending.get(source) is not EVERYTHING:
                    waiting.add(source)
                    heapq.heappush(queue, (-source.number, source))
        return ending

    def _possible_ways(self, arcs: list[Arc], ending: Regions) -> Iterable[Region]:
        for arc in arcs:
            if arc.is_open or arc.target in ending:
                yield self.large.before(ending[arc.target] if arc.target else EVERYTHING, arc.change)

    def _sure_ways(self, arcs: list[Arc], ending: Regions) -> Iterable[Region]:
        uncertain: dict[tuple[Hashable, ...], list[tuple[Change, Region]]] = defaultdict(list)
        impossible: dict[tuple[Hashable, ...], list[Change]] = defaultdict(list)
        for arc in arcs:
            if arc.is_impossible:
                impossible[arc.choice].append(arc.change)
            elif arc.target and arc.target in ending and not arc.doubts:
                if arc.unknowns:
                    uncertain[arc.choice].append((arc.change, ending[arc.target]))
                else:
                    yield self.small.before(ending[arc.target], arc.change)
        for choice in uncertain:
            # An unknown may decide whether a later question is asked at all. The same answers then serve both ways.
            outcomes = [one for end in range(len(choice)) for one in uncertain.get(choice[: end + 1], ())]
            void = [one for end in range(len(choice)) for one in impossible.get(choice[: end + 1], ())]
            inputs = unknowns = 0
            for change in (*void, *(change for change, _ in outcomes)):
                inputs, unknowns = inputs | change.inputs, unknowns | change.unknowns
            ends = union(change.guard & substituted(region, change.values) for change, region in outcomes)
            always = ~self.large.projector.without(~(ends | union(one.guard for one in void)), unknowns)
            if void:  # it is no way if no outcome at all is possible
                always &= self.small.projector.without(ends, unknowns)
            yield self.small.projector.without(always, inputs)
