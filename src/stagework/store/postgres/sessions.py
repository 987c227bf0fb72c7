"""Running statements on a psycopg connection, ours or the caller's."""

import inspect
from collections.abc import Coroutine
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from stagework.errors import InvalidInput
from stagework.store.batches import Row
from stagework.store.database import Params, Session, refuse_to_end
from stagework.store.dialects import pyformat


class Guarded(psycopg.Connection[Any]):
    commit = rollback = __enter__ = refuse_to_end


class AsyncGuarded(psycopg.AsyncConnection[Any]):
    """Code that forgets to await a statement would lose its write in silence, so we look."""

    commit = rollback = __aenter__ = refuse_to_end

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._statements: list[Coroutine[Any, Any, Any]] = []

    def execute(self, *arguments: Any, **options: Any) -> Any:
        self._statements.append(statement := super().execute(*arguments, **options))
        return statement

    def drop_unawaited(self) -> bool:
        unawaited = [one for one in self._statements if inspect.getcoroutinestate(one) == inspect.CORO_CREATED]
        self._statements.clear()
        for statement in unawaited:
            statement.close()
        return bool(unawaited)


def session_on(connection: Any, pool: Any = None) -> Session:
    """With `pool`, the connection is ours."""
    if connection.pgconn.status == psycopg.pq.ConnStatus.OK and connection.pgconn.pipeline_status:
        raise InvalidInput("That connection is in pipeline mode. Make the call outside the `pipeline()` block.")
    return (_Awaiting if isinstance(connection, psycopg.AsyncConnection) else _Blocking)(connection, pool)


class _Psycopg(Session):
    dialect = "postgresql"

    def __init__(self, connection: Any, pool: Any) -> None:
        self.connection, self._pool, self._ours = connection, pool, pool is not None

    def _arguments(self, sql: str, params: Any) -> dict[str, Any]:
        # Only inside our own transactions, whose settings make a kept plan safe.
        prepare = bool(self._ours and params and self.connection.pgconn.transaction_status)
        return {"query": pyformat(sql) if params else sql, "params": params, "prepare": prepare}

    async def in_transaction(self) -> bool:
        return bool(self.connection.pgconn.transaction_status)

    async def begin(self) -> bool:
        if not self.connection.autocommit or await self.in_transaction():
            return False
        await self.execute("begin")
        return True

    def is_broken(self) -> bool:
        return self._ours and bool(self.connection.closed)


class _Blocking(_Psycopg):
    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        cursor = psycopg.Cursor(self.connection, row_factory=tuple_row).execute(**self._arguments(sql, params))
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.rownumber is not None else []

    async def release(self) -> None:
        if pool := self._pool:
            self._pool = None
            pool.putconn(self.connection)


class _Awaiting(_Psycopg):
    awaits = True

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        cursor = psycopg.AsyncCursor(self.connection, row_factory=tuple_row)
        await cursor.execute(**self._arguments(sql, params))
        while cursor.nextset():
            pass
        return await cursor.fetchall() if cursor.rownumber is not None else []

    async def settle(self) -> None:
        if self._ours and self.connection.drop_unawaited():
            raise InvalidInput("Here the connection is asynchronous. Use `async def`, and await its `execute`.")

    async def release(self) -> None:
        if pool := self._pool:
            self._pool = None
            self.connection.drop_unawaited()
            await pool.putconn(self.connection)
