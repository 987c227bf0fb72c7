"""SQLite: one writer at a time, in WAL mode, with every commit synced."""

import asyncio
import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from stagework.errors import InvalidInput, StoreError
from stagework.store.database import CREATE_FORMAT, ENDED_EARLY, UNAVAILABLE, Database, Session, Watch, driver_error
from stagework.store.dialects import Query, SQLiteDialect
from stagework.store.sqlite.checkpoints import Checkpoints
from stagework.store.sqlite.commits import Commits
from stagework.store.sqlite.connections import Connections, OwnSession
from stagework.store.sqlite.sessions import error_kind, run

PASSING = {"LOCKED", "FULL", "IOERR", "NOMEM", "PROTOCOL"}
OLDEST = (3, 38)  # RETURNING, and JSON functions and operators built in

# A transaction that reads first cannot wait for the lock later: it fails if anyone has written meanwhile.
_TAKE_WRITE_LOCK = Query("delete from {t}format where 0")


class SQLite(Database):
    single_writer = True

    def __init__(self, path: str, timeout: float) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}. Stagework needs 3.38 or later.")
        if path in ("", ":memory:"):  # a file, so that threads and workers share it
            folder, owner = tempfile.mkdtemp(prefix="stagework-"), os.getpid()
            weakref.finalize(self, lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)
            path = f"{folder}/stagework.db"
        self.path = Path(path).expanduser().absolute()
        self._connections = Connections(self.path, timeout)
        self._checkpoints = Checkpoints(self._connections)
        super().__init__(SQLiteDialect(), str(self.path))

    def may_exist(self) -> bool:
        return os.path.exists(self.path)  # noqa: PTH110 - Path.exists raises for a folder that we may not search

    def is_locked_for_writing(self) -> bool:
        connection = self._connections.borrow(write=False)
        try:
            run(connection, "begin immediate")
            run(connection, "rollback")
        except sqlite3.OperationalError:
            return True
        finally:
            self._connections.give_back(connection, write=False)
        return False

    async def connect(self, write: bool, awaits: bool) -> Session:
        return OwnSession(self._connections.borrow(write), self._connections, write)

    async def begin(self, session: Session, tables: bool) -> None:
        self._checkpoints.before_write(session.connection)
        await session.execute("begin immediate")

    async def recognise(self, session: Session, write: bool) -> None:
        self._connections.files.require_same_database()
        file = (await session.execute("pragma database_list"))[0][2]  # the pragma itself starts no read
        if not (file and self.may_exist() and self.path.samefile(file)):
            raise InvalidInput(f"That connection is to {file or 'a database in memory'}, not to {self.label}.")
        if write and not session.awaits:
            await self._shorten_log(session)

    async def _shorten_log(self, caller: Session) -> None:
        """Bound the log for an application that has turned its own checkpoints off, and lends us every connection."""
        if self._checkpoints.is_overdue() and not await caller.in_transaction():
            connection = self._connections.borrow(write=False)
            try:
                self._checkpoints.shorten(connection)
            finally:
                self._connections.give_back(connection, write=False)

    async def join(self, session: Session, tables: bool, *, ours: bool) -> None:
        try:
            await session.execute(self.dialect.query(_TAKE_WRITE_LOCK))
        except Exception as error:
            if tables or error_kind(driver_error(error)) != "ERROR":
                raise
            # There is no table yet, and creating one takes the lock too.
            await session.execute(self.dialect.query(CREATE_FORMAT))

    async def now(self, session: Session) -> int:
        return time.time_ns() // 1000

    def watch(self, wake: Callable[[], None], topic: str = "") -> Watch:
        return Commits(self._connections, None if topic else wake)  # the feed's readers poll

    def typed(self, error: Exception) -> StoreError:
        cause = driver_error(error)
        match error_kind(cause):
            case "BUSY":  # on the caller's connection, since ours wait for themselves
                remedy = "Roll back and try again. A transaction that reads first should start with BEGIN IMMEDIATE."
                return StoreError(
                    f"Another connection is writing, or wrote, to {self.label}. {remedy}", code=UNAVAILABLE
                )
            case "NOTADB":
                return StoreError(f"{self.label} is not a SQLite database. Name another file.", code="not-a-database")
            case "CANTOPEN" if os.path.isdir(self.path):  # noqa: PTH112
                return StoreError(f"{self.label} is a folder. Name a file.", code="not-a-database")
            case "CANTOPEN":
                remedy = "Check that its folder exists, and that you may write to both."
                return StoreError(f"Cannot open {self.label}. {remedy}", code=UNAVAILABLE)
            case "READONLY":
                remedy = "Stagework must be able to write to the file and its folder."
                return StoreError(f"{self.label} is read-only. {remedy}", code=UNAVAILABLE)
            case "ERROR" if str(cause).startswith("no such savepoint"):
                return StoreError(ENDED_EARLY)
            case kind:
                message = f"SQLite, on {self.label}: {str(cause).rstrip('.')}."
                return StoreError(message, code=UNAVAILABLE if kind in PASSING else None)

    def close(self) -> None:
        self._connections.close()

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)  # the last connection to close syncs the file
