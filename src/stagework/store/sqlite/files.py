"""Noticing that a database's files were deleted or replaced. SQLite would go on writing to the old ones, unseen."""

import os
import time
from pathlib import Path

from stagework.errors import StoreError
from stagework.store.database import UNAVAILABLE

Identity = tuple[int, int] | None  # a file's device and inode, or None if there is no such file
CLOCK_TICK = 20_000_000  # nanoseconds, by which a file's time may lag


class Files:
    """A database, its write-ahead log and the log's index."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        real = os.path.realpath(path)  # SQLite keeps the other two beside the target of a symbolic link
        self.log, self._index = f"{real}-wal", f"{real}-shm"
        self._folder = str(Path(real).parent)
        self._database: Identity = None
        self._folder_checked = 0  # its modification time when we last found the files unchanged
        self._lost: str | None = None  # what was found to be gone

    def require_same_database(self) -> None:
        """Raise unless the path still leads to the file that it first led to."""
        found = _identity(self._path)
        if self._database is None:
            self._database = found
        elif found != self._database:
            raise self._gone(self._path)

    def log_files(self) -> tuple[Identity, Identity]:
        return _identity(self.log), _identity(self._index)

    def require_unchanged(self, log_files: tuple[Identity, Identity]) -> None:
        """Raise unless the database is the same, and the log's files are those that a connection has open.

        This follows every commit, and a `stat` of the log slows the next on Linux. So it looks at the folder first.
        """
        try:
            modified = os.stat(self._folder).st_mtime_ns  # noqa: PTH116
        except OSError:
            raise self._gone(self._folder) from None
        if modified == self._folder_checked:
            return
        is_settled = time.time_ns() - modified > CLOCK_TICK  # else another change could get the same time
        self.require_same_database()
        if self.log_files() != log_files:
            raise self._gone(f"The -wal or -shm file of {self._path}")
        if is_settled:
            self._folder_checked = modified

    def forget(self) -> None:
        """Accept whichever file is there next."""
        self._database = self._lost = None

    def require_none_lost(self) -> None:
        if self._lost:
            raise self._gone(self._lost)

    def _gone(self, name: str) -> StoreError:
        self._lost = name
        remedy = "Stop every process that uses the database, put its files in order, and start them again."
        return StoreError(f"{name} was deleted or replaced while it was in use. {remedy}", code=UNAVAILABLE)


def _identity(path: str) -> Identity:
    try:
        status = os.stat(path)  # noqa: PTH116 - this runs often, and Path.stat is slower
    except OSError:
        return None
    return status.st_dev, status.st_ino
