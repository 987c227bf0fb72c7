"""What every call works with, and the one place where blocking and awaiting differ.

Each call is one coroutine. Under `AsyncEngine` it awaits its driver. Under `Engine` nothing that it awaits ever
suspends, so `complete` runs it to its end in the calling thread, with no event loop.
"""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine, Hashable, Iterable
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, Protocol, TypeVar

from stagework.core.instance.facts import PeopleSource
from stagework.core.instance.tenants import ALL_TENANTS, Reach
from stagework.engine.application.directory import Directory
from stagework.engine.application.records import RecordLoaders
from stagework.engine.application.subscriptions import Subscription
from stagework.engine.background import Background, wait_on
from stagework.engine.call_groups import CallGroups
from stagework.engine.catalog import Catalog
from stagework.engine.location import Host
from stagework.engine.schedule_versions import ScheduleChange, ScheduleVersions
from stagework.engine.telemetry import Telemetry
from stagework.engine.viewing import Viewing
from stagework.errors import InvalidInput
from stagework.store import open_database, queries, schema
from stagework.store.callers import adapt
from stagework.store.database import Database, Session
from stagework.store.single_flight import SingleFlight
from stagework.store.transaction import Transaction, enclosing
from stagework.values.durations import to_micros

T = TypeVar("T")


class Clock(Protocol):
    def now(self) -> datetime: ...


def complete(operation: Coroutine[Any, Any, T]) -> T:
    try:
        operation.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    operation.close()
    raise RuntimeError("A blocking call tried to suspend.")


@dataclass(slots=True)
class Runtime:
    database: Database
    catalog: Catalog
    loaders: RecordLoaders
    roles: Callable[[str], Iterable[str] | None] | None
    clock: Clock | None
    create_tables: bool
    schedules: ScheduleVersions
    telemetry: Telemetry = field(default_factory=Telemetry)
    directory: Directory | None = None
    people: PeopleSource = field(default_factory=PeopleSource)  # what the core may ask of `directory` and `roles`
    subscriptions: dict[str, Subscription] = field(default_factory=dict)
    host: Host | None = None
    host_url: str = ""  # from which `database` was opened
    setting_up: threading.Lock = field(default_factory=threading.Lock)
    background: Background = field(default_factory=Background)
    first_calls: SingleFlight = field(default_factory=SingleFlight)  # share the setting up, on an event loop
    call_groups: CallGroups[Any] = field(default_factory=CallGroups)
    unshareable: set[Hashable] = field(default_factory=set)  # the kinds of request that cannot share a commit
    ready: set[str] = field(
        default_factory=set
    )  # what is known of the database: "tables", "definitions", "no schedules"
    loop: asyncio.AbstractEventLoop | None = None  # the caller's, under AsyncEngine
    awaits: bool = False  # whether the call runs on that loop
    cancelled: threading.Event | None = None  # set when nobody awaits the call's thread any more
    reserved: bool = False  # whether it uses the connection that is kept for renewing leases
    reach: Reach = ALL_TENANTS  # whose instances its transactions find
    viewing: Viewing = field(default_factory=Viewing)
    # Commits a request and does the jobs that follow. It is the worker's code, which lies in a layer above this one.
    run_inline: Callable[["Runtime", Any], Coroutine[Any, Any, None]] | None = None

    def reaching(self, reach: Reach) -> "Runtime":
        return self if reach == self.reach else replace(self, reach=reach)

    async def awaiting(self, call: Callable[["Runtime"], Coroutine[Any, Any, T]], joins: bool, threaded: bool) -> T:
        """Make a call for `AsyncEngine`. sqlite3 only blocks, so there it goes to a thread, as a `threaded` one does.

        One that `joins` a caller's connection stays with that connection, on the loop.
        """
        runtime = replace(self, loop=(loop := asyncio.get_running_loop()), awaits=False)
        if joins or not (threaded or self.database.single_writer):
            runtime.awaits = True
            return await call(runtime)
        # All our threads may be waiting for the write lock, so whatever its holder needs goes to the loop's own.
        threads = self.background.threads(for_handlers=threaded) if threaded or not enclosing() else None
        runtime.cancelled = None if threaded else threading.Event()
        try:
            return await loop.run_in_executor(threads, copy_context().run, lambda: complete(call(runtime)))
        except asyncio.CancelledError:
            if runtime.cancelled:
                runtime.cancelled.set()
            raise

    async def transaction(self, connection: Any = None, *, write: bool) -> Transaction:
        """A transaction, or some reads, to be entered with `async with`. The first one sets the database up."""
        caller = self.caller(connection)
        if ("definitions" if write else "tables") not in self.ready:
            await self._prepare(caller, write)
        return Transaction(
            self.database,
            caller,
            write=write,
            awaits=self.awaits,
            check=self._check_contents if write else None,
            reserved=self.reserved,
            cancelled=self.cancelled,
            reach=self.reach,
        )

    def follow_host(self) -> None:
        """Change to the host's database, if that is now another."""
        if self.host and (url := self.host.url()) != self.host_url:
            self.database.close()
            self.database, self.ready, self.host_url = open_database(url), set(), url

    def record_title(self, kind: str, id: str) -> str | None:
        return self.host.record_title(kind, id) if self.host else None

    def caller(self, connection: Any) -> Session | None:
        """The connection that a call joins, if any. With a host, this is also where its database is followed."""
        if self.host:
            self.follow_host()
            connection = self.host.connection() if connection is None else connection
        if connection is None:
            return None
        caller = adapt(connection)
        if caller.awaits and not self.awaits:
            raise InvalidInput("That connection is asynchronous. Use it with AsyncEngine.")
        if caller.dialect != self.database.dialect.name:
            raise InvalidInput(f"That connection is to a {caller.dialect} database, not to {self.database.label}.")
        return caller

    async def _prepare(self, caller: Session | None, write: bool) -> None:
        """Set the database up, from where that can be done without blocking the caller."""
        self.database.expect(program.graph.version for program in self.catalog.current.values())
        if self.database.single_writer and caller and await Transaction(self.database, caller, write=False).is_open():
            # The caller may hold the one write lock, so the work joins their transaction, and may be rolled back.
            return await self._set_up(caller, write)
        if self.awaits:
            set_up = partial(Runtime._set_up, caller=None, write=write)
            await self.first_calls.run(write, partial(self.awaiting, set_up, joins=False, threaded=False))
        elif self.host and not self.database.single_writer:
            # A connection left open would keep a test runner from dropping its database.
            with self.setting_up, closing(self.database):
                await self._set_up(None, write)
        else:
            await self._set_up(None, write)
        self.ready |= {"tables", "definitions"} if write else {"tables"}
        return None

    async def _set_up(self, caller: Session | None, write: bool) -> None:
        """Create what is missing of the tables and, for a write, of our definitions, subscriptions and schedules."""
        database = self.database
        if not database.may_exist():
            self._require_creating(0)
        elif not (caller and write):  # a transaction that has read cannot wait for SQLite's write lock
            async with Transaction(database, caller, write=False, awaits=self.awaits) as reading:
                if await self._has_tables(reading) and (not write or await self._is_stored(reading)):
                    return
        async with Transaction(database, caller, write=True, awaits=self.awaits) as writing:
            if not await self._has_tables(writing):
                await schema.upgrade(writing)
            if write and not await self._is_stored(writing):
                await self.catalog.store(writing)
                await queries.subscriptions.store(writing, self.subscribed_workflows())
                await self._store_schedules(writing)

    async def _store_schedules(self, transaction: Transaction) -> None:
        if changes := await self._schedule_changes(transaction):
            await self.schedules.store(transaction, changes, await self.now(transaction))

    async def _schedule_changes(self, transaction: Transaction) -> list[ScheduleChange]:
        return await self.schedules.changes(transaction, await queries.schedules.read(transaction))

    async def _is_stored(self, transaction: Transaction) -> bool:
        has_subscriptions = await queries.subscriptions.are_stored(transaction, self.subscribed_workflows())
        has_definitions = has_subscriptions and await self.catalog.is_stored(transaction)
        return has_definitions and not await self._schedule_changes(transaction)

    def subscribed_workflows(self) -> dict[str, queries.subscriptions.Workflows]:
        return {name: one.workflows for name, one in self.subscriptions.items()}

    async def _has_tables(self, transaction: Transaction) -> bool:
        present = await schema.stored_format(transaction)
        if present < schema.latest_format():
            self._require_creating(present)
        return present == schema.latest_format()

    def _require_creating(self, present: int) -> None:
        if not self.create_tables:
            raise schema.needs_upgrade(self.database, present)

    async def now(self, transaction: Transaction) -> int:
        await transaction.check()  # so that a write is refused before it decides anything, or runs user code
        return to_micros(self.clock.now()) if self.clock else await transaction.now()

    async def _check_contents(self, transaction: Transaction) -> None:
        """Refuse tables that have changed their format under us, and store again the definitions that a restore lost.

        No table is made or upgraded here, since the restore may still be under way.
        """
        if await transaction.contents() == (schema.latest_format(), True):
            return
        if transaction.caller and not self.database.single_writer:  # its snapshot may be older than our setting up
            await replace(self, create_tables=False)._set_up(None, write=True)
        elif (present := await schema.stored_format(transaction)) < schema.latest_format():
            raise schema.needs_upgrade(self.database, present)
        else:
            await self.catalog.store(transaction)

    def handler_loop(self) -> asyncio.AbstractEventLoop:
        return self.loop or self.background.loop()

    async def resolve(self, value: Any) -> Any:
        """What user code returned, awaited if need be."""
        if not inspect.isawaitable(value):
            return value
        if self.awaits:
            return await value
        return wait_on(self.handler_loop(), value)
