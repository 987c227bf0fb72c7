"""When the write-ahead log is copied into the database, so that it can start over.

SQLite's own checkpoints let other writers in, and a log that is written to meanwhile cannot start over. Under two busy
processes it then grows without end. So each of our writers looks first, and waits for a log that is too long.
"""

import os
import sqlite3
import time
from contextlib import suppress

from stagework.store.sqlite.sessions import run

LIMIT = 16 << 20  # bytes, to which a longer log is cut back when it starts over
FEWEST_WRITES, SHORTEST_GAP = 32, 0.1  # and seconds, between checkpoints below the limit
PATIENCE = 0.1  # seconds


class Checkpoints:
    def __init__(self) -> None:
        self._log = ""
        self._size = self._writes = 0
        self._allowed, self._rested_at = LIMIT, 0.0

    def before_write(self, connection: sqlite3.Connection) -> None:
        self._writes += 1
        with suppress(OSError, sqlite3.Error):  # if it matters, the write says why
            self._log = self._log or run(connection, "pragma database_list")[0][2] + "-wal"  # past any symbolic link
            former, self._size = self._size, _length(self._log)
            if self._size <= LIMIT:
                self._allowed = LIMIT
            if self._size > self._allowed:
                if not self._restart(connection, PATIENCE):
                    self._allowed = self._size + LIMIT  # a long read is in the way, and must not slow every write
            elif self._size > former and self._writes >= FEWEST_WRITES and time.monotonic() >= self._rested_at:
                self._restart(connection, 0)  # a commit that lengthens the file takes twice as long to sync

    def _restart(self, connection: sqlite3.Connection, patience: float) -> bool:
        self._writes, self._rested_at = 0, time.monotonic() + SHORTEST_GAP
        until = time.monotonic() + patience
        while run(connection, "pragma wal_checkpoint(restart)")[0][0]:
            if time.monotonic() >= until:
                return False
            time.sleep(0.0005)
        return True


def _length(path: str) -> int:
    """After a `stat`, Linux stamps the next write finely, which slows its commit by a tenth.

    Closing a file drops the process's locks on it, but SQLite keeps none on the log.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.lseek(descriptor, 0, os.SEEK_END)
    finally:
        os.close(descriptor)
