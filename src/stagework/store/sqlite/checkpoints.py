"""When the write-ahead log is copied into the database, so that it can start over.

SQLite's own checkpoints let other writers in, and a log that is written to meanwhile cannot start over. Under two busy
processes it then grows without end. Ours keep writers out.
"""

import os
import sqlite3
from contextlib import suppress

from stagework.store.sqlite.sessions import run

LIMIT = 16 << 20  # bytes, to which a longer log is cut back when it starts over
FEWEST_COMMITS = 32  # between checkpoints, below the limit
READER_WAIT = 20  # milliseconds


class Checkpoints:
    def __init__(self) -> None:
        self._log = ""
        self._size = self._commits = 0

    def after_commit(self, connection: sqlite3.Connection) -> None:
        """A commit that lengthens the file takes twice as long to sync, so the log starts over once it has to grow."""
        self._commits += 1
        with suppress(OSError, sqlite3.Error):  # the commit stands, and the next one tries again
            self._log = self._log or run(connection, "pragma database_list")[0][2] + "-wal"  # past any symbolic link
            former, self._size = self._size, os.stat(self._log).st_size  # noqa: PTH116
            if self._size > former and (self._size > LIMIT or self._commits >= FEWEST_COMMITS):
                self._commits = 0
                # A long read must not slow every commit, so readers are waited for once in each LIMIT of growth.
                overgrown = (self._size - 1) // LIMIT > max(former - 1, 0) // LIMIT
                _restart(connection, READER_WAIT if overgrown else 0)


def _restart(connection: sqlite3.Connection, wait: int) -> None:
    run(connection, f"pragma busy_timeout = {wait}")
    try:
        run(connection, "pragma wal_checkpoint(restart)")
    finally:
        run(connection, "pragma busy_timeout = 0")
