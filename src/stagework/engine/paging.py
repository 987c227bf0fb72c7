"""Pages that are bounded by bytes as well as by count, for readers who may ask for many large instances."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

from msgspec import json

from stagework.core.state import State
from stagework.engine.views import Event, Instance, Page, Task, state_of

Item = TypeVar("Item", bound=Instance[Any] | Task | Event)

MAX_BYTES = 4 << 20  # of a page, unless its first entry alone is larger
MAX_SKIPPED = 2_000  # hidden entries that one page looks past; then it ends early
FIRST_READ = 10  # items, read before anything is known of their size
LARGEST_READ = 50


def size_of(item: Instance[Any] | Task | Event | State) -> int:
    """About as many bytes as the item takes in JSON."""
    if isinstance(item, Task):
        item = item.instance
    return len(json.encode(state_of(item) if isinstance(item, Instance) else item))


def next_read(items: Iterable[Instance[Any] | Task | Event | State]) -> int:
    """How many to read at once after these items, so that as many of the largest would fit a page."""
    largest = max(map(size_of, items), default=MAX_BYTES // FIRST_READ)
    return max(1, min(LARGEST_READ, MAX_BYTES // largest))


async def read_all(read: Callable[[Item | None, int], Awaitable[list[Item]]]) -> AsyncIterator[Item]:
    """All that `read(last item, limit)` gives, holding only a few items in memory and no transaction between reads."""
    last, limit = None, FIRST_READ
    while True:
        items = await read(last, limit)
        for item in items:
            yield item
        if len(items) < limit:
            return
        last, limit = items[-1], next_read(items)


async def fill(entries: AsyncIterator[tuple[str, list[Item]]], limit: int) -> Page[Item]:
    """A page of at most `limit` entries. Each has the cursor that goes on after it, and no items if it is hidden."""
    page: Page[Item] = Page()
    taken = skipped = size = 0
    last_taken = None
    async for cursor, items in entries:
        if not items:
            skipped += 1
            if skipped >= MAX_SKIPPED:
                page.next = cursor
                break
            continue
        size += sum(map(size_of, items))
        if taken and (taken >= limit or size > MAX_BYTES):
            page.next = last_taken
            break
        page += items
        taken, last_taken = taken + 1, cursor
    return page
