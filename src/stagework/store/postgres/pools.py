"""Our own connections: a pool for each process, and for each event loop in it."""

import asyncio
import os
import time
import weakref
from contextlib import nullcontext, suppress
from typing import Any

import psycopg
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolClosed, PoolTimeout

from stagework.store.crowds import Crowd
from stagework.store.database import Session
from stagework.store.postgres.pipeline import Pipeline
from stagework.store.postgres.sessions import AsyncGuarded, AsyncObserved, Guarded, Observed, OwnSession

GLANCE = 1  # seconds of waiting for a connection, after which we ask whether the server is gone

Loop = asyncio.AbstractEventLoop | None  # None for blocking calls


class Server:
    """What a plain connection finds out. It fails at once and says why, where a pool only times out."""

    def __init__(self, parameters: dict[str, Any], identify: str) -> None:
        self.parameters, self._identify = parameters, identify
        self.identity: str | None = None
        self.direct = False
        self._crowd = Crowd()

    def _probe(self) -> None:
        with psycopg.connect(**self.parameters, autocommit=True) as connection:
            _, pid, identity, *_ = connection.execute(self._identify).fetchall()[0]
            self.direct = pid == connection.info.backend_pid  # a pooler makes up its own
            self.identity = identity

    async def probe(self, awaits: bool) -> None:
        if not awaits:
            return self._probe()
        return await self._crowd.share("probe", lambda: asyncio.to_thread(self._probe))


class Pools:
    def __init__(self, server: Server, size: int, timeout: float) -> None:
        self._server, self._size, self._timeout = server, size, timeout
        # By process too: a child must neither use nor close the sockets that it inherited.
        self._pools: dict[tuple[int, Loop], _Pool] = {}
        weakref.finalize(self, _close_all, self._pools)

    async def connect(self, awaits: bool) -> Session:
        key = os.getpid(), asyncio.get_running_loop() if awaits else None
        while True:
            if key not in self._pools:
                await self._server.probe(awaits)
            with suppress(PoolClosed):  # another thread may close the engine
                return await (self._pools.get(key) or self._add(key)).connect(self._timeout)

    def _add(self, key: tuple[int, Loop]) -> "_Pool":
        _close_all(self._pools, only_dead=True)
        return self._pools.setdefault(key, _Pool(self._server, self._size, key[1]))

    def close(self) -> None:
        _close_all(self._pools)

    async def aclose(self) -> None:
        if pool := self._pools.pop((os.getpid(), asyncio.get_running_loop()), None):
            await pool.pool.close()
        await asyncio.to_thread(self.close)


class _Pool:
    def __init__(self, server: Server, size: int, loop: Loop) -> None:
        self.loop, self._server = loop, server
        self._served_at = 0.0
        # The pool's own queue is slow when long, and our glances would shuffle it.
        self._door = asyncio.Semaphore(size) if loop else nullcontext()
        self._connections = connections = weakref.WeakSet[Any]()

        def equip(connection: Any) -> None:
            # Behind a pooler nothing may be prepared: the next transaction is on another server.
            connection.ours = Pipeline(connection, prepares=server.direct)

        async def remember(connection: Any) -> None:
            equip(connection)
            connections.add(connection)

        # If psycopg prepared the application's statements, it would discard ours along with them.
        options = {**server.parameters, "autocommit": True, "prepare_threshold": None}
        options["cursor_factory"] = AsyncObserved if loop else Observed
        # A pool that gives up at once has no back-off to sit out when the server returns.
        common: dict[str, Any] = {"kwargs": options, "min_size": 1, "max_size": size, "reconnect_timeout": 0}
        self.pool: Any = (
            AsyncConnectionPool(connection_class=AsyncGuarded, configure=remember, open=False, **common)
            if loop
            else ConnectionPool(connection_class=Guarded, configure=equip, open=False, **common)
        )

    async def connect(self, timeout: float) -> Session:
        """Waits for as long as the queue moves."""
        began = time.monotonic()
        async with self._door:
            while time.monotonic() < max(began, self._served_at) + timeout:
                if not self.pool.get_stats()["pool_size"]:  # it lost every connection, and could not make another
                    await self._server.probe(self.loop is not None)
                with suppress(PoolTimeout):
                    session = await self._glance()
                    self._served_at = time.monotonic()
                    return session
        raise PoolTimeout

    async def _glance(self) -> Session:
        if self.loop is None:
            if self.pool.closed:
                self.pool.open()
            return OwnSession(self.pool.getconn(GLANCE), self.pool)
        if self.pool.closed:
            await self.pool.open()
        return OwnSession(await self.pool.getconn(GLANCE), self.pool)

    def close(self) -> None:
        """From any thread."""
        if self.loop is None:
            self.pool.close()
        elif self.loop.is_running():
            asyncio.run_coroutine_threadsafe(self.pool.close(), self.loop)
        else:  # its tasks have ended with the loop, and only the sockets are left
            for connection in list(self._connections):
                connection.pgconn.finish()


def _close_all(pools: dict[tuple[int, Loop], _Pool], only_dead: bool = False) -> None:
    for pid, loop in list(pools):
        wanted = pid == os.getpid() and (not only_dead or (loop and loop.is_closed()))
        if wanted and (pool := pools.pop((pid, loop), None)):
            pool.close()
