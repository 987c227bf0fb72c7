"""PostgreSQL, through psycopg 3 and its pools. Nothing depends on a connection's state, so PgBouncer works."""

import re
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from stagework.errors import InvalidInput, StoreError
from stagework.store.database import Contents, Database, Session, Watch
from stagework.store.dialects import PostgresDialect, Query
from stagework.store.postgres import errors
from stagework.store.postgres.addresses import parameters_of
from stagework.store.postgres.notifications import Notifications
from stagework.store.postgres.own_session import OwnSession
from stagework.store.postgres.pools import Pools
from stagework.store.postgres.server import IDENTITY, Server

# Every statement of ours is a handful of index look-ups. Left to itself the planner, seeing a queue that is empty or
# never analysed, picks full scans and keeps them.
SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
FROZEN = "60s"  # after which the server frees the locks of a process that has stopped in mid-transaction
MOST_BACKENDS = 1000
# While a snapshot is open, each update of a row steps over all its earlier versions. So tallies move on to new slots.
WRITES_PER_SLOT, SLOTS_PER_FOLD = 128, 32


def _setting(values: dict[str, str]) -> str:
    """A select list that sets these until the transaction ends."""
    return ", ".join(f"set_config('{name}', '{value}', true)" for name, value in values.items())


_TUNE = f"select {_setting(SETTINGS)}"
_UNTUNE = "select " + ", ".join(f"set_config('{name}', null, true)" for name in SETTINGS)  # null is the default
_NO_CONTENTS = "select null, null"
_NOW = Query("select {now}")
_RECOGNISE = Query(
    f"select {{now}}, pg_backend_pid(), {IDENTITY}, " + ", ".join(f"current_setting('{name}')" for name in SETTINGS)
)
_FOLD_TALLIES = Query("""
    -- Gathers this connection's slots, and those of connections that have ended, into its first. The low 32 bits of
    -- a slot are its connection's. Under an older snapshot this could fail the transaction.
    with ended as (
        delete from {t}tallies where (label, workflow, stage, status, slot) in (
            select label, workflow, stage, status, slot from {t}tallies
            where (slot % 4294967296 not in (select pid from pg_catalog.pg_stat_activity where pid is not null)
                    or slot % 4294967296 = pg_backend_pid() and slot <> pg_backend_pid())
                and current_setting('transaction_isolation') = 'read committed'
            for update skip locked
        ) returning *
    )
    insert into {t}tallies as old (label, workflow, stage, status, slot, instances, stays, stayed_ms)
    select label, workflow, stage, status, pg_backend_pid(), sum(instances), sum(stays), sum(stayed_ms)
    from ended group by label, workflow, stage, status
    on conflict (label, workflow, stage, status, slot) do update set instances = old.instances + excluded.instances,
        stays = old.stays + excluded.stays, stayed_ms = old.stayed_ms + excluded.stayed_ms
    """)


class _Opening(NamedTuple):
    """What the first statements of a transaction have told us."""

    now: int
    backend: int
    contents: Contents | None = None
    callers_settings: dict[str, str] | None = None


class Postgres(Database):
    single_writer = False

    def __init__(self, url: str, schema: str, notify: bool, listen: str, pool_size: int, timeout: int) -> None:
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
            raise InvalidInput(f"The schema {schema!r} must be lower-case letters, digits and underscores.")
        parameters = parameters_of(url)
        label = f"PostgreSQL database {parameters.get('dbname', '')!r} at {parameters.get('host', 'the default host')}"
        super().__init__(PostgresDialect(schema, notify), label)
        self._channel = schema if notify else None
        self._listen = parameters_of(listen) if listen else None
        self._server = Server(parameters)
        self._pools = Pools(self._server, pool_size, timeout)
        self._writes = count(1)
        self.most_writers = max(pool_size // 2, 1)
        self._backends: set[int] = set()  # those that have taken over the tallies of ended connections
        limits = {"lock_timeout": f"{timeout}s", "idle_in_transaction_session_timeout": FROZEN}
        self._opening_columns = self.dialect.expand(f"{{now}}, pg_backend_pid(), {_setting(SETTINGS | limits)}")
        self._missing_limits = ", ".join(  # for our transactions on a caller's connection, whose own limits stay
            f"set_config('{name}', coalesce(nullif(current_setting('{name}'), '0'), '{value}'), true)"
            for name, value in limits.items()
        )

    async def connect(self, write: bool, awaits: bool) -> Session:
        session = OwnSession(self._pools, [(_TUNE, None)], awaits=awaits, reserved=False)
        await session.connect()
        return session

    async def connect_reserved(self, write: bool) -> Session:
        session = OwnSession(self._pools, [(_TUNE, None)], awaits=False, reserved=True)
        await session.connect()
        return session

    async def begin(self, session: Session, tables: bool) -> None:
        assert isinstance(session, OwnSession)
        session.open_with(f"{self._select_contents if tables else _NO_CONTENTS}, {self._opening_columns}")

    async def recognise(self, session: Session, write: bool) -> None:
        [(now, backend, identity, *settings)] = await session.execute(self.dialect.query(_RECOGNISE))
        if identity != self._server.identity:  # it also changes when the server restarts
            await self._server.probe(session.awaits)
        if identity != self._server.identity:
            raise InvalidInput(f"That connection is to another database or server than {self.label}.")
        session.opening = _Opening(now, backend, None, dict(zip(SETTINGS, settings, strict=True)))

    async def join(self, session: Session, tables: bool, *, ours: bool) -> None:
        settings = f"{_setting(SETTINGS)}, {self._missing_limits}" if ours else _setting(SETTINGS)
        [row] = await session.execute(f"{self._select_contents if tables else _NO_CONTENTS}, {settings}")
        session.opening = session.opening._replace(contents=Contents(*row[:2]))

    async def tune(self, session: Session, on: bool) -> None:
        if on:
            await session.execute(_TUNE)
        elif isinstance(session, OwnSession):
            await session.execute(_UNTUNE)
        else:
            await session.execute(f"select {_setting(session.opening.callers_settings)}")

    async def _opening(self, session: Session) -> _Opening:
        if not isinstance(session, OwnSession):
            opening: _Opening = session.opening
            return opening
        await session.begin()
        format, has_definitions, now, backend = session.opening[:4]
        return _Opening(now, backend, Contents(format, has_definitions))

    async def now(self, session: Session) -> int:
        if isinstance(session, OwnSession) and not session.is_writable:
            [(now,)] = await session.execute(self.dialect.query(_NOW))
            return int(now)
        return (await self._opening(session)).now

    async def contents(self, session: Session) -> Contents:
        opening = await self._opening(session)
        assert opening.contents
        if opening.backend not in self._backends:
            await self._fold_tallies(session, opening.backend)
        return opening.contents

    def tally_slot(self) -> int:
        writes = next(self._writes)
        if writes % (WRITES_PER_SLOT * SLOTS_PER_FOLD) == 0:
            self._backends.clear()  # so that each gathers its slots again
        return writes // WRITES_PER_SLOT << 32

    async def _fold_tallies(self, session: Session, backend: int) -> None:
        """Each connection adds rows to the tallies, so each takes over those of the connections that have ended."""
        if len(self._backends) >= MOST_BACKENDS:
            self._backends.clear()
        self._backends.add(backend)
        await session.write(self.dialect.query(_FOLD_TALLIES))

    def watch(self, wake: Callable[[], None], topic: str = "") -> Watch:
        return Notifications(self._server, self._listen, self._channel, topic, wake, self.queue_heads)

    def typed(self, error: Exception) -> StoreError:
        return errors.typed(error, self.label)

    def close(self) -> None:
        self._pools.close()

    async def aclose(self) -> None:
        await self._pools.aclose()
