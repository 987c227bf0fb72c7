"""PostgreSQL, through psycopg 3 and its pools. Nothing depends on a connection's state, so PgBouncer works."""

import asyncio
import os
import re
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout

from stagework.errors import InvalidInput, StoreError
from stagework.store.batches import Row
from stagework.store.database import UNAVAILABLE, Database, Session, Watch
from stagework.store.dialects import PostgresDialect
from stagework.store.transaction import Transaction

# Every statement of ours is a handful of index look-ups. Left to itself the planner, seeing a queue that is empty or
# never analysed, picks full scans and keeps them. The timeout frees the locks of a process that is frozen.
SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
FROZEN = "set local idle_in_transaction_session_timeout = '60s'"


@lru_cache(maxsize=512)
def pyformat(sql: str) -> str:
    return re.sub(r"(?<![:\w]):([a-z]\w*)", r"%(\1)s", sql.replace("%", "%%"))


class _PsycopgSession(Session):
    dialect = "postgresql"

    def __init__(self, connection: Any, pool: Any = None, prepares: bool = False) -> None:
        self.connection, self._pool = connection, pool
        self._ours, self._prepares = pool is not None, prepares

    def _arguments(self, sql: str, params: Any) -> dict[str, Any]:
        # Only inside our own transactions, where SETTINGS make a kept plan safe.
        prepare = bool(self._prepares and params and self.connection.pgconn.transaction_status)
        return {"query": pyformat(sql) if params else sql, "params": params, "prepare": prepare}

    async def begin(self) -> bool:
        if self.connection.autocommit and self.connection.pgconn.transaction_status == TransactionStatus.IDLE:
            await self.execute("begin")
            return True
        return False

    def is_broken(self) -> bool:
        return self._ours and bool(self.connection.closed)


class PsycopgSession(_PsycopgSession):
    async def execute(self, sql: str, params: dict[str, Any] | list[Row] | None = None) -> list[Row]:
        cursor = psycopg.Cursor(self.connection, row_factory=tuple_row).execute(**self._arguments(sql, params))
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.rownumber is not None else []

    async def release(self) -> None:
        if pool := self._pool:
            self._pool = None
            pool.putconn(self.connection)


class AsyncPsycopgSession(_PsycopgSession):
    awaits = True

    async def execute(self, sql: str, params: dict[str, Any] | list[Row] | None = None) -> list[Row]:
        cursor = await psycopg.AsyncCursor(self.connection, row_factory=tuple_row).execute(
            **self._arguments(sql, params)
        )
        while cursor.nextset():
            pass
        return await cursor.fetchall() if cursor.rownumber is not None else []

    async def release(self) -> None:
        if pool := self._pool:
            self._pool = None
            await pool.putconn(self.connection)


class Postgres(Database):
    single_writer = False

    def __init__(self, url: str, schema: str, notify: bool, pool_size: int, timeout: float) -> None:
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
            raise InvalidInput(f"The schema {schema!r} must be lower-case letters, digits and underscores.")
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:  # its message would quote the password
            raise InvalidInput(
                "That PostgreSQL URL cannot be read. Use postgresql://user:password@host/name."
            ) from None
        self.dialect = PostgresDialect(schema, notify)
        self.label = f"PostgreSQL database {parts.get('dbname', '')!r} at {parts.get('host', 'the default host')}"
        self._url, self._schema, self._notify = url, schema, notify
        self._options: dict[str, Any] = {"autocommit": True, "connect_timeout": parts.get("connect_timeout", 10)}
        self._pooling: dict[str, Any] = {
            "min_size": 1,
            "max_size": pool_size,
            "timeout": timeout,
            "reconnect_timeout": 2,
        }
        self._name = ""
        self._direct = False
        # By process: a child must neither use nor close the sockets that it inherited.
        self._pools: dict[int, ConnectionPool[Any]] = {}
        self._async_pools: dict[tuple[int, asyncio.AbstractEventLoop], AsyncConnectionPool[Any]] = {}
        settings = "".join(f"set local {name} = {value}; " for name, value in SETTINGS.items())
        self._begin = f"begin isolation level read committed; {settings}{FROZEN}; {self.dialect.query('now')}"
        weakref.finalize(self, _close_pool, self._pools)

    def _probe(self) -> None:
        """A plain connection fails at once and says why, where a pool only times out."""
        with psycopg.connect(self._url, **self._options) as connection:
            pid, self._name = connection.execute("select pg_backend_pid(), current_database()").fetchall()[0]
            # A pooler makes up its own process id, and may not keep prepared statements or deliver notifications.
            self._direct = pid == connection.info.backend_pid

    async def connect(self, write: bool, awaits: bool) -> Session:
        if awaits:
            waiting = await self._async_pool()
            return AsyncPsycopgSession(await waiting.getconn(), waiting, self._direct)
        pool = self._pools.get(os.getpid())
        if pool is None:
            self._probe()
            fresh: ConnectionPool[Any] = ConnectionPool(self._url, kwargs=self._options, open=False, **self._pooling)
            pool = self._pools.setdefault(os.getpid(), fresh)
        if pool.closed:
            pool.open()
        for _ in range(int(self._pooling["timeout"])):
            with suppress(PoolTimeout):
                return PsycopgSession(pool.getconn(timeout=1), pool, self._direct)
            self._probe()  # all busy, or is the server gone?
        raise PoolTimeout

    async def _async_pool(self) -> AsyncConnectionPool[Any]:
        key = os.getpid(), asyncio.get_running_loop()
        if key not in self._async_pools:
            if not self._name:
                await asyncio.to_thread(self._probe)
            self._async_pools = {k: pool for k, pool in self._async_pools.items() if not k[1].is_closed()}
            fresh: AsyncConnectionPool[Any] = AsyncConnectionPool(
                self._url, kwargs=self._options, open=False, **self._pooling
            )
            self._async_pools.setdefault(key, fresh)
        pool = self._async_pools[key]
        if pool.closed:
            await pool.open()
        return pool

    async def begin(self, transaction: Transaction) -> int:
        return int((await transaction.execute(self._begin))[0][0])

    async def join(self, transaction: Transaction, lock: bool) -> int:
        now, name = (await transaction.query("now"))[0]
        if name != self._name:
            raise InvalidInput(f"That connection is to database {name!r}, not to {self._name!r}.")
        return int(now)

    async def now(self, transaction: Transaction) -> int:
        return int((await transaction.query("now"))[0][0])

    def watch(self, wake: Callable[[], None]) -> Watch:
        return _Notifications(self._url, self._options, self._schema if self._notify and self._direct else None, wake)

    def typed(self, error: Exception) -> StoreError:
        if isinstance(error, PoolTimeout):
            return StoreError(f"No connection to {self.label} came free in time. Raise `pool_size`.", code=UNAVAILABLE)
        cause = getattr(error, "orig", None) or error
        state = getattr(cause, "sqlstate", None) or ""
        lost = isinstance(cause, psycopg.OperationalError | psycopg.InterfaceError) and not state
        passing = lost or (state[:2] in ("08", "25", "40", "53", "55", "57", "58") and state != "25P02")
        first_line = str(cause).strip().partition("\n")[0]  # later lines may quote the data
        return StoreError(f"{self.label}: {first_line}.", code=UNAVAILABLE if passing else None)

    def close(self) -> None:
        _close_pool(self._pools)

    async def aclose(self) -> None:
        if pool := self._async_pools.pop((os.getpid(), asyncio.get_running_loop()), None):
            await pool.close()
        await asyncio.to_thread(self.close)


def _close_pool(pools: dict[int, ConnectionPool[Any]]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close()


class _Notifications(Watch):
    def __init__(self, url: str, options: dict[str, Any], channel: str | None, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._heard, self._closed = threading.Event(), threading.Event()
        if channel:
            arguments = url, options, channel
            threading.Thread(target=self._listen, args=arguments, name="stagework-listener", daemon=True).start()

    def _listen(self, url: str, options: dict[str, Any], channel: str) -> None:
        while not self._closed.is_set():
            with suppress(psycopg.Error), psycopg.connect(url, **options) as connection:
                connection.execute(f'listen "{channel}"')
                self._hear()  # whatever was committed while nobody listened
                while not self._closed.is_set():
                    for _ in connection.notifies(timeout=0.5):
                        self._hear()
            self._closed.wait(0.5)

    def _hear(self) -> None:
        if not self._heard.is_set():
            self._heard.set()
            self._wake()

    def changed(self) -> bool:
        if heard := self._heard.is_set():
            self._heard.clear()
        return heard

    def pause(self) -> float:
        return float("inf")

    def close(self) -> None:
        self._closed.set()
