"""Our own connections to a file: any number that read, and one that writes."""

import logging
import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stagework.errors import StoreError
from stagework.store.batches import Row
from stagework.store.database import UNAVAILABLE, refuse_to_end
from stagework.store.dialects import Params, Statement
from stagework.store.sqlite.files import Files, Identity
from stagework.store.sqlite.sessions import SQLiteSession, error_kind, run
from stagework.store.transaction import enclosing

log = logging.getLogger("stagework.store")

LOG_LIMIT = 16 << 20  # bytes, to which a longer write-ahead log is cut back when it starts over
# Any connection may come to make a checkpoint, which must be as durable as the commits that it copies.
SETTINGS = ("synchronous = full", "fullfsync = on", "wal_autocheckpoint = 0")
WRITER_SETTINGS = (
    *SETTINGS,
    "foreign_keys = on",
    "cache_size = -16000",
    "secure_delete = fast",
    f"journal_size_limit = {LOG_LIMIT}",
)
PASS_YOURS = "If that is your own open transaction, pass it as `connection=`."
PATIENCE = 2  # seconds of waiting for a lock, after which the log says so
FORK_WAIT = 5  # seconds for which a fork waits for the calls in progress


class OwnConnection(sqlite3.Connection):
    """A connection that user code may be lent, and so cannot commit."""

    commit = rollback = executescript = __enter__ = refuse_to_end
    log_files: tuple[Identity, Identity]  # the -wal and -shm files that it has open


class OwnSession(SQLiteSession):
    def __init__(self, connection: OwnConnection, source: "Connections", write: bool) -> None:
        self.connection, self._source, self._write = connection, source, write

    async def execute(self, sql: str, params: Params = None) -> list[Row]:
        if self.connection.in_transaction:
            return run(self.connection, sql, params)
        return self._source.insist(self.connection, sql, params)

    async def write_all(self, statements: Iterable[Statement]) -> None:
        for sql, params in statements:
            run(self.connection, sql, params)

    async def end(self, commit: bool) -> None:
        await super().end(commit)
        if commit:  # a commit is acknowledged only if it went to files that others can find
            self._source.files.require_unchanged(self.connection.log_files)

    def cancel(self) -> None:
        self.connection.interrupt()

    async def release(self) -> None:
        self._source.give_back(self.connection, self._write)


class Connections:
    def __init__(self, path: Path, timeout: float) -> None:
        self._path, self._timeout = path, timeout
        self.files = Files(path)
        self._idle: dict[bool, list[OwnConnection]] = {False: [], True: []}  # by whether they write
        self._lent = 0
        self._gate = threading.Condition()
        self._write_lock = threading.Lock()
        self._forks: set[int] = set()  # the threads that are about to fork
        self._inherited = False  # whether this process was forked with a connection open
        weakref.finalize(self, _close_all, self._idle)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=_weakly(self._before_fork),
                after_in_parent=_weakly(self._after_fork),
                after_in_child=_weakly(self._start_afresh),
            )

    def borrow(self, write: bool) -> OwnConnection:
        if self._inherited:
            remedy = "Fork outside the engine's transactions, or start processes with 'spawn'."
            raise StoreError(f"This process was forked in the middle of a transaction on {self._path}. {remedy}")
        self.files.require_none_lost()
        if write and not self._write_lock.acquire(timeout=self._timeout):
            raise self._busy()
        with self._gate:
            while self._forks and not enclosing():  # a fork waits for the enclosing transaction, which waits for us
                self._gate.wait()
            self._lent += 1
            if idle := self._idle[write]:
                return idle.pop()
        try:
            return self._open(write)
        except BaseException:
            self.give_back(None, write)
            raise

    @contextmanager
    def spare(self) -> Iterator[OwnConnection]:
        """A second connection for a thread that has borrowed one. It does not wait for a fork, which waits for us."""
        with self._gate:
            idle = self._idle[False].pop() if self._idle[False] else None
        connection = idle or self._open(write=False)
        try:
            yield connection
        finally:
            with self._gate:
                self._idle[False].append(connection)

    def give_back(self, connection: OwnConnection | None, write: bool) -> None:
        with self._gate, suppress(sqlite3.ProgrammingError):  # user code has closed it
            self._lent -= 1
            if self._forks:
                self._gate.notify_all()
            if connection and connection.in_transaction:  # not even a rollback worked
                connection.close()
            elif connection:
                self._idle[write].append(connection)
        if write:
            self._write_lock.release()

    def _open(self, write: bool) -> OwnConnection:
        self.files.require_same_database()  # or SQLite would create another
        connection = sqlite3.connect(
            self._path, timeout=0, isolation_level=None, check_same_thread=False, factory=OwnConnection
        )
        try:
            if write and self.insist(connection, "pragma journal_mode = wal") != [("wal",)]:
                raise StoreError(f"{self._path} cannot use write-ahead logging. Keep it on a local disk.")
            for setting in WRITER_SETTINGS if write else SETTINGS:
                self.insist(connection, f"pragma {setting}")
            self.insist(connection, "pragma schema_version")  # the first read opens the log
            connection.log_files = self.files.log_files()
            self.files.require_same_database()  # which notes a file that we have just created
        except BaseException:
            connection.close()
            raise
        return connection

    def insist(self, connection: sqlite3.Connection, sql: str, params: Params = None) -> list[Row]:
        """Run a statement, and try again while another connection has the lock.

        SQLite's own busy handler sleeps up to 100 ms at a time, and misses the gaps in a busy worker's commits.
        """
        began, warned = time.monotonic(), False
        while True:
            try:
                return run(connection, sql, params)
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - began
                if error_kind(error) != "BUSY":
                    raise
                if waited > self._timeout:
                    raise self._busy() from error
            if waited > PATIENCE and not warned:
                log.warning("Waiting for another connection to unlock %s. %s", self._path, PASS_YOURS)
                warned = True
            time.sleep(_pause(waited))

    def _busy(self) -> StoreError:
        message = f"Another connection kept {self._path} locked for {self._timeout:g} s. {PASS_YOURS}"
        return StoreError(message, code=UNAVAILABLE)

    def close(self) -> None:
        with self._gate:
            _close_all(self._idle)
            self.files.forget()

    def _before_fork(self) -> None:
        """SQLite's locks do not survive a fork, and a child that inherits an open file can lose its commits."""
        self._gate.acquire()
        self._forks.add(threading.get_ident())
        self._gate.wait_for(lambda: not self._lent, timeout=0 if enclosing() else FORK_WAIT)
        _close_all(self._idle)

    def _after_fork(self) -> None:
        if threading.get_ident() in self._forks:  # else we were made while the fork was under way
            self._forks.remove(threading.get_ident())
            self._gate.notify_all()
            self._gate.release()

    def _start_afresh(self) -> None:
        self._gate, self._write_lock = threading.Condition(), threading.Lock()
        self._forks = set()
        self._inherited = self._lent > 0 or any(self._idle.values())


def _pause(waited: float) -> float:
    """Seconds until the next try for a lock: short at first, and uneven so that rivals do not keep colliding."""
    longest = 0.0003 if waited < 0.05 else 0.001 if waited < PATIENCE else 0.02
    return random.uniform(0.5, 1) * longest


def _weakly(method: Callable[[], None]) -> Callable[[], None]:
    """A fork hook cannot be removed, so it must not keep its object alive."""
    reference = weakref.WeakMethod(method)

    def hook() -> None:
        if alive := reference():
            alive()

    return hook


def _close_all(idle: dict[bool, list[OwnConnection]]) -> None:
    for connections in idle.values():
        while connections:
            connections.pop().close()
