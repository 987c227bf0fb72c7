"""Reading the feed: the events of every instance, in one order."""

import re
from dataclasses import replace
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.core.instance.hidden_fields import NOTHING_HIDDEN
from stagework.core.instance.history import Cause
from stagework.core.instance.tenants import reaches
from stagework.engine import paging
from stagework.engine.calls.arguments import count
from stagework.engine.calls.changing import snapshot
from stagework.engine.calls.scanning import read
from stagework.engine.commit.unit import open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import FeedEvent, FeedPage, state_of
from stagework.engine.visibility.seeing import seen
from stagework.engine.visibility.viewer import Viewer, viewer_of
from stagework.errors import InvalidInput, StoreError
from stagework.store import queries
from stagework.store.database import UNAVAILABLE
from stagework.store.queries.feed import Cursor, FeedRead, StoredFeedEvent
from stagework.store.transaction import enclosing

NOW = "now"
LARGEST_READ = 1000  # events
MOST_ROUNDS = 10  # of placing, which then takes about a second
_CURSOR = re.compile(r"([0-9a-f]{1,15})-([0-9a-f]{1,34})")


async def feed(
    runtime: Runtime,
    after: str | None = None,
    *,
    limit: int | None = 1000,
    actor: Actor | None = None,
    connection: Any = None,
) -> FeedPage:
    """The events of every instance, in one order, from the beginning or `after` a cursor; "now" skips the past.

    The page's `next` is always a cursor to go on from. No event is missed, however late its transaction commits.
    """
    room, viewer, is_bounded = count(limit, "limit"), viewer_of(runtime, actor), runtime.viewing.bounds_pages
    if after == NOW:
        await _place_the_past(runtime, connection)
        cursor = await read(runtime, connection, queries.feed.end)
    else:
        cursor = parse_cursor(after)
    page, skipped, size = FeedPage(), 0, 0
    wanted = paging.FIRST_READ if is_bounded else min(room, LARGEST_READ)
    while page.more and len(page) < room and skipped < paging.MAX_SKIPPED and size < paging.MAX_BYTES:
        entries, cursor = await read_entries(runtime, connection, cursor, wanted)
        events = [event_of(entry) for entry in entries]
        shown = await _shown(runtime, viewer, events, connection)
        page += shown
        page.more = not entries.room
        if is_bounded:
            skipped += len(events) - len(shown)
            size += sum(map(paging.size_of, shown))
        wanted = paging.next_read(events) if is_bounded else min(4 * wanted, LARGEST_READ)
    page.next = _format(cursor)
    if len(page) > room:
        del page[room:]
        page.next, page.more = page[-1].cursor, True
    return page


async def _shown(runtime: Runtime, viewer: Viewer, events: list[FeedEvent], connection: Any) -> list[FeedEvent]:
    """What the viewer may read of these events, by the instances that they see now."""
    events = [event for event in events if reaches(runtime.reach, event.tenant)]
    if viewer.actor.kind == "system" or not events:
        return events
    ids = list({event.instance for event in events})
    # By visible instance. One that has been erased has only that event left, which is for operators.
    hidden = dict.fromkeys(ids if viewer.is_operator else (), NOTHING_HIDDEN)
    found: set[str] = set()
    for batch in await read(runtime, connection, queries.instances.by_size, ids):
        async with open_unit(runtime, connection, write=False) as unit:
            instances = [snapshot(runtime, state) for state in await unit.read_undamaged(batch)]
        hidden |= {one.id: viewer.hidden(state_of(one)) for one in await seen(runtime, viewer, instances, connection)}
        found.update(instance.id for instance in instances)
    if versions := {event.version for event in events if hidden.get(event.instance)}:
        await read(runtime, connection, runtime.catalog.load, versions)
    kept = (event for event in events if event.instance in found or event.cause == Cause.ERASE)
    redacted = (viewer.shown_event(event, hidden[event.instance]) for event in kept if event.instance in hidden)
    return [event for event in redacted if event]


async def read_entries(runtime: Runtime, connection: Any, cursor: Cursor, limit: int) -> tuple[FeedRead, Cursor]:
    """Entries, and the cursor that follows. They leave room only if no more had been committed."""
    entries = FeedRead(limit)
    while True:
        more_to_place = await place(runtime, connection)
        cursor = await read(runtime, connection, queries.feed.read, cursor, entries)
        if not (entries.room and more_to_place):
            return entries, cursor


async def place_all(runtime: Runtime, connection: Any) -> None:
    while await place(runtime, connection):
        pass


async def _place_the_past(runtime: Runtime, connection: Any) -> None:
    """Only a row that has its position can be told from one whose transaction is still open, so all must get theirs.

    That is refused to a reader over a network if it takes long. What has been placed by then stays so.
    """
    rounds = 1
    while await place(runtime, connection):
        if (rounds := rounds + 1) > MOST_ROUNDS and runtime.viewing.bounds_pages:
            remedy = "Try again. A running worker keeps it in order."
            raise StoreError(f"The feed is still putting a long backlog in order. {remedy}", code=UNAVAILABLE)


async def place(runtime: Runtime, connection: Any) -> bool:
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


def event_of(entry: StoredFeedEvent) -> FeedEvent:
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
