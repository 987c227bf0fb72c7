"""SQLite: one writer at a time, in WAL mode, with every commit synced."""

import os
import random
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stagework.errors import InvalidInput, StoreError
from stagework.store.batches import Row
from stagework.store.database import UNAVAILABLE, Database, Session, Watch
from stagework.store.dialects import SQLiteDialect
from stagework.store.transaction import Transaction

PASSING = {"BUSY", "LOCKED", "FULL", "IOERR", "NOMEM", "PROTOCOL", "READONLY", "CANTOPEN"}
OLDEST = (3, 38)  # RETURNING, and JSON functions and operators built in


def run(connection: sqlite3.Connection, sql: str, params: dict[str, Any] | list[Row] | None) -> list[Row]:
    cursor = connection.cursor()
    cursor.row_factory = None
    if isinstance(params, list):
        cursor.executemany(sql, params)
        return []
    return cursor.execute(sql, params or ()).fetchall()


async def begin_on(session: Session, driver: Any) -> bool:
    """Open a transaction on a caller's sqlite3 or aiosqlite connection: a savepoint alone would commit on release."""
    if driver.in_transaction:
        return False
    await session.execute("begin immediate")
    return driver.isolation_level is None or getattr(driver, "autocommit", None) is True


class SQLiteSession(Session):
    dialect = "sqlite"

    def __init__(self, connection: sqlite3.Connection, give_back: Callable[[sqlite3.Connection], None] | None = None):
        self.connection, self._give_back = connection, give_back

    async def execute(self, sql: str, params: dict[str, Any] | list[Row] | None = None) -> list[Row]:
        return run(self.connection, sql, params)

    async def begin(self) -> bool:
        return await begin_on(self, self.connection)

    async def release(self) -> None:
        if self._give_back:
            self._give_back(self.connection)


class SQLite(Database):
    single_writer = True

    def __init__(self, path: str, timeout: float) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}. Stagework needs 3.38 or later.")
        if path in ("", ":memory:"):  # a file, so that threads and workers share it
            folder, owner = tempfile.mkdtemp(prefix="stagework-"), os.getpid()
            weakref.finalize(self, lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)
            path = f"{folder}/stagework.db"
        self.dialect = SQLiteDialect()
        self.path = Path(path).expanduser().absolute()
        self.label = str(self.path)
        self._timeout = timeout
        self._writer: sqlite3.Connection | None = None
        self._idle: list[sqlite3.Connection] = []
        self._reset()
        if hasattr(os, "register_at_fork"):
            me = weakref.ref(self)

            def hook(name: str) -> Callable[[], None]:
                return lambda: getattr(me(), name, lambda: None)()

            os.register_at_fork(before=hook("_freeze"), after_in_parent=hook("_thaw"), after_in_child=hook("_reset"))
        weakref.finalize(self, _close_all, self._idle)

    def _reset(self) -> None:
        self._gate = threading.Condition(threading.RLock())
        self._write_lock = threading.Lock()
        self._writing_thread: int | None = None
        self._lent = 0
        self._writer = None

    def _freeze(self) -> None:
        """SQLite's locks do not survive a fork, and a child that inherits an open file can lose its commits."""
        self._gate.acquire()
        self._gate.wait_for(lambda: not self._lent, timeout=0 if self._writing_thread == threading.get_ident() else 5)
        self.close()

    def _thaw(self) -> None:
        self._gate.release()

    def _open(self, timeout: float) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=timeout, isolation_level=None, check_same_thread=False)

    def borrow(self) -> sqlite3.Connection:
        with self._gate:
            connection = self._idle.pop() if self._idle else self._open(self._timeout)
            self._lent += 1
            return connection

    def give_back(self, connection: sqlite3.Connection) -> None:
        with self._gate:
            self._idle.append(connection)
            self._returned()

    def _returned(self) -> None:
        self._lent -= 1
        if not self._lent:
            self._gate.notify_all()

    async def connect(self, write: bool, awaits: bool) -> Session:
        if not write:
            return SQLiteSession(self.borrow(), self.give_back)
        if self._writing_thread == threading.get_ident():
            raise InvalidInput("This thread is inside another call's transaction. Pass `connection=ctx.connection`.")
        if not self._write_lock.acquire(timeout=self._timeout):
            raise self._busy()
        with self._gate:
            self._lent += 1
        self._writing_thread = threading.get_ident()
        try:
            self._writer = self._writer or self._open_writer()
        except BaseException:
            self._end_write(None)
            raise
        return SQLiteSession(self._writer, self._end_write)

    def _end_write(self, connection: sqlite3.Connection | None) -> None:
        if connection and connection.in_transaction:  # not even a rollback worked
            connection.close()
            self._writer = None
        self._writing_thread = None
        with self._gate:
            self._returned()
        self._write_lock.release()

    def _open_writer(self) -> sqlite3.Connection:
        connection = self._open(0)
        try:
            if self._insist(connection, "pragma journal_mode = wal") != [("wal",)]:
                raise StoreError(f"{self.label} cannot use write-ahead logging. Keep it on a local disk.")
            for setting in ("synchronous = full", "fullfsync = on", "cache_size = -16000", "secure_delete = fast"):
                self._insist(connection, f"pragma {setting}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _insist(self, connection: sqlite3.Connection, sql: str) -> list[Row]:
        """SQLite's own busy handler sleeps up to 100 ms at a time, and misses the gaps in a busy worker's commits."""
        began = time.monotonic()
        while True:
            try:
                return connection.execute(sql).fetchall()
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - began
                if _kind(error) != "BUSY" or waited > self._timeout:
                    raise
            time.sleep(random.uniform(0.5, 1) * (0.0002 if waited < 0.002 else 0.001 if waited < 2 else 0.02))

    async def begin(self, transaction: Transaction) -> int:
        self._insist(transaction.session.connection, "begin immediate")
        return time.time_ns() // 1000

    async def join(self, transaction: Transaction, lock: bool) -> int:
        file = (await transaction.execute("pragma database_list"))[0][2]  # the pragma itself starts no read
        if not (file and self.path.exists() and self.path.samefile(file)):
            raise InvalidInput(f"That connection is to {file or 'a database in memory'}, not to {self.label}.")
        if lock:
            await transaction.query("take_write_lock")
        return time.time_ns() // 1000

    async def now(self, transaction: Transaction) -> int:
        return time.time_ns() // 1000

    def watch(self, wake: Callable[[], None]) -> Watch:
        return _Commits(self)

    def _busy(self) -> StoreError:
        remedy = "If that is your own open transaction, pass it as `connection=`."
        message = f"Another connection kept {self.label} locked for writing (we wait {self._timeout:g} s). {remedy}"
        return StoreError(message, code=UNAVAILABLE)

    def typed(self, error: Exception) -> StoreError:
        kind = _kind(getattr(error, "orig", None) or error)
        if kind == "BUSY":
            return self._busy()
        if kind == "NOTADB":
            return StoreError(f"{self.label} is not a SQLite database. Name another file.", code="not-a-database")
        if kind == "CANTOPEN":
            return StoreError(
                f"Cannot open {self.label}. Check that its folder exists and is writable.", code=UNAVAILABLE
            )
        return StoreError(
            f"SQLite, on {self.label}: {getattr(error, 'orig', error)}.", code=UNAVAILABLE if kind in PASSING else None
        )

    def close(self) -> None:
        with self._gate:
            _close_all(self._idle)
            if self._writer and self._write_lock.acquire(blocking=False):
                self._writer.close()
                self._writer = None
                self._write_lock.release()


def _close_all(connections: list[sqlite3.Connection]) -> None:
    while connections:
        connections.pop().close()


def _kind(error: object) -> str:
    return str(getattr(error, "sqlite_errorname", "_").split("_")[1])


class _Commits(Watch):
    """Polls `data_version`, which takes no write lock: very often just after a commit, and seldom when quiet."""

    def __init__(self, database: SQLite) -> None:
        self._database = database
        self._seen: dict[sqlite3.Connection, Row] = {}  # the number means something only to the connection that gave it
        self._changed_at = time.monotonic()

    def changed(self) -> bool:
        with suppress(sqlite3.Error):  # the next real read reports it
            connection = self._database.borrow()
            try:
                version = connection.execute("pragma data_version").fetchone()
            finally:
                self._database.give_back(connection)
            if self._seen.get(connection) != version:
                self._seen, self._changed_at = {connection: version}, time.monotonic()
                return True
        return False

    def pause(self) -> float:
        return 0.0005 if time.monotonic() - self._changed_at < 0.5 else 0.025

    def close(self) -> None:
        self._seen.clear()
