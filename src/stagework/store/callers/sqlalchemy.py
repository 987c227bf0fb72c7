"""A SQLAlchemy session or connection, blocking or asynchronous, on any driver."""

import sqlite3
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import Connection, TwoPhaseTransaction, exc, text

from stagework.errors import InvalidInput
from stagework.store.batches import Row
from stagework.store.database import Session
from stagework.store.dialects import Params
from stagework.store.sqlite.sessions import commits_by_itself

T = TypeVar("T")


class SQLAlchemySession(Session):
    def __init__(self, connection: Any, awaits: bool) -> None:
        self.connection, self.awaits = connection, awaits
        self._is_orm = hasattr(connection, "get_bind")
        self._nested: list[Any] = []
        try:
            self.dialect = (connection.get_bind() if self._is_orm else connection).dialect.name
        except exc.UnboundExecutionError:
            remedy = "Pass `session.connection(bind_arguments={'mapper': Model})`."
            raise InvalidInput(f"That session is not bound to one database. {remedy}") from None

    async def _blocking(self, step: Callable[[Any], T]) -> T:
        """Call `step` with the blocking session or connection, which an asynchronous one wraps."""
        result: T = await self.connection.run_sync(step) if self.awaits else step(self.connection)
        return result

    async def _on_connection(self, step: Callable[[Any], T]) -> T:
        return await self._blocking(lambda target: step(target.connection() if self._is_orm else target))

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        def step(connection: Any) -> list[Row]:
            if self.dialect == "sqlite":
                result = connection.exec_driver_sql(sql, params)
            else:  # each driver spells parameters its own way
                result = connection.execute(text(sql), params)
            return [tuple(row) for row in result] if result.returns_rows else []

        return await self._on_connection(step)

    async def _pooled(self) -> Any:
        return await self._on_connection(lambda connection: connection.connection)

    async def in_transaction(self) -> bool:
        if self.dialect == "sqlite":
            await self.execute("select 1")  # makes SQLAlchemy begin, and a "begin" listener may open the transaction
            return bool((await self._pooled()).driver_connection.in_transaction)
        driver = (await self._pooled()).driver_connection
        if hasattr(driver, "is_in_transaction"):  # asyncpg
            return bool(driver.is_in_transaction())
        if hasattr(driver, "info"):  # psycopg and psycopg2
            return bool(driver.info.transaction_status)
        return bool(driver._in_transaction)  # pg8000 has no public way to ask

    async def begin(self) -> bool:
        self.two_phase = isinstance(await self._on_connection(Connection.get_transaction), TwoPhaseTransaction)
        if await self.in_transaction():
            return False
        pooled = await self._pooled()
        if self.dialect == "sqlite":
            ours = commits_by_itself(pooled.driver_connection) or await self._ignores_commit(pooled)
            await self.execute("begin immediate")  # outside a transaction, a savepoint would commit on release
            return ours
        if pooled.dbapi_connection.autocommit:
            await self.execute("begin")
        return bool(pooled.dbapi_connection.autocommit)

    async def _ignores_commit(self, pooled: Any) -> bool:
        """Whether aiosqlite has `autocommit=True`. It hides that setting, so we try it on an empty transaction."""
        if isinstance(pooled.driver_connection, sqlite3.Connection):
            return False
        await self.execute("begin")
        await self._blocking(lambda _: pooled.dbapi_connection.commit())
        if ignored := bool(pooled.driver_connection.in_transaction):
            await self.execute("rollback")
        return ignored

    async def savepoint(self, for_code: bool) -> None:
        # Only where it is needed: ending a nested transaction fires the application's `after_commit` listeners.
        if for_code and self._is_orm:
            self._nested.append(await self._blocking(lambda session: session.begin_nested()))
        else:
            await super().savepoint(for_code)

    async def end_savepoint(self, for_code: bool, keep: bool) -> None:
        if for_code and self._is_orm:
            nested = self._nested.pop()
            await self._blocking(lambda _: nested.commit() if keep else nested.rollback())
        else:
            await super().end_savepoint(for_code, keep)

    async def settle(self) -> None:
        if self._is_orm:
            await self._blocking(lambda session: session.flush())
