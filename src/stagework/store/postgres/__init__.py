"""PostgreSQL, through psycopg 3 and its pools. Nothing depends on a connection's state, so PgBouncer works."""

import re
from collections.abc import Callable
from typing import Any

from psycopg_pool import PoolTimeout

from stagework.errors import InvalidInput, StoreError
from stagework.store.database import ENDED_EARLY, UNAVAILABLE, Database, Session, Watch
from stagework.store.dialects import PostgresDialect
from stagework.store.postgres.addresses import parameters_of
from stagework.store.postgres.failures import read_failure
from stagework.store.postgres.notifications import Notifications
from stagework.store.postgres.pools import Pools, Server
from stagework.store.transaction import Transaction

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
HURRIED = "50ms"
PASSING = ("08", "25006", "25P03", "25P04", "40", "53", "55P03", "57", "58")  # how such an error's SQLSTATE begins
REMEDIES = {
    "25P02": "An earlier statement failed. Let its error propagate, or run it in a savepoint.",
    "40001": "Run the whole transaction again.",
    "40P01": "Run the whole transaction again.",
    "42501": "Grant this user the right. Tables can also be created by another user, with `stagework db upgrade`.",
    "55P03": "Another transaction holds it. If that is your own, pass it as `connection=`.",
}
MOST_BACKENDS = 1000


def _setting(values: dict[str, str]) -> str:
    """A select list that sets these until the transaction ends."""
    return ", ".join(f"set_config('{name}', '{value}', true)" for name, value in values.items())


class Postgres(Database):
    single_writer = False

    def __init__(self, url: str, schema: str, notify: bool, listen: str, pool_size: int, timeout: int) -> None:
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
            raise InvalidInput(f"The schema {schema!r} must be lower-case letters, digits and underscores.")
        parameters = parameters_of(url)
        label = f"PostgreSQL database {parameters.get('dbname', '')!r} at {parameters.get('host', 'the default host')}"
        super().__init__(PostgresDialect(schema, notify), label)
        self._schema, self._notify, self._listen = schema, notify, parameters_of(listen) if listen else None
        self._server = Server(parameters, self.dialect.query("identify"))
        self._pools = Pools(self._server, pool_size, timeout)
        self._backends: set[int] = set()
        self._lock_timeout = f"{timeout}s"
        settings = {**SETTINGS, "lock_timeout": self._lock_timeout, "idle_in_transaction_session_timeout": FROZEN}
        self.tuning = f"select {_setting(SETTINGS)}"
        self._opening = f"{self.dialect.query('now')}, {_setting(settings)}"
        self._identify = ", ".join([self.dialect.query("identify"), *(f"current_setting('{one}')" for one in SETTINGS)])

    async def connect(self, write: bool, awaits: bool) -> Session:
        return await self._pools.connect(awaits)

    async def begin(self, transaction: Transaction) -> None:
        transaction.post("begin isolation level read committed")
        transaction.opening = transaction.post(self._opening)

    async def recognise(self, transaction: Transaction) -> None:
        [(_, _, identity, *_)] = transaction.opening = await transaction.execute(self._identify)
        if identity != self._server.identity:  # it also changes when the server restarts
            await self._server.probe(transaction.session.awaits)
        if identity != self._server.identity:
            raise InvalidInput(f"That connection is to another database or server than {self.label}.")

    async def join(self, transaction: Transaction) -> None:
        await self.tune(transaction, on=True)

    async def tune(self, transaction: Transaction, on: bool) -> None:
        if on:
            await transaction.execute(self.tuning)
        elif transaction.caller:
            theirs = dict(zip(SETTINGS, transaction.opening[0][3:], strict=True))
            await transaction.execute(f"select {_setting(theirs)}")
        else:
            for name in SETTINGS:
                transaction.post(f"set local {name} to default")
            await transaction.send()

    def hurry(self, transaction: Transaction, on: bool) -> None:
        transaction.post(f"select {_setting({'lock_timeout': HURRIED if on else self._lock_timeout})}")

    async def now(self, transaction: Transaction) -> int:
        if not (transaction.caller or transaction.writable):
            return int((await transaction.query("now"))[0][0])
        if not transaction.opening:
            await transaction.send()
        [(now, backend, *_)] = transaction.opening
        if transaction.writable and transaction.tables and backend not in self._backends:
            await self._tidy(transaction, backend)
        return int(now)

    async def _tidy(self, transaction: Transaction, backend: int) -> None:
        """Each connection adds rows to the tallies, so each takes over those of the connections that have ended."""
        if len(self._backends) >= MOST_BACKENDS:
            self._backends.clear()
        self._backends.add(backend)
        await transaction.query("fold_tallies")

    def watch(self, wake: Callable[[], None]) -> Watch:
        def where() -> dict[str, Any] | None:
            """A pooler would pass our LISTEN on to its next client."""
            own = self._server.parameters if self._server.direct else None
            return (self._listen or own) if self._notify else None

        return Notifications(where, self._schema, wake)

    def typed(self, error: Exception) -> StoreError:
        if isinstance(error, PoolTimeout):
            return StoreError(f"No connection to {self.label} came free in time. Raise `pool_size`.", code=UNAVAILABLE)
        failure = read_failure(error)
        if failure.state in ("25P01", "3B001"):
            return StoreError(ENDED_EARLY)
        passing = failure.disconnected or failure.state.startswith(PASSING)
        message = f"{self.label}: {failure.summary}. {REMEDIES.get(failure.state, '')}".rstrip()
        return StoreError(message, code=UNAVAILABLE if passing else None)

    def close(self) -> None:
        self._pools.close()

    async def aclose(self) -> None:
        await self._pools.aclose()
