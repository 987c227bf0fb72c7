"""The feed: one order for the events of all instances.

A commit adds rows that list its events, some fifty to a row. A reader goes through the rows by `position`, so a row
must never appear before one that was already visible. SQLite has one writer, which takes the next position at once.
On PostgreSQL commits overtake each other, so a row gets a provisional position, below zero, and whoever reads next
*places* the rows that have been committed, under a lock that no writer takes. So an open transaction holds nobody up,
and nothing depends on transaction ids. An instance's commits follow one another, and so do their provisional positions.

A position is never less than the microsecond at which it was given. After a restore or a failover has lost the latest
rows, new ones therefore still come after every cursor that readers hold.

The events of format 1 are listed in no row. They come first, by instance, at position 0.
"""

from collections.abc import Iterable
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from msgspec import DecodeError, json

from stagework.core.instance.history import StoredEvent
from stagework.core.instance.state import Failure, State
from stagework.store import batches
from stagework.store.batches import Batch
from stagework.store.dialects import Query
from stagework.store.queries.instances import BATCH_BYTES
from stagework.store.rows import event_row, to_event
from stagework.store.transaction import Transaction

MOST_ENTRIES = 50  # in a row, which then stays under the size at which PostgreSQL compresses it
MOST_PLACED = 5_000  # rows in one statement
MOST_ROWS = 100  # read at once
MOST_EVENTS = 64  # looked up at once, before their sizes are known
SEQ_BITS = 40  # at position 0, a cursor's `entry` is an instance's id followed by a `seq` of this size


class Cursor(NamedTuple):
    """A point in the feed, just before this entry of the row at this position."""

    position: int = 0
    entry: int = 0


class StoredFeedEvent(NamedTuple):
    after: Cursor  # from which to go on
    instance: str
    workflow: str
    tenant: str | None
    event: StoredEvent


class Row(NamedTuple):
    position: int
    entries: list[tuple[str, int] | None]  # the instance and `seq` of each event; None where one has been pruned


_Found = tuple[Cursor, batches.Row]  # the cursor after an event; its instance, workflow, tenant and own columns

_entry_of, _time_of = itemgetter(0, 1), itemgetter(2)
_decode_entries = json.Decoder(list[tuple[str, int] | None]).decode


def _rows(found: list[tuple[int, str]]) -> list[Row]:
    return [Row(position, _decode_entries(entries)) for position, entries in found]


# Writing.


def new_rows(events: list[batches.Row]) -> list[batches.Row]:
    """The rows for ADD_TO_FEED. Each event begins with its instance, `seq` and time."""
    parts = [events[n : n + MOST_ENTRIES] for n in range(0, len(events), MOST_ENTRIES)]
    return [(min(map(_time_of, part)), json.encode(list(map(_entry_of, part))).decode()) for part in parts]


def erasure_row(state: State, event: StoredEvent) -> batches.Row:
    """The row for ADD_ERASURES."""
    return state.id, state.workflow, state.tenant, json.encode(event).decode()


# Placing.

# Each placed row leaves an index entry behind until a vacuum, so a worker's poll looks only among the latest thousand
# provisional positions. A row that so many have overtaken is placed with the next commit, or by the next heartbeat.
# A role that may not read the sequence looks at all.
LATELY_UNPLACED = """position < 0 and position > coalesce(
    (select last_value - 1000 from pg_sequences where schemaname = '{schema}' and sequencename = 'feed_position_seq'),
    -4611686018427387905
)"""
_UNPLACED = Query("select position from {t}feed where position < 0 order by position limit 1")
_LOCK = Query("select pg_advisory_xact_lock(hashtext('{schema} feed'))")
_TRY_LOCK = Query("select 1 where pg_try_advisory_xact_lock(hashtext('{schema} feed'))")
_PLACE = Query("""
    -- It follows the lock as a statement of its own, so it sees what the last holder placed.
    with waiting as materialized (
        select position, row_number() over (order by position) as n
        from (select position from {t}feed where position < 0 order by position {page}) as first
    )
    update {t}feed as f set position = (select greatest(max(position), {now}) from {t}feed) + w.n
    from waiting as w where f.position = any(array[w.position]) returning 1
    """)


async def has_unplaced(transaction: Transaction) -> bool:
    return not transaction.database.single_writer and bool(await transaction.query(_UNPLACED))


async def place(transaction: Transaction, *, wait: bool = True) -> bool:
    """Give their positions to the oldest rows that lack one. Returns whether there may be more.

    Without `wait`, it does nothing if someone else is placing.
    """
    if transaction.database.single_writer or not await transaction.query(_LOCK if wait else _TRY_LOCK):
        return False
    return len(await transaction.query(_PLACE, limit=MOST_PLACED)) == MOST_PLACED


_LAST = Query("select max(position) from {t}feed")


async def end(transaction: Transaction) -> Cursor:
    """The point after all that has been placed."""
    [last] = await transaction.column(_LAST)
    return Cursor(max(last or 0, 0) + 1)


# Reading.

_ROWS = Query("select position, entries from {t}feed where position >= :position order by position {page}")
_EVENTS = Query(
    sqlite="""
    select instance, workflow, tenant, {event}
    from json_each(:runs) as r cross join (select id, workflow, tenant from {t}instances) as i cross join {t}events as e
    where i.id = r.value ->> 0 and e.instance = i.id and e.seq between r.value ->> 1 and r.value ->> 2
    """,
    postgresql="""
    select instance, workflow, tenant, {event}
    from jsonb_array_elements(cast(cast(:runs as text) as jsonb)) as r
    cross join lateral (select id, workflow, tenant from {t}instances where id = r ->> 0 offset 0) as i
    cross join lateral (
        select * from {t}events
        where instance = i.id and seq between cast(r ->> 1 as bigint) and cast(r ->> 2 as bigint) offset 0
    ) as e
    """,
)
_ERASURES = Query("select instance, workflow, tenant, event from {t}erasures where instance {in ids}")
_UNLISTED = Query("""
    -- Format 1 had no tenants.
    select instance, (select workflow from {t}instances where id = e.instance), null, {event} from {t}events as e
    where (instance, seq) >= (:instance, :seq) and instance <= (select last_unlisted from {t}feed_state where id = 1)
        and listed is null
    order by instance, seq {page}
    """)


class FeedRead(list[StoredFeedEvent]):
    """One read of the feed, which is bounded by bytes as well as by count. If it is not full, it reached the end."""

    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0

    @property
    def room(self) -> int:
        return 0 if self._size >= BATCH_BYTES else self._limit - len(self)

    def fill(self, found: Iterable[_Found]) -> None:
        """Only the events that there is room for are decoded."""
        for after, row in found:
            if not self.room:
                break
            self._size += len(row[-1] or "")
            self.append(StoredFeedEvent(after, row[0], row[1], row[2], _event_of(row)))


def _event_of(row: batches.Row) -> StoredEvent:
    """A damaged event is given with what can still be read of it, since every later one would wait behind it."""
    try:
        return to_event(row[3:])
    except DecodeError as error:
        event = to_event((*row[3:-1], None))
        event.error = Failure("cannot-read", type(error).__name__, "The details of this event cannot be read.")
        return event


async def read(transaction: Transaction, cursor: Cursor, entries: FeedRead) -> Cursor:
    """Add the events from a cursor on, as far as there is room. Returns the cursor that follows."""
    while cursor.position == 0 and (room := min(entries.room, MOST_EVENTS)):
        entries.fill(found := await _read_unlisted(transaction, cursor, room))
        cursor = Cursor(1) if len(found) < room and entries.room else entries[-1].after
    while room := entries.room:
        size = min(room, MOST_ROWS)
        rows = _rows(await transaction.query(_ROWS, position=cursor.position, limit=size))
        wanted, cursor = _take(rows, cursor, room)
        for first in range(0, len(wanted), MOST_EVENTS):
            entries.fill(await _look_up(transaction, dict(islice(wanted.items(), first, first + MOST_EVENTS))))
            if not entries.room:
                return entries[-1].after
        if len(rows) < size and len(wanted) < room:
            break
    return cursor


def _take(rows: list[Row], cursor: Cursor, room: int) -> tuple[dict[tuple[str, int], Cursor], Cursor]:
    """The first entries of these rows from a cursor on, each with the cursor after it, and how far that goes."""
    taken = {}
    for position, entries in rows:
        first = cursor.entry if position == cursor.position else 0
        for count, entry in enumerate(entries[first:], first + 1):
            if entry:
                taken[entry] = Cursor(position, count) if count < len(entries) else Cursor(position + 1)
                if len(taken) == room:
                    return taken, taken[entry]
        cursor = Cursor(position + 1)
    return taken, cursor


async def _look_up(transaction: Transaction, wanted: dict[tuple[str, int], Cursor]) -> list[_Found]:
    """Those of the events that still exist. Each instance's follow one another, so they are read as one run."""
    firsts, lasts = dict(reversed(wanted.keys())), dict(wanted.keys())
    runs = [(instance, firsts[instance], last) for instance, last in lasts.items()]
    found = {(row[0], row[3]): row for row in await transaction.query(_EVENTS, runs=runs)}
    if gone := {instance for instance, _ in wanted.keys() - found.keys()}:
        for instance, workflow, tenant, text in await transaction.query(_ERASURES, ids=list(gone)):
            event = json.decode(text, type=StoredEvent)
            found[instance, event.seq] = instance, workflow, tenant, *event_row(instance, event)[1:]
    return [(after, found[key]) for key, after in wanted.items() if key in found]


async def _read_unlisted(transaction: Transaction, cursor: Cursor, limit: int) -> list[_Found]:
    number, seq = divmod(cursor.entry, 1 << SEQ_BITS)
    rows = await transaction.query(_UNLISTED, instance=f"{number:024x}", seq=seq, limit=limit)
    return [(Cursor(0, (int(row[0], 16) << SEQ_BITS) + row[3] + 1), row) for row in rows]


# Pruning.

_OLD_ROWS = Query("""
    select position, entries from {t}feed
    where position >= :first and position <= :last and at < :before order by position {page}
    """)
LOWEST, HIGHEST = -(1 << 62), 1 << 62


async def old_rows(transaction: Transaction, before: int, first: int, last: int = HIGHEST) -> list[Row]:
    """The first few of the rows between two positions that list an event from before a time."""
    return _rows(await transaction.query(_OLD_ROWS, first=first, last=last, before=before, limit=MOST_ROWS))


_KNOWN = Query("select id from {t}instances where id {in ids}")
_ERASED = Query("select instance from {t}erasures where instance {in ids}")
_DROP_ROWS = Batch("delete", "feed", where=("position",))
_SET_ENTRIES = Batch("update", "feed", ("entries",), ("position",))
_LOCK_ROWS = Query("""
    select 1 from {t}feed where position >= :first and position <= :last and at < :before order by position {lock}
    """)


async def sweep(transaction: Transaction, rows: list[Row], before: int) -> None:
    """Take the pruned instances out of some `old_rows`. The rest keep their places, since cursors count them."""
    await transaction.query(_LOCK_ROWS, first=rows[0].position, last=rows[-1].position, before=before)
    ids = list({entry[0] for row in rows for entry in row.entries if entry})
    kept = {*await transaction.column(_KNOWN, ids=ids), *await transaction.column(_ERASED, ids=ids)}
    last = (await end(transaction)).position - 1  # that row stays, so that positions rise even if the clock is set back
    emptied, changed = [], []
    for position, entries in rows:
        left = [entry if entry and entry[0] in kept else None for entry in entries]
        if not any(left) and position != last:
            emptied.append((position,))
        elif left != entries:
            changed.append((json.encode(left).decode(), position))
    await transaction.write([(_DROP_ROWS, emptied), (_SET_ENTRIES, changed)])


# Watching.

_WATCH = Query("""
    update {t}feed_state set watched_until = {now} + :micros
    where id = (select id from {t}feed_state where id = 1 {skip_locked})
    """)


async def ask_for_notifications(transaction: Transaction, micros: int) -> None:
    """Have PostgreSQL's writers announce every commit for so long. That slows them, so they do it only on request."""
    await transaction.query(_WATCH, micros=micros)
