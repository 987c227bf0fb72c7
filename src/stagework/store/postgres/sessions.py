"""Running statements on a psycopg connection of the caller's."""

from typing import Any

import psycopg
from psycopg.rows import tuple_row

from stagework.errors import InvalidInput
from stagework.store.batches import Row
from stagework.store.database import Session
from stagework.store.dialects import Params, pyformat


class CallersSession(Session):
    dialect = "postgresql"

    def __init__(self, connection: Any) -> None:
        if connection.pgconn.status == psycopg.pq.ConnStatus.OK and connection.pgconn.pipeline_status:
            raise InvalidInput("That connection is in pipeline mode. Make the call outside the `pipeline()` block.")
        self.connection, self.awaits = connection, isinstance(connection, psycopg.AsyncConnection)
        self.two_phase = bool(connection._tpc)  # psycopg has no public way to ask

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        """Run a statement. Nothing is prepared: our settings, which make a kept plan safe, are not always on here."""
        cursor: Any = (psycopg.AsyncCursor if self.awaits else psycopg.Cursor)(self.connection, row_factory=tuple_row)
        running = cursor.execute(pyformat(sql) if params else sql, params, prepare=False)
        if self.awaits:
            await running
        if cursor.rownumber is None:
            return []
        rows: list[Row] = await cursor.fetchall() if self.awaits else cursor.fetchall()
        return rows

    async def in_transaction(self) -> bool:
        return bool(self.connection.pgconn.transaction_status)

    async def begin(self) -> bool:
        if not self.connection.autocommit or await self.in_transaction():
            return False
        await self.execute("begin")
        return True
