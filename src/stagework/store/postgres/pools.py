"""Pools of our own connections: one for a process's blocking calls, one for each event loop, and one in reserve."""

import asyncio
import os
import time
import weakref
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolClosed, PoolTimeout

from stagework.store.postgres.addresses import SERVER_KEEPALIVES
from stagework.store.postgres.connections import AsyncOwnConnection, AsyncOwnCursor, OwnConnection, OwnCursor
from stagework.store.postgres.pipeline import Pipeline
from stagework.store.postgres.server import Server

CHECK_INTERVAL = 1  # seconds of waiting for a connection, after which we ask whether the server is gone


class _Key(NamedTuple):
    process: int  # a child must neither use nor close the sockets that it inherited
    loop: asyncio.AbstractEventLoop | None  # None for blocking calls
    reserved: bool


class Pool:
    def __init__(self, server: Server, size: int, timeout: float, loop: asyncio.AbstractEventLoop | None) -> None:
        self.server, self.timeout, self.loop = server, timeout, loop
        self.most_lock_waiters = max(size // 2, 1)
        self.lock_waiters: set[object] = set()  # the sessions that may now be waiting for a lock, on a connection
        self._served_at = 0.0
        # psycopg's own queue is slow when long, and our checks would shuffle it.
        self._queue = asyncio.Semaphore(size) if loop else nullcontext()
        self._connections = weakref.WeakSet[Any]()
        self._pool = _psycopg_pool(server, size, loop is not None, self._connections)

    async def take(self) -> Any:
        """A connection. It waits for as long as the queue moves."""
        began = time.monotonic()
        async with self._queue:
            while time.monotonic() < max(began, self._served_at) + self.timeout:
                if not self._pool.get_stats()["pool_size"]:  # it lost every connection, and could not make another
                    await self.server.probe(self.loop is not None)
                with suppress(PoolTimeout):
                    connection = await self._get()
                    if connection.generation == self.server.generation:
                        self._served_at = time.monotonic()
                        return connection
                    await self.give_back(connection)
        raise PoolTimeout

    async def _get(self) -> Any:
        if self.loop is None:
            if self._pool.closed:
                self._pool.open()
            return self._pool.getconn(CHECK_INTERVAL)
        if self._pool.closed:
            await self._pool.open()
        return await self._pool.getconn(CHECK_INTERVAL)

    async def give_back(self, connection: Any) -> None:
        if connection.generation != self.server.generation:
            connection.pgconn.finish()  # psycopg replaces a closed one
        if self.loop is None:
            self._pool.putconn(connection)
        else:
            connection.drop_unawaited()
            await self._pool.putconn(connection)

    def close(self) -> None:
        """Close the pool, from any thread."""
        if self.loop is None:
            self._pool.close()
        elif self.loop.is_running():
            asyncio.run_coroutine_threadsafe(self._pool.close(), self.loop)
        else:  # its tasks have ended with the loop, and only the sockets are left
            for connection in list(self._connections):
                connection.pgconn.finish()

    async def aclose(self) -> None:
        """Close the pool, on its own loop."""
        await self._pool.close()


def _psycopg_pool(server: Server, size: int, awaits: bool, connections: weakref.WeakSet[Any]) -> Any:
    def options() -> dict[str, Any]:
        # If psycopg prepared the application's statements, it would discard ours along with them.
        ours = {"autocommit": True, "prepare_threshold": None}
        return {**server.parameters, **ours, "cursor_factory": AsyncOwnCursor if awaits else OwnCursor}

    def equip(connection: Any) -> None:
        # Behind a pooler nothing may be prepared or set: the next transaction is on another server connection.
        connection.own_pipeline = Pipeline(connection, prepares=server.direct)
        connection.generation = server.generation
        connection.began_read_only = connection.is_read_only()
        connection.hear_notices()
        server.prefer_host_of(connection)

    def configure(connection: Any) -> None:
        if server.direct:
            connection.execute(SERVER_KEEPALIVES)
        equip(connection)

    async def configure_async(connection: Any) -> None:
        connections.add(connection)
        if server.direct:
            await connection.execute(SERVER_KEEPALIVES)
        equip(connection)

    # A pool that gives up at once has no back-off to sit out when the server returns.
    common: dict[str, Any] = {"kwargs": options, "min_size": 1, "max_size": size, "reconnect_timeout": 0, "open": False}
    if awaits:
        return AsyncConnectionPool(connection_class=AsyncOwnConnection, configure=configure_async, **common)
    return ConnectionPool(connection_class=OwnConnection, configure=configure, **common)


class Pools:
    def __init__(self, server: Server, size: int, timeout: float) -> None:
        self._server, self._size, self._timeout = server, size, timeout
        self._pools: dict[_Key, Pool] = {}
        weakref.finalize(self, _close_all, self._pools)

    async def take(self, *, awaits: bool, reserved: bool) -> tuple[Pool, Any]:
        """A connection, and the pool to give it back to."""
        key = _Key(os.getpid(), asyncio.get_running_loop() if awaits else None, reserved)
        while True:
            if key not in self._pools:
                await self._server.probe(awaits)
            with suppress(PoolClosed):  # another thread may close the engine
                pool = self._pools.get(key) or self._add(key)
                return pool, await pool.take()

    def _add(self, key: _Key) -> Pool:
        _close_all(self._pools, only_ended_loops=True)
        pool = Pool(self._server, 1 if key.reserved else self._size, self._timeout, key.loop)
        return self._pools.setdefault(key, pool)

    def close(self) -> None:
        _close_all(self._pools)

    async def aclose(self) -> None:
        if pool := self._pools.pop(_Key(os.getpid(), asyncio.get_running_loop(), reserved=False), None):
            await pool.aclose()
        await asyncio.to_thread(self.close)


def _close_all(pools: dict[_Key, Pool], only_ended_loops: bool = False) -> None:
    for key in list(pools):
        is_wanted = not only_ended_loops or (key.loop is not None and key.loop.is_closed())
        if is_wanted and key.process == os.getpid() and (pool := pools.pop(key, None)):
            pool.close()
