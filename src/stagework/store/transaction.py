"""One use of the database: some reads, or a transaction. On a caller's connection a transaction is a savepoint."""

from collections.abc import Awaitable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self, TypeVar

from msgspec import json

from stagework.errors import StageworkError, StoreError
from stagework.store.batches import Row
from stagework.store.database import UNAVAILABLE, Database, Session
from stagework.store.dialects import Writes

T = TypeVar("T")
STALE_CONNECTIONS = 100  # after a restart, every connection in the pool is found dead once


class Transaction:
    session: Session
    now: int  # the database's time when a write began

    def __init__(
        self, database: Database, caller: Session | None, *, write: bool, awaits: bool = False, tables: bool = True
    ) -> None:
        self.database, self.writable = database, write
        self._caller, self._awaits, self._tables = caller, awaits, tables
        self._ours = self._nested = self._fresh = False

    async def __aenter__(self) -> Self:
        self.session = self._caller or await self._typed(self.database.connect(self.writable, self._awaits))
        self._fresh = True
        try:
            if self._caller:
                await self._join()
            elif self.writable:
                self._ours = True
                self.now = await self._typed(self.database.begin(self))
        except BaseException:
            await self._abandon()
            raise
        return self

    async def _join(self) -> None:
        if self.writable:
            self._ours = await self._typed(self.session.begin())
        if self.writable and not self._ours:
            await self.execute("savepoint stagework")
            self._nested = True
        self.now = await self.database.join(self, lock=self.writable and self._tables)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind:
            return await self._abandon()
        try:
            if self._nested:
                await self.execute("release savepoint stagework")
            elif self._ours:
                await self._typed(self.session.end(commit=True))
        except BaseException as failure:
            await self._abandon()
            if isinstance(failure, StoreError) and failure.code == UNAVAILABLE:
                doubt = "The commit may or may not have happened; an idempotency key makes a repeat safe."
                raise StoreError(f"{failure.message} {doubt}", code=UNAVAILABLE) from failure.__cause__
            raise
        return await self.session.release()

    async def _abandon(self) -> None:
        try:
            with suppress(Exception):  # the connection may be gone, and the first error is the one to show
                if self._nested:
                    await self.session.execute("rollback to savepoint stagework")
                    await self.session.execute("release savepoint stagework")
                elif self._ours:
                    await self.session.end(commit=False)
        finally:
            await self.session.release()

    async def _typed(self, step: Awaitable[T]) -> T:
        try:
            return await step
        except StageworkError:
            raise
        except Exception as error:
            raise self.database.typed(error) from error

    async def execute(self, sql: str, params: dict[str, Any] | list[Row] | None = None) -> list[Row]:
        stale = 0
        while True:
            try:
                rows = await self.session.execute(sql, params)
            except Exception as error:
                if not (self._fresh and self.session.is_broken() and stale < STALE_CONNECTIONS):
                    raise self.database.typed(error) from error
                stale += 1  # nothing has been done yet, so another connection can start over
                await self.session.release()
                self.session = await self._typed(self.database.connect(self.writable, self._awaits))
            else:
                self._fresh = False
                return rows

    async def query(self, name: str, /, **params: Any) -> list[Row]:
        """Run a statement from `sql/`."""
        for key, value in params.items():
            if isinstance(value, list):
                params[key] = json.encode(value).decode()
        return await self.execute(self.database.dialect.query(name), params or None)

    async def write(self, writes: Writes, notify: bool = False) -> None:
        """No two of the batches may touch the same row. `notify` hints to workers that there is work."""
        if writes := [(batch, rows) for batch, rows in writes if rows]:
            for sql, params in self.database.dialect.statements(writes, notify):
                await self.execute(sql, params)
