"""One use of the database: some reads, or a transaction. On a caller's connection a transaction is a savepoint."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self, TypeVar

from msgspec import json

from stagework.errors import InvalidInput, StageworkError, StoreError
from stagework.store.batches import UPDATE_INSTANCES, Row
from stagework.store.database import IN_DOUBT, UNAVAILABLE, Database, Session
from stagework.store.dialects import Batches, Params, Query, Statement

T = TypeVar("T")

MOST_DISPATCHED = 4

_lender: ContextVar["Transaction | None"] = ContextVar("stagework_lender", default=None)


def enclosing() -> "Transaction | None":
    """The transaction whose user code is making this call."""
    transaction = _lender.get()
    return transaction if transaction and transaction.lent else None


class Transaction:
    session: Session
    opening: list[Row]  # on PostgreSQL, what its first statement says: the time, the backend, and a caller's settings

    def __init__(
        self,
        database: Database,
        caller: Session | None,
        *,
        write: bool,
        awaits: bool = False,
        tables: bool = True,
        cancelled: threading.Event | None = None,
    ) -> None:
        """`tables` says that ours are known to exist. Once `cancelled` is set, nothing is committed."""
        self.database, self.caller, self.writable, self.tables = database, caller, write, tables
        self.lent = False  # user code is running inside it
        self._awaits, self._cancelled, self._outer = awaits, cancelled, enclosing()
        self._ours = self._nested = self._fresh = self._joined = False
        self._runs = self._dispatched = 0
        self._wrote = self._exposed = False
        self._posted: list[tuple[Statement, list[Row]]] = []  # each with the list that its rows will go into
        self._changed_by_code: set[str] = set()

    async def is_open(self) -> bool:
        """Whether the caller already has a transaction."""
        return self.caller is not None and await self._typed(self.caller.in_transaction())

    async def __aenter__(self) -> Self:
        if self.caller is None and self.writable and self._outer and self._outer.database is self.database:
            raise InvalidInput(
                "This code runs inside the engine's transaction. Pass that connection on: `connection=ctx.connection`."
            )
        self.session = self.caller or await self._typed(self.database.connect(self.writable, self._awaits))
        self._fresh = True
        try:
            if self.caller:
                await self._join()
            elif self.writable:
                self._ours = True
                await self._typed(self.database.begin(self))
        except BaseException:
            await self._whole(self._abandon())
            raise
        return self

    async def _join(self) -> None:
        if self.writable:
            self._occupy()
        await self._whole(self._typed(self.database.recognise(self)))
        if self.writable:
            await self.session.settle()  # their pending writes must not fall inside our savepoint
            await self._whole(self._typed(self._open()))
            await self.database.join(self)

    def _occupy(self) -> None:
        """Two calls that interleave on one connection would share its locks, and undo each other's writes."""
        key = id(self.session.connection)
        self._previous = self.database.joined.get(key)
        if self._previous not in (None, self._outer):
            raise InvalidInput("Another call is using that connection. Make one call at a time on it.")
        self.database.joined[key], self._joined = self, True

    async def _open(self) -> None:
        self._ours = await self.session.begin()
        if not self._ours:
            await self.session.savepoint(for_code=False)
            self._nested = True

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind:
            await self._whole(self._abandon())
        else:
            await (self._whole(self._finish()) if self.caller else self._finish())

    async def _finish(self) -> None:
        try:
            if self._cancelled and self._cancelled.is_set():
                raise asyncio.CancelledError
            if self._nested:
                await self.database.tune(self, on=False)
                await self._typed(self.session.end_savepoint(for_code=False, keep=True))
            elif self._ours:
                await self._commit()
        except BaseException:
            await self._whole(self._abandon())
            raise
        await self._leave()

    async def _commit(self) -> None:
        if self._exposed and not self._posted:
            # Had user code's statement failed, PostgreSQL would take the commit for a rollback, and report no error.
            await self.execute("select 1")
        self._fresh, session = False, self.session
        try:
            await (self.execute("commit") if session.pipelines else self._typed(session.end(commit=True)))
        except StoreError as error:
            if not (session.is_broken() if session.pipelines else error.code == UNAVAILABLE):
                raise
            raise StoreError(f"{error.message} {IN_DOUBT}", code=UNAVAILABLE) from error.__cause__

    async def _abandon(self) -> None:
        self._posted.clear()
        try:
            with suppress(Exception):  # the connection may be gone, and the first error is the one to show
                if not self.session.pipelines:  # a savepoint's end would queue behind what the rollback cancels
                    await self.rewind_runs(0)
            with suppress(Exception):
                if self._nested:
                    await self.session.end_savepoint(for_code=False, keep=False)
                elif self._ours:
                    await self.session.end(commit=False)
        finally:
            await self._leave()

    async def _leave(self) -> None:
        if self._joined and self._previous:
            self.database.joined[id(self.session.connection)] = self._previous
        elif self._joined:
            del self.database.joined[id(self.session.connection)]
        await self.session.release()

    async def _whole(self, step: Coroutine[Any, Any, None]) -> None:
        """A cancellation waits until the step is over, so that we always know what is open."""
        if not self.session.awaits:
            return await step
        task, cancellation = asyncio.create_task(step), None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
        if cancellation:
            raise cancellation from (None if task.cancelled() else task.exception())
        return task.result()

    async def _typed(self, step: Awaitable[T]) -> T:
        try:
            return await step
        except StageworkError:
            raise
        except Exception as error:
            raise self.database.typed(error) from error

    @asynccontextmanager
    async def run(self, kept: int) -> AsyncIterator[Any]:
        """Lend the connection to user code, in a savepoint on top of the first `kept` runs. An error undoes it."""
        await self.rewind_runs(kept)
        await self._whole(self._open_run())
        token = _lender.set(self)
        try:
            await self.database.tune(self, on=False)
            self.lent = True
            yield self.session.connection
            await self.session.settle()
            await self.database.tune(self, on=True)
        except Exception:
            await self.rewind_runs(kept)
            raise
        finally:
            self.lent = False
            _lender.reset(token)

    async def _open_run(self) -> None:
        await self._typed(self.session.savepoint(for_code=True))
        self._runs += 1

    async def _end_run(self, keep: bool) -> None:
        self._runs -= 1
        await self._typed(self.session.end_savepoint(for_code=True, keep=keep))

    async def rewind_runs(self, kept: int) -> None:
        while self._runs > kept:
            await self._whole(self._end_run(keep=False))

    async def keep_runs(self, kept: int) -> None:
        """The first `kept` runs become part of the transaction, and the rest are undone."""
        if self.session.is_broken():  # nothing will be committed, and another error would hide the first
            return
        await self.rewind_runs(kept)
        while self._runs:
            await self._whole(self._end_run(keep=True))

    def post(self, sql: str, params: Params = None) -> list[Row]:
        """Have a statement travel with the next, or with the commit. Its rows then appear in the list returned."""
        rows: list[Row] = []
        self._posted.append(((sql, params), rows))
        return rows

    async def send(self) -> None:
        """Run what has been posted, and wait for what has been dispatched. User code may then use the connection."""
        if self._posted or self._dispatched:
            statement, rows = self._posted.pop() if self._posted else (("select 1", None), [])
            rows += await self.execute(*statement)
        self._exposed = self._wrote  # until our next statement succeeds

    async def dispatch(self) -> None:
        """Have the server do the posted writes while we go on. It is never more than a few behind."""
        if self._dispatched >= MOST_DISPATCHED:
            await self.send()
        elif self._posted and not self._fresh:  # the first statements may have to be sent again
            posted, self._posted = self._posted, []
            self._dispatched += 1
            try:
                self.session.dispatch([statement for statement, _ in posted])
            except Exception as error:
                raise self.database.typed(error) from error

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        if self.session.pipelines and not self.writable:
            self.post(self.database.tuning)
        posted, self._posted, self._dispatched, stale = self._posted, [], 0, 0
        while True:
            try:
                if posted:
                    *earlier, rows = await self.session.execute_all([*(one for one, _ in posted), (sql, params)])
                    for (_, awaited), found in zip(posted, earlier, strict=True):
                        awaited += found
                else:
                    rows = await self.session.execute(sql, params)
            except StageworkError:
                raise
            except Exception as error:
                # After a restart, each connection in the pool is found dead once. Nothing is done yet, so start over.
                typed = self.database.typed(error)
                if not (self._fresh and typed.code == UNAVAILABLE and self.session.is_broken() and stale < 100):
                    raise typed from error
                stale += 1
                await self.session.release()
                self.session = await self._typed(self.database.connect(self.writable, self._awaits))
            else:
                self._fresh = self._exposed = False
                return rows

    async def query(self, query: Query | str, /, **params: Any) -> list[Row]:
        for key, value in params.items():
            if isinstance(value, list):
                params[key] = json.encode(value).decode()
        return await self.execute(self.database.dialect.query(query), params or None)

    async def column(self, query: Query, /, **params: Any) -> list[Any]:
        """The values that a query of one column gives."""
        return [value for (value,) in await self.query(query, **params)]

    async def write(self, writes: Batches, notify: bool = False) -> None:
        """No two of the batches may touch the same row. `notify` hints to workers that there is work."""
        if writes := [(batch, rows) for batch, rows in writes if rows]:
            self._wrote = True
            if self._outer or self._changed_by_code:
                self._refuse_overwriting(
                    {row[-1] for batch, rows in writes if batch is UPDATE_INSTANCES for row in rows}
                )
            for sql, params in self.database.dialect.statements(writes, notify):
                if self.session.pipelines:
                    await self.dispatch()
                    self.post(sql, params)
                else:
                    await self.execute(sql, params)

    def _refuse_overwriting(self, ids: set[str]) -> None:
        """A call decides on instances as it loaded them, and knows nothing of the calls that its user code makes."""
        if both := ids & self._changed_by_code:
            raise InvalidInput(
                f"Code inside a call on instance {min(both)} made another call that changed it too. "
                "Have that code change its data instead, or make the second call afterwards."
            )
        outer = self._outer
        while outer and outer.session.connection is self.session.connection:
            outer._changed_by_code |= ids
            outer = outer._outer
