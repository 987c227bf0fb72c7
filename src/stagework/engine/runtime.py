"""What every call works with, and the one place where blocking and awaiting differ.

Each call is one coroutine. Under `AsyncEngine` it awaits its driver. Under `Engine` nothing that it awaits ever
suspends, so `complete` runs it to its end in the calling thread, with no event loop.
"""

import asyncio
import inspect
import os
import threading
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, TypeVar

from stagework.definition.durations import to_micros
from stagework.engine.catalog import Catalog
from stagework.engine.handlers import awaited
from stagework.engine.records import Library
from stagework.engine.telemetry import Telemetry
from stagework.errors import InvalidInput, StoreError
from stagework.store import schema
from stagework.store.callers import adapt
from stagework.store.database import Database, Session
from stagework.store.transaction import Transaction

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


class BackgroundLoop:
    """The event loop on which a blocking engine runs `async def` handlers: one for all, as shared clients expect."""

    def __init__(self) -> None:
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a fork keeps no threads

    def get(self) -> asyncio.AbstractEventLoop:
        if (pid := os.getpid()) not in self._loops:
            loop = asyncio.new_event_loop()
            if self._loops.setdefault(pid, loop) is loop:
                threading.Thread(target=self._run, args=(loop,), name="stagework-loop", daemon=True).start()
            else:
                loop.close()
        return self._loops[pid]

    @staticmethod
    def _run(loop: asyncio.AbstractEventLoop) -> None:
        loop.run_forever()
        loop.close()

    def close(self) -> None:
        if loop := self._loops.pop(os.getpid(), None):
            loop.call_soon_threadsafe(loop.stop)


@dataclass(slots=True)
class Runtime:
    database: Database
    catalog: Catalog
    library: Library
    roles: Callable[[str], Iterable[str] | None] | None
    clock: Clock | None
    create_tables: bool
    telemetry: Telemetry = field(default_factory=Telemetry)
    background: BackgroundLoop = field(default_factory=BackgroundLoop)
    ready: set[str] = field(default_factory=set)  # what is known to be committed: "tables", "definitions"
    loop: asyncio.AbstractEventLoop | None = None  # the caller's, under AsyncEngine
    awaits: bool = False  # whether the call runs on that loop

    async def transaction(self, connection: Any = None, *, write: bool) -> Transaction:
        """To be entered with `async with`."""
        caller = None if connection is None else self._adapt(connection)
        if ("definitions" if write else "tables") not in self.ready:
            await self._prepare(caller, write)
        return Transaction(self.database, caller, write=write, awaits=self.awaits)

    def _adapt(self, connection: Any) -> Session:
        caller = adapt(connection)
        if caller.awaits and not self.awaits:
            raise InvalidInput("That connection is asynchronous. Use it with AsyncEngine.")
        if caller.dialect != self.database.dialect.name:
            raise InvalidInput(f"That connection is to a {caller.dialect} database, not to {self.database.label}.")
        return caller

    async def _prepare(self, caller: Session | None, write: bool) -> None:
        database = self.database
        async with Transaction(database, None, write=False, awaits=self.awaits) as reading:
            present = await schema.stored_format(reading)
            current = present == schema.latest_format()
            done = current and (not write or await self.catalog.is_stored(reading))
        if not current and not self.create_tables:
            found = f"has format {present}, which is out of date" if present else "has no Stagework tables"
            raise StoreError(f"{database.label} {found}. Run `stagework db upgrade`.", code="needs-upgrade")
        # On SQLite the caller may hold the one write lock, so the work joins their transaction, and may be rolled back.
        joined = caller if database.single_writer and not done else None
        if not done:
            async with Transaction(database, joined, write=True, awaits=self.awaits, tables=current) as writing:
                if not current:
                    await schema.upgrade(writing)
                if write:
                    await self.catalog.store(writing)
        if joined is None:
            self.ready |= {"tables", "definitions"} if write else {"tables"}

    async def now(self, transaction: Transaction) -> int:
        if self.clock:
            return to_micros(self.clock.now())
        return transaction.now if transaction.writable else await self.database.now(transaction)

    def handler_loop(self) -> asyncio.AbstractEventLoop:
        return self.loop or self.background.get()

    async def resolve(self, value: Any) -> Any:
        """What user code returned, awaited if need be."""
        if not inspect.isawaitable(value):
            return value
        if self.awaits:
            return await value
        return asyncio.run_coroutine_threadsafe(awaited(value), self.handler_loop()).result()
