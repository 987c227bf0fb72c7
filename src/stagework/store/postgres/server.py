"""The server that a URL leads to. With several hosts, or after a failover, that changes while we run."""

import asyncio
from typing import Any

import psycopg

from stagework.store.postgres.addresses import preferring
from stagework.store.single_flight import SingleFlight

# The time of its start tells one server from another, to any user and under any snapshot.
IDENTITY = "current_database() || ' ' || extract(epoch from pg_postmaster_start_time())"


class Server:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self.parameters = parameters
        self.identity: str | None = None
        self.direct = False  # whether no pooler stands between us
        self.generation = 0  # a connection that was made in an earlier one is not used again
        self._probing = SingleFlight()

    async def probe(self, awaits: bool) -> None:
        """Learn about the server on a plain connection, which fails at once and says why. A pool only times out."""
        if awaits:
            await self._probing.run("probe", lambda: asyncio.to_thread(self._probe))
        else:
            self._probe()

    def _probe(self) -> None:
        with psycopg.connect(**self.parameters, autocommit=True) as connection:
            [(backend, identity)] = connection.execute(f"select pg_backend_pid(), {IDENTITY}").fetchall()
            self.direct = backend == connection.info.backend_pid  # a pooler makes up its own
            self.identity = identity
            self.prefer_host_of(connection)

    def prefer_host_of(self, connection: psycopg.BaseConnection[Any]) -> None:
        """Try this host first from now on. One that has vanished would cost each new connection a time-out."""
        self.parameters = preferring(self.parameters, connection.info.host, connection.info.port)

    def retire(self, generation: int) -> None:
        """Give up every connection of a generation in which one has died or turned read-only.

        The rest would mostly prove to be the same, one by one, and behind a broken network each after a long wait.
        """
        self.generation = max(self.generation, generation + 1)
