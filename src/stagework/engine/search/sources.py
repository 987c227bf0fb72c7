"""Sources of candidates, which each give positions in the order of the results, and their merging."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from stagework.engine.commit.unit import Unit
from stagework.engine.search.criteria import Position
from stagework.store.queries.search_candidates import ByTerm
from stagework.store.transaction import Transaction

Source = Callable[[Unit, Position | None, int], Awaitable[list[Position]]]
"""Gives the positions after one, at least as many as are asked for unless there are no more."""


class Ids(Protocol):
    """Ids in their own order, such as a `Listing`."""

    async def page(self, transaction: Transaction, after: str | None, limit: int, *, descending: bool) -> list[str]: ...


def by_id(ids: Ids, descending: bool, term: str = "") -> Source:
    """The source of instances that all have this term: none, or one that comes after every other."""

    async def read(unit: Unit, after: Position | None, size: int) -> list[Position]:
        last = after[1] if after and after[0] == term else None
        return [(term, id) for id in await ids.page(unit.transaction, last, size, descending=descending)]

    return read


def by_term(candidates: ByTerm) -> Source:
    return lambda unit, after, size: candidates.page(unit.transaction, after, size)


def only(ids: frozenset[str], source: Source) -> Source:
    """The part of a source that is among these ids."""

    async def read(unit: Unit, after: Position | None, size: int) -> list[Position]:
        kept: list[Position] = []
        asked = size
        while True:
            more = await source(unit, after, asked)
            kept += [position for position in more if position[1] in ids]
            if len(kept) >= size or len(more) < asked:
                return kept
            after, asked = more[-1], asked * 4

    return read


@dataclass(slots=True)
class Sources:
    direct: list[Source] = field(default_factory=list)  # those that rely on no search index
    indexed: list[Source] = field(default_factory=list)


@dataclass(slots=True)
class _Buffer:
    source: Source
    waiting: list[Position] = field(default_factory=list)  # read, and not yet given
    has_more: bool = True


class Merge:
    """The positions from several sources, in one order and each once."""

    def __init__(self, sources: Sources, after: Position | None, descending: bool) -> None:
        self._direct, self._indexed = list(map(_Buffer, sources.direct)), list(map(_Buffer, sources.indexed))
        self._after, self._descending = after, descending

    @property
    def has_more(self) -> bool:
        return any(buffer.waiting or buffer.has_more for buffer in (*self._direct, *self._indexed))

    async def read(self, unit: Unit, size: int) -> list[Position]:
        # A worker may move an instance from a direct source into the indexes at any time. So that it is met in one or
        # the other, what is taken from the indexes is always read later.
        if await self._fill(unit, self._direct, size):
            self._indexed = [_Buffer(buffer.source) for buffer in self._indexed]
        await self._fill(unit, self._indexed, size)
        buffers = (*self._direct, *self._indexed)
        given = sorted({one for buffer in buffers for one in buffer.waiting[:size]}, reverse=self._descending)[:size]
        if given:
            self._after, taken = given[-1], set(given)
            for buffer in buffers:
                buffer.waiting[:size] = [one for one in buffer.waiting[:size] if one not in taken]
        return given

    async def _fill(self, unit: Unit, buffers: Iterable[_Buffer], size: int) -> bool:
        """Read more for the buffers that are short. Returns whether any source was read."""
        short = [buffer for buffer in buffers if buffer.has_more and len(buffer.waiting) < size]
        for buffer in short:
            more = await buffer.source(unit, buffer.waiting[-1] if buffer.waiting else self._after, size)
            buffer.waiting += more
            buffer.has_more = len(more) >= size
        return bool(short)
