"""Running statements on a psycopg connection, ours or the caller's."""

import asyncio
import inspect
import math
import selectors
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from stagework.errors import InvalidInput
from stagework.store.batches import Row
from stagework.store.database import Session, refuse_to_end
from stagework.store.dialects import Params, Statement, pyformat
from stagework.store.postgres.pipeline import Pipeline

CANCELLING = 5  # seconds for which the server is asked to stop a statement
LOOK_AGAIN = 0.1  # seconds; over TLS, an older libpq can hold input that the socket no longer shows
DISCARDS = ("DEALLOCATE ALL", "DISCARD ALL")  # what it answers on dropping the prepared statements

# Unlike epoll, neither keeps a descriptor that a fork would share.
Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Observed(psycopg.Cursor[Any]):
    def execute(self, *arguments: Any, **options: Any) -> Any:
        return _observe(super().execute(*arguments, **options))


class AsyncObserved(psycopg.AsyncCursor[Any]):
    async def execute(self, *arguments: Any, **options: Any) -> Any:
        return _observe(await super().execute(*arguments, **options))


def _observe(cursor: Any) -> Any:
    if cursor.statusmessage in DISCARDS:
        cursor.connection.ours.forget_prepared()
    return cursor


class Guarded(psycopg.Connection[Any]):
    commit = rollback = __enter__ = refuse_to_end
    ours: Pipeline


class AsyncGuarded(psycopg.AsyncConnection[Any]):
    """Code that forgets to await a statement would lose its write in silence, so we look."""

    commit = rollback = __aenter__ = refuse_to_end
    ours: Pipeline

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


class _Psycopg(Session):
    dialect = "postgresql"

    async def in_transaction(self) -> bool:
        return bool(self.connection.pgconn.transaction_status)

    async def begin(self) -> bool:
        if not self.connection.autocommit or await self.in_transaction():
            return False
        await self.execute("begin")
        return True


class CallersSession(_Psycopg):
    def __init__(self, connection: Any) -> None:
        if connection.pgconn.status == psycopg.pq.ConnStatus.OK and connection.pgconn.pipeline_status:
            raise InvalidInput("That connection is in pipeline mode. Make the call outside the `pipeline()` block.")
        self.connection, self.awaits = connection, isinstance(connection, psycopg.AsyncConnection)

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        """Nothing is prepared: our settings, which make a kept plan safe, are not always on here."""
        cursor: Any = (psycopg.AsyncCursor if self.awaits else psycopg.Cursor)(self.connection, row_factory=tuple_row)
        running = cursor.execute(pyformat(sql) if params else sql, params, prepare=False)
        if self.awaits:
            await running
        if cursor.rownumber is None:
            return []
        rows: list[Row] = await cursor.fetchall() if self.awaits else cursor.fetchall()
        return rows


class OwnSession(_Psycopg):
    pipelines = True

    def __init__(self, connection: Guarded | AsyncGuarded, pool: Any) -> None:
        self.connection, self._pool, self.awaits = connection, pool, isinstance(connection, AsyncGuarded)
        self._unanswered = False

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        return (await self.execute_all([(sql, params)]))[0]

    def dispatch(self, statements: list[Statement]) -> None:
        self.connection.ours.send(statements)

    async def execute_all(self, statements: list[Statement]) -> list[list[Row]]:
        pipeline: Pipeline = self.connection.ours
        pipeline.send(statements)
        self._unanswered = True
        await self._drain(pipeline)
        self._unanswered = False
        return pipeline.rows()[-len(statements) :]

    async def _drain(self, pipeline: Pipeline, until: float = math.inf) -> None:
        while pipeline.awaited and time.monotonic() < until:
            await (_awaiting if self.awaits else _blocking)(self.connection.pgconn.socket, pipeline.awaited)
            pipeline.advance()

    async def _interrupt(self) -> None:
        """What is still on its way may be waiting for a lock, with a commit behind it."""
        connection, pipeline = self.connection, self.connection.ours
        deadline = time.monotonic() + CANCELLING
        try:
            with suppress(psycopg.Error):
                # The server ignores a request that comes between two statements, so we keep asking.
                while pipeline.awaited and not connection.closed and time.monotonic() < deadline:
                    cancelling = connection.cancel_safe(timeout=CANCELLING)
                    if self.awaits:
                        await cancelling
                    if pipeline.torn:
                        break
                    await self._drain(pipeline, time.monotonic() + LOOK_AGAIN)
        finally:
            if pipeline.awaited or pipeline.torn:
                connection.pgconn.finish()

    async def end(self, commit: bool) -> None:
        if not commit:
            await self._interrupt()
        await super().end(commit)

    def is_broken(self) -> bool:
        return bool(self.connection.closed or self.connection.ours.torn or self._unanswered)

    async def settle(self) -> None:
        if self.awaits and self.connection.drop_unawaited():
            raise InvalidInput("Here the connection is asynchronous. Use `async def`, and await its `execute`.")

    async def release(self) -> None:
        pool, self._pool = self._pool, None
        if not pool:
            return
        try:
            await self._interrupt()
        finally:
            if self.awaits:
                self.connection.drop_unawaited()
                await pool.putconn(self.connection)
            else:
                pool.putconn(self.connection)


async def _blocking(socket: int, events: int) -> None:
    with Selector() as selector:
        selector.register(socket, events)
        selector.select(LOOK_AGAIN)


async def _awaiting(socket: int, events: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(socket, ready.set)
    timer = loop.call_later(LOOK_AGAIN, ready.set)
    if events & selectors.EVENT_WRITE:
        loop.add_writer(socket, ready.set)
    try:
        await ready.wait()
    finally:
        timer.cancel()
        loop.remove_reader(socket)
        if events & selectors.EVENT_WRITE:
            loop.remove_writer(socket)
