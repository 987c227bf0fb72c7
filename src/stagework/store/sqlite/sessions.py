"""Running statements on a sqlite3 connection."""

import sqlite3
from types import NoneType
from typing import Any

from stagework.store.batches import Row
from stagework.store.database import Session
from stagework.store.dialects import Params

# sqlite3 looks for an adapter for every None that it binds, and not finding one takes as long as binding five numbers.
# This one gives None back, so it changes nothing else.
sqlite3.adapters.setdefault((NoneType, sqlite3.PrepareProtocol), {}.get)


def run(connection: sqlite3.Connection, sql: str, params: Params = None) -> list[Row]:
    """Run a statement. Its rows are tuples with text, whatever factories the application has set."""
    cursor, text_factory = sqlite3.Cursor(connection), connection.text_factory
    if isinstance(params, list):
        cursor.executemany(sql, params)
        return []
    connection.text_factory = str
    try:
        return cursor.execute(sql, params or ()).fetchall()
    finally:
        connection.text_factory = text_factory


def commits_by_itself(driver: Any) -> bool:
    """Whether a sqlite3 connection leaves transactions to SQLite, which commits each statement."""
    autocommit = getattr(driver, "autocommit", None)  # from Python 3.12; unless it is a bool, the old rule holds
    return autocommit if isinstance(autocommit, bool) else driver.isolation_level is None


def error_kind(error: BaseException) -> str:
    """The primary part of an error's name, such as 'BUSY' for SQLITE_BUSY_SNAPSHOT."""
    return str(getattr(error, "sqlite_errorname", "_").split("_")[1])


class SQLiteSession(Session):
    dialect = "sqlite"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        return run(self.connection, sql, params)

    async def in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    async def begin(self) -> bool:
        if self.connection.in_transaction:
            return False
        await self.execute("begin immediate")  # outside a transaction, a savepoint would commit on release
        return commits_by_itself(self.connection)
