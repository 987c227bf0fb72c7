"""Checkpoints: copying the write-ahead log into the database, so that the log can start over.

Before SQLite 3.51.3, a checkpoint that races a commit can lose later commits (sqlite.org/wal.html#walresetbug). No kind
of checkpoint rules that out by itself: even RESTART goes ahead without the write lock if it cannot have it. So one of
our connections holds the write lock while a second makes the checkpoint, and automatic checkpoints are off. The one
that SQLite makes on closing is safe, since it first takes an exclusive lock on the file.

Keeping writers out also bounds the log, which can only start over once all of it has been copied.
"""

import os
import sqlite3
import time
from contextlib import suppress

from stagework.store.sqlite.connections import LOG_LIMIT, Connections
from stagework.store.sqlite.sessions import run

# While the log is below its limit, this many writes and this many seconds pass between two checkpoints.
FEWEST_WRITES = 32
SHORTEST_GAP = 0.1
LOOK_GAP = 0.002  # seconds between two looks at the log's length. It cannot grow much in less
# Seconds for which writers are kept out of a log that is over its limit, so that the reads which still use it can end.
# SQLite does not say whether there are any, so each write that finds the log still too long waits longer.
READER_WAITS = (0.0, 0.002, 0.02, 0.1, 0.1)


class Checkpoints:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._length = 0  # of the log, at the last look
        self._writes = 0  # since the last checkpoint
        self._next_at = self._next_look_at = 0.0
        self._tolerated = LOG_LIMIT
        self._attempts = 0  # to shorten a log that is longer than we tolerate

    def before_write(self, connection: sqlite3.Connection) -> None:
        """Make a checkpoint if one is due. `connection` is ours, and has no transaction open."""
        former_length = self._length
        self._writes += 1
        if (moment := time.monotonic()) < self._next_look_at:
            return
        self._next_look_at = moment + LOOK_GAP
        if self.is_overdue():
            self.shorten(connection)
        elif self._length > former_length and self._writes >= FEWEST_WRITES and moment >= self._next_at:
            self._checkpoint(connection, wait=0)  # a commit that lengthens the file takes twice as long to sync

    def is_overdue(self) -> bool:
        """Whether the log is too long."""
        self._length = _length(self._connections.files.log)
        if self._length <= LOG_LIMIT:
            self._tolerated, self._attempts = LOG_LIMIT, 0
        return self._length > self._tolerated

    def shorten(self, connection: sqlite3.Connection) -> None:
        """Let a log that is too long start over at the next commit."""
        wait = READER_WAITS[self._attempts]
        self._attempts = (self._attempts + 1) % len(READER_WAITS)
        if not self._attempts:  # a long read is in the way, and must not slow every write
            self._tolerated = self._length + LOG_LIMIT
        self._checkpoint(connection, wait)

    def _checkpoint(self, connection: sqlite3.Connection, wait: float) -> None:
        with suppress(sqlite3.Error), self._connections.spare() as copier:  # if an error matters, the write says why
            self._connections.insist(connection, "begin immediate")
            try:
                _copy_log(copier, wait)
            finally:
                run(connection, "rollback")  # only a transaction that begins after the copy can start the log over
        self._writes = 0
        self._next_at = time.monotonic() + SHORTEST_GAP


def _copy_log(connection: sqlite3.Connection, wait: float) -> None:
    """Copy the log once the reads of older commits have ended. Then give the reads of the newest one time to end."""
    deadline = time.monotonic() + wait
    while True:
        [(busy, frames, copied)] = run(connection, "pragma wal_checkpoint(passive)")
        if not busy and copied == frames:
            return time.sleep(wait)
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.0005)


def _length(log: str) -> int:
    """The log's length, found without `stat`: after one, Linux stamps the next write finely, which slows its commit.

    Closing a file drops the process's locks on it, but SQLite keeps none on the log.
    """
    try:
        descriptor = os.open(log, os.O_RDONLY)
    except OSError:
        return 0
    try:
        return os.lseek(descriptor, 0, os.SEEK_END)
    finally:
        os.close(descriptor)
