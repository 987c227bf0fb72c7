"""Learning that another connection has committed, which SQLite does not announce.

`data_version` tells, and takes no write lock. A worker that has work reads it very often. One that is idle cannot
afford to, so on Linux it has the kernel say when the log is written, and elsewhere it reads less often.
"""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf

from stagework.errors import StoreError
from stagework.store.batches import Row
from stagework.store.database import Watch
from stagework.store.sqlite.connections import Connections
from stagework.store.sqlite.sessions import run

OFTEN, SELDOM = 0.0005, 0.035  # seconds between looks
LATELY = 0.5  # seconds after a commit, in which another is likely
SYNC = 0.02  # seconds after a write to the log, within which its commit usually shows
WRITES_HEARD, BURST = (
    10,
    5,
)  # a second, and at once. A database that is busy with other work costs an idle worker no more


class Commits(Watch):
    def __init__(self, connections: Connections, wake: Callable[[], None] | None) -> None:
        """Without `wake`, it only polls."""
        self._connections, self._wake = connections, wake
        self._seen: tuple[sqlite3.Connection, list[Row]] | None = None  # each connection counts for itself
        self._changed_at = self._written_at = time.monotonic() - SYNC
        self._is_listening = False
        self._closed = threading.Event()

    def changed(self) -> bool:
        with suppress(sqlite3.Error, StoreError):  # the next real read reports it
            connection = self._connections.borrow(write=False)
            try:
                seen = connection, run(connection, "pragma data_version")
            finally:
                self._connections.give_back(connection, write=False)
            if self._seen != seen:
                self._seen, self._changed_at = seen, time.monotonic()
                return True
        return False

    def pause(self, *, is_idle: bool = False) -> float:
        moment, written_at = time.monotonic(), self._written_at
        if self._changed_at < written_at and moment - written_at < SYNC:
            return OFTEN / 4
        if moment - self._changed_at < LATELY and not is_idle:
            return OFTEN
        if wake := self._wake:  # not before now, since many workers stop before they are ever idle
            self._wake = None
            with suppress(RuntimeError):  # the system has no more threads
                threading.Thread(target=self._listen, args=[wake], name="stagework-commits", daemon=True).start()
        return inf if self._is_listening and moment - max(self._changed_at, written_at) > LATELY else SELDOM

    def _listen(self, wake: Callable[[], None]) -> None:
        """The library is there only on Linux, and the kernel limits each user's watches. Polling goes on without."""
        with suppress(ImportError, OSError):
            from inotify_simple import INotify, flags  # type: ignore[import-untyped]

            with INotify() as kernel:
                allowed_at = -inf
                while not self._closed.wait(max(allowed_at - time.monotonic(), 4 * OFTEN)):
                    # One write at a time, so that we do not hear of every page. The log may be a new file by now.
                    try:
                        kernel.add_watch(self._connections.files.log, flags.MODIFY | flags.ONESHOT)
                    except FileNotFoundError:  # as while a fork has closed every connection
                        self._is_listening, allowed_at = False, time.monotonic() + LATELY
                        continue
                    self._is_listening = True
                    if any(event.mask & flags.MODIFY for event in kernel.read(timeout=1000)):
                        self._written_at = time.monotonic()
                        wake()
                        allowed_at = max(allowed_at, self._written_at - BURST / WRITES_HEARD) + 1 / WRITES_HEARD
        self._is_listening = False

    def close(self) -> None:
        self._seen = None
        self._closed.set()
