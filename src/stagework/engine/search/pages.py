"""Filling a page of results, and giving it its `total`, at once or when that is first read."""

from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import replace
from typing import Any

from stagework.engine import paging
from stagework.engine.paging import Item
from stagework.engine.runtime import Runtime, complete
from stagework.engine.search.criteria import Search
from stagework.engine.views import Page

Count = Callable[[Runtime], Coroutine[Any, Any, int]]
Entries = AsyncIterator[tuple[str, list[Item]]]  # each a cursor and its items, which are none if they are hidden

UNLIMITED = 1 << 62


async def fill_page(
    runtime: Runtime, search: Search, entries: Entries[Item], limit: int, start: str | None
) -> Page[Item]:
    """A search never ends a page at a hidden instance, whose cursor would tell of its fields. Its time bounds it."""
    given = entries if search.is_plain else (entry async for entry in entries if entry[1])
    return await paging.fill(given, limit, start, bounded=runtime.viewing.bounds_pages)


async def add_total(
    runtime: Runtime, page: Page[Any], count: Count, *, is_whole: bool, now: bool, connection: Any = None
) -> None:
    """A page that `is_whole` has all the items, and so needs no count."""
    if is_whole:
        page.set_total(len(page))
    elif now:
        page.set_total(await count(runtime))
    elif connection is None or not runtime.awaits:  # an attribute cannot await the caller's connection
        page.set_total(lambda: complete(count(replace(runtime, awaits=False, cancelled=None))))


async def count_items(entries: Entries[Any], search: Search) -> int:
    total = 0
    async for _, items in entries:
        search.check_time()
        total += len(items)
    return total
