"""Reading the feed: the events of every instance, in one order."""

import re
from dataclasses import replace
from typing import Any

from stagework.core.tenants import reaches
from stagework.engine.calls.arguments import count
from stagework.engine.calls.scanning import read
from stagework.engine.runtime import Runtime
from stagework.engine.views import FeedEvent, FeedPage
from stagework.errors import InvalidInput
from stagework.store import queries
from stagework.store.queries.feed import Cursor, Entry
from stagework.store.transaction import enclosing

NOW = "now"
_CURSOR = re.compile(r"([0-9a-f]{1,15})-([0-9a-f]{1,34})")


async def feed(
    runtime: Runtime, after: str | None = None, *, limit: int | None = 1000, connection: Any = None
) -> FeedPage:
    """The events of every instance, in one order, from the beginning or `after` a cursor; "now" skips the past.

    The page's `next` is always a cursor to go on from. No event is missed, however late its transaction commits.
    """
    room = count(limit, "limit")
    if after == NOW:
        await place_all(runtime, connection)
        cursor = await read(runtime, connection, queries.feed.end)
    else:
        cursor = parse_cursor(after)
    page, is_at_end = FeedPage(), False
    while not is_at_end and (wanted := room - len(page)):
        entries, cursor = await read_entries(runtime, connection, cursor, wanted)
        page += [event_of(entry) for entry in entries if reaches(runtime.reach, entry.tenant)]
        is_at_end = len(entries) < wanted
    page.next = _format(cursor)
    return page


async def read_entries(runtime: Runtime, connection: Any, cursor: Cursor, limit: int) -> tuple[list[Entry], Cursor]:
    """Entries, and the cursor that follows. There are fewer than `limit` only if no more had been committed."""
    entries: list[Entry] = []
    while True:
        more_to_place = await _place(runtime, connection)
        found, cursor = await read(runtime, connection, queries.feed.read, cursor, limit - len(entries))
        entries += found
        if len(entries) == limit or not more_to_place:
            return entries, cursor


async def place_all(runtime: Runtime, connection: Any) -> None:
    while await _place(runtime, connection):
        pass


async def _place(runtime: Runtime, connection: Any) -> bool:
    """Give positions to some of the latest commits. Returns whether there may be more.

    It never joins an open transaction, whose end every other reader would then have to wait for.
    """
    transaction = await runtime.transaction(connection, write=False)
    if runtime.database.single_writer or enclosing():
        return False
    if await transaction.is_open():
        runtime, connection = replace(runtime, host=None), None
    if not await read(runtime, connection, queries.feed.has_unplaced):
        return False
    async with await runtime.transaction(connection, write=True) as transaction:
        return await queries.feed.place(transaction)


def event_of(entry: Entry) -> FeedEvent:
    return FeedEvent.of(
        entry.event, instance=entry.instance, workflow=entry.workflow, tenant=entry.tenant, cursor=_format(entry.after)
    )


def _format(cursor: Cursor) -> str:
    return f"{cursor.position:x}-{cursor.entry:x}"


def parse_cursor(text: str | None) -> Cursor:
    if text is None:
        return Cursor()
    if not isinstance(text, str) or not (found := _CURSOR.fullmatch(text)):
        raise InvalidInput("`after` takes the `next` of a page of the feed, an event's `cursor`, or 'now'.")
    return Cursor(int(found[1], 16), int(found[2], 16))
