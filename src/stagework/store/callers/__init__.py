"""A caller's own connection as a session. An adapter only executes SQL, and opens transactions and savepoints."""

import sqlite3
import sys
from typing import Any

from stagework.errors import InvalidInput
from stagework.store.database import LENT, Session
from stagework.store.sqlite.sessions import SQLiteSession


def adapt(connection: Any) -> Session:
    if isinstance(connection, sqlite3.Connection):
        return SQLiteSession(connection)
    if _is_a(connection, "psycopg", "Connection", "AsyncConnection"):
        from stagework.store.postgres.sessions import CallersSession

        return CallersSession(connection)
    if _is_a(connection, "sqlalchemy.orm", "scoped_session"):
        return adapt(connection())
    if _is_a(connection, "sqlalchemy.ext.asyncio", "async_scoped_session"):
        return adapt(connection())
    if _is_a(connection, "sqlalchemy.orm", "Session") and (lent := connection.info.get(LENT)):
        connection.flush()
        return adapt(lent)
    awaits = _is_a(connection, "sqlalchemy.ext.asyncio", "AsyncConnection", "AsyncSession")
    if awaits or _is_a(connection, "sqlalchemy.engine", "Connection") or _is_a(connection, "sqlalchemy.orm", "Session"):
        from stagework.store.callers.sqlalchemy import SQLAlchemySession

        return SQLAlchemySession(connection, awaits)
    if "django.db" in sys.modules and hasattr(connection, "in_atomic_block"):
        from stagework.store.callers.django import DjangoSession

        return DjangoSession(connection)
    raise InvalidInput(
        "`connection=` takes a sqlite3, psycopg 3 or Django connection, or a SQLAlchemy session or connection, "
        f"not {type(connection).__module__}.{type(connection).__name__}."
    )


def _is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance` without importing: an object cannot be of a library that is not loaded."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))
