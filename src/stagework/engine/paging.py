"""Filling a page. A `bounded` one is limited by bytes and by work as well as by count, for readers over a network."""

import time
from collections.abc import AsyncIterator, Iterable
from typing import Any, TypeVar

from msgspec import json

from stagework.core.instance.state import State
from stagework.engine.views import Event, Instance, Page, Task, state_of

Item = TypeVar("Item", bound=Instance[Any] | Task | Event)

MAX_BYTES = 4 << 20  # of a page, unless its first entry alone is larger
MAX_SKIPPED = 2_000  # hidden entries that one page looks past; then it ends early
EMPTY_SECONDS = 2.0  # for which a page that is still empty goes on looking, since its reader may take it for the whole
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


async def fill(
    entries: AsyncIterator[tuple[str, list[Item]]], limit: int, start: str | None, *, bounded: bool
) -> Page[Item]:
    """A page of at most `limit` entries, which begin after the cursor `start`.

    Each entry has the cursor that goes on after it, and no items if it is hidden.
    """
    page: Page[Item] = Page()
    taken = skipped = size = 0
    last_taken, gives_up_at = start, time.monotonic() + EMPTY_SECONDS
    async for cursor, items in entries:
        if not items:
            skipped += 1
            if bounded and skipped >= MAX_SKIPPED and (taken or time.monotonic() >= gives_up_at):
                page.next = cursor
                break
            continue
        size += sum(map(size_of, items)) if bounded else 0
        if taken >= limit or (taken and size > MAX_BYTES):
            page.next = last_taken
            break
        page += items
        taken, last_taken = taken + 1, cursor
    return page
