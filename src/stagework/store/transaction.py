"""One use of the database: some reads, or a transaction. On a caller's connection a transaction is a savepoint."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from operator import itemgetter
from types import TracebackType
from typing import Any, Literal, Self, TypeVar

from msgspec import json

from stagework.core.instance.tenants import ALL_TENANTS, Reach
from stagework.errors import InvalidInput, StageworkError, StoreError
from stagework.store.batches import PUT_KEYS, TAKE_FREE_KEYS, UPDATE_INSTANCES, Row
from stagework.store.database import IN_DOUBT, UNAVAILABLE, Contents, Database, Session
from stagework.store.dialects import Batches, Params, Query

T = TypeVar("T")
Changed = str | tuple[str, str]  # an instance's id, or the scope and key of a unique value

_rows_of = itemgetter(1)
_lender: ContextVar["Transaction | None"] = ContextVar("stagework_lender", default=None)
_joined: dict[tuple[Database, int], "Transaction"] = {}  # the innermost write on each caller's connection, by its id


def enclosing() -> "Transaction | None":
    """The transaction whose user code is making this call."""
    transaction = _lender.get()
    return transaction if transaction and transaction.lent else None


def _changed_by(batches: Batches) -> set[Changed]:
    changed: set[Changed] = set()
    for batch, rows in batches:
        if batch is UPDATE_INSTANCES:
            changed.update(row[-1] for row in rows)
        elif batch is PUT_KEYS or batch is TAKE_FREE_KEYS:
            changed.update((row[0], row[1]) for row in rows)
    return changed


class Transaction:
    session: Session

    def __init__(
        self,
        database: Database,
        caller: Session | None,
        *,
        write: bool,
        awaits: bool = False,
        check: Callable[["Transaction"], Awaitable[None]] | None = None,
        reserved: bool = False,
        cancelled: threading.Event | None = None,
        reach: Reach = ALL_TENANTS,
    ) -> None:
        """A write on tables that are known to exist has a `check` of its `contents`, which passes before it commits.

        A `reserved` one does not draw on the ordinary pool. Once `cancelled` is set, nothing is committed.
        The queries find only the instances within its `reach`.
        """
        self.database, self.caller, self.writable = database, caller, write
        self.reach = reach
        self.lent = False  # whether user code is running inside it
        self._awaits, self._reserved, self._cancelled = awaits, reserved, cancelled
        self._check, self._tables = check, check is not None
        self._outer = enclosing()
        self._opened: Literal["transaction", "savepoint"] | None = None  # what is ours to end
        self._displaced: Transaction | None = None  # the write that had the caller's connection before us
        self._runs = 0  # of user code, each in a savepoint that is still open
        self._changed_by_code: set[Changed] = set()  # by the calls that user code has made, since we read it

    @contextmanager
    def confined_to(self, tenant: str | None) -> Iterator[None]:
        """Reach one tenant for a while, to answer a question of one of its instances."""
        usual, self.reach = self.reach, tenant
        try:
            yield
        finally:
            self.reach = usual

    # Statements.

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        return await self._typed(self.session.execute(sql, params))

    async def query(self, query: Query, /, **params: Any) -> list[Row]:
        for key, value in params.items():
            if isinstance(value, list):
                params[key] = json.encode(value).decode()
        return await self._typed(self.session.execute(self.database.dialect.query(query), params or None))

    async def column(self, query: Query, /, **params: Any) -> list[Any]:
        """The values that a query of one column gives."""
        return [value for (value,) in await self.query(query, **params)]

    async def write(self, batches: Batches, notify: bool = False) -> None:
        """Write batches, of which no two touch the same row. `notify` hints to workers that there is work."""
        if not (batches := [*filter(_rows_of, batches)]):
            return
        if self._outer or self._changed_by_code:
            self.refuse_overwriting(_changed_by(batches))
        statements = self.database.dialect.statements(batches, notify, silent=self.session.two_phase)
        await self._typed(self.session.write_all(statements))

    async def check(self) -> None:
        """Make the check now, if it is still to be made. After the first statement it costs no round trip."""
        check, self._check = self._check, None
        if check:
            await check(self)

    async def now(self) -> int:
        return await self._typed(self.database.now(self.session))

    async def contents(self) -> Contents:
        """What this write found as it began."""
        return await self._typed(self.database.contents(self.session))

    def wait_for_locks(self, wait: bool) -> None:
        """Have the next statements wait for a row's lock as usual, or fail almost at once."""
        self.session.wait_for_locks(wait)

    async def is_open(self) -> bool:
        """Whether the caller already has a transaction."""
        return self.caller is not None and await self._typed(self.caller.in_transaction())

    # Beginning and ending.

    async def __aenter__(self) -> Self:
        self.session = self.caller or await self._connect()
        try:
            if self.caller:
                await self._join()
            elif self.writable:
                self._opened = "transaction"
                await self._typed(self.database.begin(self.session, self._tables))
        except BaseException:
            await self._uninterrupted(self._abandon())
            raise
        return self

    async def _connect(self) -> Session:
        if self.writable and self._outer and self._outer.database is self.database:
            raise InvalidInput(
                "This code runs inside the engine's transaction. Pass that connection on: `connection=ctx.connection`."
            )
        if self._reserved:
            return await self._typed(self.database.connect_reserved(self.writable))
        return await self._typed(self.database.connect(self.writable, self._awaits))

    async def _join(self) -> None:
        if self.writable:
            self._occupy()
        await self._uninterrupted(self._typed(self.database.recognise(self.session, self.writable)))
        if self.writable:
            await self.session.settle()  # the caller's pending writes must not fall inside our savepoint
            await self._uninterrupted(self._typed(self._open_on_caller()))
            await self._typed(self.database.join(self.session, self._tables, ours=self._opened == "transaction"))

    def _occupy(self) -> None:
        """Refuse two calls that interleave on one connection. They would undo each other's writes."""
        key = self.database, id(self.session.connection)
        self._displaced = _joined.get(key)
        if self._displaced not in (None, self._outer):
            raise InvalidInput("Another call is using that connection. Make one call at a time on it.")
        _joined[key] = self

    async def _open_on_caller(self) -> None:
        if await self.session.begin():
            self._opened = "transaction"
        else:
            await self.session.savepoint(for_code=False)
            self._opened = "savepoint"

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind:
            await self._uninterrupted(self._abandon())
        elif self.caller:
            await self._uninterrupted(self._finish())
        else:
            await self._finish()

    async def _finish(self) -> None:
        try:
            await self.check()
            if self._cancelled and self._cancelled.is_set():
                raise asyncio.CancelledError
            if self.caller and self._opened:
                # This also fails if a statement of user code has, which a commit on PostgreSQL would not report.
                await self._typed(self.database.tune(self.session, on=False))
            if self._opened == "savepoint":
                await self._typed(self.session.end_savepoint(for_code=False, keep=True))
            elif self._opened == "transaction":
                await self._commit()
        except BaseException:
            await self._uninterrupted(self._abandon())
            raise
        await self._leave()

    async def _commit(self) -> None:
        try:
            await self._typed(self.session.end(commit=True))
        except StoreError as error:
            if self.session.may_have_committed(error):
                raise StoreError(f"{error.message} {IN_DOUBT}", code=UNAVAILABLE) from error.__cause__
            raise

    async def _abandon(self) -> None:
        """Roll back. Errors are dropped: the connection may be gone, and the first error is the one to show."""
        try:
            if self.caller:  # its ORM keeps a record of each savepoint
                with suppress(Exception):
                    await self.rewind_runs(0)
            with suppress(Exception):
                if self._opened == "savepoint":
                    await self.session.end_savepoint(for_code=False, keep=False)
                elif self._opened == "transaction":
                    await self.session.end(commit=False)
        finally:
            await self._leave()

    async def _leave(self) -> None:
        if self.caller and _joined.get(key := (self.database, id(self.session.connection))) is self:
            if self._displaced:
                _joined[key] = self._displaced
            else:
                del _joined[key]
        await self.session.release()

    # User code inside the transaction.

    async def flush(self) -> None:
        """Finish our writes, before user code is given the connection."""
        await self._typed(self.session.flush())

    @asynccontextmanager
    async def run(self, kept: int) -> AsyncIterator[Any]:
        """Lend the connection to user code, in a savepoint on top of the first `kept` runs. An error undoes it."""
        await self.rewind_runs(kept)
        await self._uninterrupted(self._open_run())
        token = _lender.set(self)
        try:
            await self._typed(self.database.tune(self.session, on=False))
            self.lent = True
            yield self.session.connection
            await self.session.settle()
            await self._typed(self.database.tune(self.session, on=True))
        except Exception:
            await self.rewind_runs(kept)
            raise
        finally:
            self.lent = False
            _lender.reset(token)

    async def rewind_runs(self, kept: int) -> None:
        """Undo all but the first `kept` runs."""
        while self._runs > kept:
            await self._uninterrupted(self._end_run(keep=False))

    async def keep_runs(self, kept: int) -> None:
        """Make the first `kept` runs part of the transaction, and undo the rest."""
        if self.session.is_broken():  # nothing will be committed, and another error would hide the first
            return
        await self.rewind_runs(kept)
        while self._runs:
            await self._uninterrupted(self._end_run(keep=True))

    async def _open_run(self) -> None:
        await self._typed(self.session.savepoint(for_code=True))
        self._runs += 1

    async def _end_run(self, keep: bool) -> None:
        self._runs -= 1
        await self._typed(self.session.end_savepoint(for_code=True, keep=keep))

    def refuse_overwriting(self, changed: set[Changed]) -> None:
        """A call decides on what it has read, and knows nothing of the calls that its user code makes."""
        both = changed & self._changed_by_code
        if ids := [one for one in both if isinstance(one, str)]:
            raise InvalidInput(
                f"Code inside a call on instance {min(ids)} made another call that changed it too. "
                "Have that code change its data instead, or make the second call afterwards."
            )
        if both:
            raise InvalidInput(
                "Code inside a call that takes a unique value made another call that takes it too, or sends to it. "
                "Make the second call afterwards."
            )
        outer = self._outer
        while outer and outer.session.connection is self.session.connection:
            outer._changed_by_code |= changed
            outer = outer._outer

    def note_read(self, keys: Iterable[Changed]) -> None:
        """These have been read afresh, so what user code did to them before is taken into account."""
        self._changed_by_code.difference_update(keys)

    # Waiting for the driver.

    async def _typed(self, step: Awaitable[T]) -> T:
        """Await a step, and raise a driver's error as ours."""
        try:
            return await step
        except StageworkError:
            raise
        except Exception as error:
            raise self.database.typed(error) from error

    async def _uninterrupted(self, step: Coroutine[Any, Any, None]) -> None:
        """Await a step. A cancellation waits until it is over, so that we always know what is open."""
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
