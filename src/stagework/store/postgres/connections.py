"""Our own psycopg connections. User code is lent them, so they refuse to commit, and watch what it does."""

import inspect
import weakref
from collections.abc import Coroutine
from typing import Any

import psycopg

from stagework.store.database import refuse_to_end
from stagework.store.postgres.pipeline import Pipeline

DISCARDS = ("DEALLOCATE ALL", "DISCARD ALL")  # what the server answers on dropping the prepared statements


class OwnCursor(psycopg.Cursor[Any]):
    def execute(self, *arguments: Any, **options: Any) -> Any:
        return _notice_discarding(super().execute(*arguments, **options))


class AsyncOwnCursor(psycopg.AsyncCursor[Any]):
    async def execute(self, *arguments: Any, **options: Any) -> Any:
        return _notice_discarding(await super().execute(*arguments, **options))


def _notice_discarding(cursor: Any) -> Any:
    if cursor.statusmessage in DISCARDS:
        cursor.connection.own_pipeline.forget_prepared()
    return cursor


class _Own(psycopg.BaseConnection[Any]):
    own_pipeline: Pipeline
    generation: int  # the server's, when it was made
    began_read_only: bool
    unreplicated = False  # whether someone has cancelled a commit's wait for the synchronous standby

    def is_read_only(self) -> bool:
        """Whether the server refuses writes, as it last reported, which it does with each answer."""
        reported = self.pgconn.parameter_status
        return reported(b"default_transaction_read_only") == b"on" or reported(b"in_hot_standby") == b"on"

    def hear_notices(self) -> None:
        """Set `unreplicated` when due. The server calls such a commit a success, and only adds a warning."""
        this = weakref.proxy(self)

        def hear(notice: psycopg.errors.Diagnostic) -> None:
            if notice.source_function == "SyncRepWaitForLSN":
                this.unreplicated = True

        self.add_notice_handler(hear)

    def is_stale(self) -> bool:
        """Whether the connection has died, or its server has stopped being the primary."""
        return self.closed or (not self.began_read_only and self.is_read_only())


class OwnConnection(_Own, psycopg.Connection[Any]):
    commit = rollback = __enter__ = refuse_to_end


class AsyncOwnConnection(_Own, psycopg.AsyncConnection[Any]):
    """Code that forgets to await a statement would lose its write in silence, so each statement is noted."""

    commit = rollback = __aenter__ = refuse_to_end

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._statements: list[Coroutine[Any, Any, Any]] = []

    def execute(self, *arguments: Any, **options: Any) -> Any:
        self._statements.append(statement := super().execute(*arguments, **options))
        return statement

    def drop_unawaited(self) -> bool:
        """Close the statements that nobody has awaited. Returns whether there were any."""
        unawaited = [one for one in self._statements if inspect.getcoroutinestate(one) == inspect.CORO_CREATED]
        self._statements.clear()
        for statement in unawaited:
            statement.close()
        return bool(unawaited)
