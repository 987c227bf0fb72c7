"""A Django connection. Its transactions and savepoints are `atomic` blocks, so the ORM and `on_commit` follow them."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import connections, transaction
from django.utils.connection import ConnectionProxy

from stagework.errors import InvalidInput
from stagework.store.batches import Row
from stagework.store.database import Session
from stagework.store.dialects import Params, pyformat
from stagework.store.sqlite.sessions import run

log = logging.getLogger("stagework.store")


class DjangoSession(Session):
    def __init__(self, connection: Any) -> None:
        with suppress(RuntimeError):
            if asyncio.get_running_loop() and not os.environ.get("DJANGO_ALLOW_ASYNC_UNSAFE"):
                remedy = "Call `Engine` inside `sync_to_async`."
                raise InvalidInput(f"Django's connections cannot be used in an event loop. {remedy}")
        self.connection = connections[connection.alias]
        if not isinstance(connection, ConnectionProxy) and connection is not self.connection:
            raise InvalidInput("That Django connection belongs to another thread. Pass `django.db.connection`.")
        self.dialect = self.connection.vendor
        # A thread keeps its connection until a request ends, so a worker's threads would use up Django's pool.
        self._borrows = self.connection.connection is None and bool(
            self.connection.settings_dict["OPTIONS"].get("pool")
        )
        self._blocks: list[transaction.Atomic] = []
        self._hooks: list[Callable[[], object]] = []  # the `on_commit` hooks of a transaction that we have committed

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        self.connection.validate_no_broken_transaction()
        if self.dialect == "sqlite":
            self.connection.ensure_connection()
            return run(self.connection.connection, sql, params)
        with self.connection.cursor() as cursor:
            cursor.execute(pyformat(sql) if params else sql, params)
            return list(cursor.fetchall()) if cursor.description else []

    async def in_transaction(self) -> bool:
        driver = self.connection.connection
        return bool(driver and (driver.in_transaction if self.dialect == "sqlite" else driver.info.transaction_status))

    async def begin(self) -> bool:
        if self.connection.get_autocommit():
            await self.savepoint(for_code=False)  # the outermost block is a transaction
            return True
        if self.dialect == "sqlite" and not await self.in_transaction():
            await self.execute("begin immediate")
        return False

    async def end(self, commit: bool) -> None:
        if not self._blocks:  # a block whose commit failed has rolled back already
            return
        # Django would run the hooks as part of the commit, while the engine still holds the connection.
        hooks, self.connection.run_on_commit = self.connection.run_on_commit, []
        await self.end_savepoint(for_code=False, keep=commit)
        if commit:
            self._hooks = [hook for _, hook, _ in hooks]

    async def release(self) -> None:
        """Run the `on_commit` hooks, and give back a connection that we took from Django's pool.

        The hooks may be several instances', so one that fails does not stop the rest.
        """
        hooks, self._hooks = self._hooks, []
        for hook in hooks:
            try:
                hook()
            except Exception:
                log.exception("An on_commit hook failed. Its transaction is committed.")
        if self._borrows and self.connection.autocommit:  # so never in a transaction
            self.connection.close()

    async def savepoint(self, for_code: bool) -> None:
        block = transaction.atomic(using=self.connection.alias)
        block.__enter__()
        self._blocks.append(block)

    async def end_savepoint(self, for_code: bool, keep: bool) -> None:
        if keep:
            await self.settle()  # else Django would roll back in silence
        if self._blocks:
            self._blocks.pop().__exit__(None if keep else Exception, None, None)

    async def settle(self) -> None:
        self.connection.validate_no_broken_transaction()
