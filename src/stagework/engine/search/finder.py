"""Going through the instances that match, in order. Whatever the plan, each is read and tested before it is given."""

import heapq
from typing import NamedTuple

from stagework.core.instance.state import State
from stagework.engine.commit.unit import Unit
from stagework.engine.search.criteria import Position, Search
from stagework.engine.search.filters import Filters
from stagework.engine.search.planning import Plan, plan
from stagework.engine.search.sources import Merge, Sources
from stagework.store import queries

MOST_CANDIDATES = 1_000  # taken from the sources at a time
MOST_STATES = 250  # in memory at a time
FEWEST_SORTED = 2_000  # positions that are kept from a pass over all the matches


class Hit(NamedTuple):
    position: Position
    state: State


class Finder:
    """Finds a search's matches, in order. It holds no transaction, so each `read` may be made in another."""

    def __init__(
        self,
        filters: Filters,
        search: Search,
        after: Position | None,
        expected: int,
        parts: list[Filters] | None = None,
    ) -> None:
        """`search` is prepared, and `expected` is how many instances the caller is likely to take.

        With `parts`, only the instances that pass one of those need be given.
        """
        self._filters, self._parts = filters, parts or [filters]
        self._search, self._after = search, after
        self._size = min(expected, MOST_CANDIDATES)
        self._merge: Merge | None = None
        self._by_id = Sources()  # of the candidates that come in the order of their ids
        self._kept = max(expected, FEWEST_SORTED)
        self._waiting: list[Position] = []  # candidates that are yet to be read

    @property
    def has_more(self) -> bool:
        return self._merge is None or self._merge.has_more or bool(self._waiting)

    async def read(self, unit: Unit, most: int = MOST_STATES) -> list[Hit]:
        """The matches among the next candidates, of which it reads up to `most`. The unit keeps none of them."""
        if self._merge is None:
            self._merge = Merge(await self._sources(unit), self._after, self._search.descending)
        if not self._waiting:
            self._waiting = await self._merge.read(unit, self._size)
            self._size = min(self._size * 4, MOST_CANDIDATES)
        candidates, self._waiting = self._waiting[:most], self._waiting[most:]
        found = {one.position: one for one in await self._matches(unit, candidates)}
        # An entry that is out of date has another position than its instance, which is met where it now belongs.
        return [found[position] for position in candidates if position in found]

    async def _matches(self, unit: Unit, candidates: list[Position]) -> list[Hit]:
        ids = [id for _, id in candidates]
        for key in self._filters.lookups:
            ids = list(await queries.lookups.among(unit.transaction, key, ids))
        states = list(filter(self._filters.fits, await unit.read_undamaged(ids)))
        await self._search.read_starters(unit, states)
        unit.forget()
        if not self._search.is_plain:
            self._search.check_time()
        return [Hit(position, state) for state in states if (position := self._search.position(state))]

    async def _sources(self, unit: Unit) -> Sources:
        chosen = Plan()
        for part in self._parts:
            chosen.extend(await plan(unit, part, self._search, self._size))
        self._by_id = Sources(chosen.unindexed, chosen.unordered)
        if not self._search.order_by:
            return self._by_id
        return Sources([self._sorted], chosen.ordered)

    async def _sorted(self, unit: Unit, after: Position | None, size: int) -> list[Position]:
        """The source of the matches that no index orders. It reads them all, and keeps the first of them."""
        descending = self._search.descending
        first = heapq.nlargest if descending else heapq.nsmallest
        merge = Merge(self._by_id, None, descending)
        kept: list[Position] = []
        while merge.has_more:
            for position, _ in await self._matches(unit, await merge.read(unit, MOST_STATES)):
                if after is None or (position < after if descending else position > after):
                    kept.append(position)
            if len(kept) > 2 * self._kept:
                kept = first(self._kept, kept)
        kept = first(self._kept, kept)
        self._kept *= 8  # so that a reader who goes on and on causes few passes
        return kept
