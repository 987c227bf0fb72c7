"""Running statements on a connection from our pool, in as few round trips as can be.

BEGIN travels with the first statement, and a write with the next statement or with COMMIT. Until that first statement
is answered, nothing depends on the transaction, so it can start over on another connection. That is how a call gets
past a connection that has died or turned read-only, and how it waits for a lock without keeping a connection.
"""

import asyncio
import random
import time
from typing import Any

import psycopg
from psycopg.errors import InFailedSqlTransaction, LockNotAvailable, ReadOnlySqlTransaction

from stagework.errors import InvalidInput, StoreError
from stagework.store.batches import Row
from stagework.store.database import Session
from stagework.store.dialects import Params, Statement
from stagework.store.postgres.pools import Pool, Pools

BRIEFLY = 0.02  # seconds for which a statement waits for a lock, if it should not wait
LONGEST_PAUSE = 1.0  # seconds between tries for a lock
MOST_RECONNECTS = 2
SEND_AT = 16 << 10  # characters of writes, on which the server then begins while we go on
MOST_UNANSWERED = 4  # such sendings

COMMIT: Statement = ("commit", None)


def _lock_timeout(seconds: float) -> Statement:
    return "select set_config('lock_timeout', :wait, true)", {"wait": f"{max(seconds, BRIEFLY) * 1000:.0f}ms"}


class OwnSession(Session):
    dialect = "postgresql"
    connection: Any
    _pool: Pool

    def __init__(self, pools: Pools, prologue: list[Statement], *, awaits: bool, reserved: bool) -> None:
        """Outside a transaction, the `prologue` goes before each statement."""
        self.awaits, self._pools, self._reserved = awaits, pools, reserved
        self._prologue = prologue
        self._holding = False  # whether the connection is still ours to use
        self._writable = False
        self._begun = False  # whether the server has opened the transaction
        self._underway = False  # whether it is too late to start over
        self._waits_for_locks = True
        self._queued: list[Statement] = []
        self._queued_size = 0

    async def connect(self) -> None:
        self._pool, self.connection = await self._pools.take(awaits=self.awaits, reserved=self._reserved)
        self._holding = True

    def open_with(self, opening: str) -> None:
        """Make this a transaction, whose first statement is `opening`. Nothing is sent yet."""
        self._writable = True
        self._prologue = [("begin isolation level read committed", None), (opening, None)]

    async def begin(self) -> bool:
        """Have the server open the transaction, if it has not. The row of its first statement is then in `opening`."""
        if not self._begun:
            await self._start([])
        return True

    async def in_transaction(self) -> bool:
        return self._begun

    @property
    def is_writable(self) -> bool:
        return self._writable

    def wait_for_locks(self, wait: bool) -> None:
        self._waits_for_locks = wait

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        statements = [*self._take_queued(), (sql, params)]
        if self._underway:
            return await self._exchange(statements, None if self._waits_for_locks else BRIEFLY)
        rows = await self._start(statements)
        self._underway = self._writable
        return rows

    async def write(self, sql: str, params: Params = None) -> None:
        self._queued.append((sql, params))
        if isinstance(params, dict):
            self._queued_size += sum(map(len, params.values()))
        if self._queued_size < SEND_AT or not (self._begun and self._waits_for_locks):
            return
        if self.connection.own_pipeline.unanswered >= MOST_UNANSWERED:
            await self.flush()
        else:
            self._underway = True
            self.connection.own_pipeline.send(self._take_queued())

    async def flush(self) -> None:
        if self._queued:
            await self.execute(*self._queued.pop())
        elif self.connection.own_pipeline.unanswered:
            await self.execute("select 1")
        elif self._writable:
            self._underway = await self.begin()

    def _take_queued(self) -> list[Statement]:
        queued, self._queued, self._queued_size = self._queued, [], 0
        return queued

    async def _start(self, statements: list[Statement]) -> list[Row]:
        """Run a read, or a transaction's first statements, starting over as often as need be.

        Only half of a pool may wait for locks, or callers of one locked instance would keep everyone else out. The
        others try briefly, and pause without a connection.
        """
        give_up_at = time.monotonic() + self._pool.timeout
        pause, reconnects = 0.0, 0
        may_lock = self._writable and bool(statements)
        while True:
            waiters, is_new = self._pool.lock_waiters, not self._begun
            can_reconnect = is_new and reconnects < MOST_RECONNECTS and COMMIT not in statements
            lock_timeout = give_up_at - time.monotonic() if pause else None
            if may_lock and self._waits_for_locks and len(waiters) < self._pool.most_lock_waiters:
                waiters.add(self)
            elif may_lock:
                lock_timeout = BRIEFLY
            try:
                rows = await self._exchange(statements, lock_timeout)
                if not (can_reconnect and self.connection.is_stale()):
                    return rows
            except LockNotAvailable:
                if lock_timeout != BRIEFLY or not self._waits_for_locks or time.monotonic() >= give_up_at:
                    raise
                pause = min(2 * pause or BRIEFLY, LONGEST_PAUSE)
                await self._start_over(pause)
                continue
            except psycopg.Error as error:
                if not (can_reconnect and (self.connection.closed or isinstance(error, ReadOnlySqlTransaction))):
                    raise
            finally:
                waiters.discard(self)
            reconnects += 1
            self._pool.server.retire(self.connection.generation)
            await self._start_over(pause=0)

    async def _start_over(self, pause: float) -> None:
        if pause:
            await self._exchange([("rollback", None)])
        await self.release()
        self._begun = False
        if self.awaits:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
        else:
            time.sleep(pause * random.uniform(0.5, 1))
        await self.connect()

    async def _exchange(self, statements: list[Statement], lock_timeout: float | None = None) -> list[Row]:
        """One round trip. Returns the rows of the last statement."""
        before = [] if self._begun else self._prologue
        after = []
        if lock_timeout is not None:
            statements = [_lock_timeout(lock_timeout), *statements]
            after = [] if COMMIT in statements else [_lock_timeout(self._pool.timeout)]
        self._begun = self._writable
        try:
            results = await self.connection.own_pipeline.run([*before, *statements, *after])
        except psycopg.Error as error:
            if self.connection.closed or isinstance(error, ReadOnlySqlTransaction):
                self._pool.server.retire(self.connection.generation)
            raise
        if before and self._writable:
            [self.opening] = results[len(before) - 1]
        rows: list[Row] = results[-1 - len(after)]
        return rows

    async def end(self, commit: bool) -> None:
        if commit:
            self.connection.unreplicated = False
            await self.execute(*COMMIT)
            if self.connection.unreplicated:
                raise psycopg.OperationalError("The wait for the standby was cancelled, so a failover can undo this")
            if self.connection.own_pipeline.rolled_back:  # the server reports no error for that
                raise InFailedSqlTransaction("The transaction was rolled back")
        elif self._holding and self._begun:
            await self.connection.own_pipeline.interrupt()
            await self.connection.own_pipeline.run([("rollback", None)])

    def may_have_committed(self, error: StoreError) -> bool:
        return self._holding and (self.is_broken() or self.connection.unreplicated)

    def cancel(self) -> None:
        self.connection.cancel_safe(timeout=1)

    def is_broken(self) -> bool:
        return not self._holding or bool(self.connection.closed or self.connection.own_pipeline.is_out_of_step())

    async def settle(self) -> None:
        if self.awaits and self.connection.drop_unawaited():
            raise InvalidInput("Here the connection is asynchronous. Use `async def`, and await its `execute`.")

    async def release(self) -> None:
        if not self._holding:
            return
        self._holding = False
        try:
            await self.connection.own_pipeline.interrupt()
        finally:
            await self._pool.give_back(self.connection)
