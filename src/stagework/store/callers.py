"""A caller's own connection as a session. An adapter only executes SQL and opens a transaction where none is."""

import sqlite3
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from stagework.errors import InvalidInput
from stagework.store import sqlite
from stagework.store.batches import Row
from stagework.store.database import Session

T = TypeVar("T")
Params = dict[str, Any] | list[Row] | None


def adapt(connection: Any) -> Session:
    if isinstance(connection, sqlite3.Connection):
        return sqlite.SQLiteSession(connection)
    if _is_a(connection, "psycopg", "Connection", "AsyncConnection"):
        from stagework.store.postgres import AsyncPsycopgSession, PsycopgSession

        return (
            AsyncPsycopgSession(connection)
            if _is_a(connection, "psycopg", "AsyncConnection")
            else PsycopgSession(connection)
        )
    if _is_a(connection, "sqlalchemy.orm", "scoped_session") or _is_a(
        connection, "sqlalchemy.ext.asyncio", "async_scoped_session"
    ):
        return adapt(connection())
    if _is_a(connection, "sqlalchemy.engine", "Connection") or _is_a(connection, "sqlalchemy.orm", "Session"):
        return SQLAlchemySession(connection, awaits=False)
    if _is_a(connection, "sqlalchemy.ext.asyncio", "AsyncConnection", "AsyncSession"):
        return SQLAlchemySession(connection, awaits=True)
    if "django.db" in sys.modules and hasattr(connection, "in_atomic_block"):
        return DjangoSession(connection)
    raise InvalidInput(
        "`connection=` takes a sqlite3, psycopg or Django connection, or a SQLAlchemy session or connection, "
        f"not {type(connection).__module__}.{type(connection).__name__}."
    )


def _is_a(value: object, module: str, *names: str) -> bool:
    """Without importing: an object cannot be of a library that is not loaded."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))


class SQLAlchemySession(Session):
    def __init__(self, connection: Any, awaits: bool) -> None:
        self.connection, self.awaits = connection, awaits
        self._is_session = hasattr(connection, "get_bind")
        self.dialect = (connection.get_bind() if self._is_session else connection).dialect.name

    async def _with_connection(self, step: Callable[[Any], T]) -> T:
        def call(target: Any) -> T:
            return step(target.connection() if self._is_session else target)

        result: T = await self.connection.run_sync(call) if self.awaits else call(self.connection)
        return result

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        from sqlalchemy import text

        def step(connection: Any) -> list[Row]:
            portable = params and self.dialect != "sqlite"  # PostgreSQL's drivers each spell parameters their own way
            result = connection.execute(text(sql), params) if portable else connection.exec_driver_sql(sql, params)
            return [tuple(row) for row in result] if result.returns_rows else []

        return await self._with_connection(step)

    async def begin(self) -> bool:
        pooled = await self._with_connection(lambda connection: connection.connection)
        if self.dialect == "sqlite":
            # Makes SQLAlchemy begin first, since a "begin" listener may be what opens the transaction.
            await self.execute("select 1")
            return await sqlite.begin_on(self, pooled.driver_connection)
        if pooled.dbapi_connection.autocommit:
            await self.execute("begin")
            return True
        return False


class DjangoSession(Session):
    def __init__(self, connection: Any) -> None:
        self.connection, self.dialect = connection, connection.vendor
        self._atomic: Any = None

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        self.connection.validate_no_broken_transaction()
        if self.dialect == "sqlite":
            self.connection.ensure_connection()
            return sqlite.run(self.connection.connection, sql, params)
        from stagework.store.postgres import pyformat

        with self.connection.cursor() as cursor:
            cursor.execute(pyformat(sql) if params else sql, params)
            return list(cursor.fetchall()) if cursor.description else []

    async def begin(self) -> bool:
        from django.db import transaction

        if self.connection.get_autocommit():  # through Django, so that an action's code can use the ORM inside it
            self._atomic = transaction.atomic(using=self.connection.alias)
            self._atomic.__enter__()
            return True
        if self.dialect == "sqlite" and not self.connection.connection.in_transaction:
            await self.execute("begin immediate")
        return False

    async def end(self, commit: bool) -> None:
        if atomic := self._atomic:
            self._atomic = None
            atomic.__exit__(None if commit else Exception, None, None)
