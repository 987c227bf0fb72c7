"""Sleeping until someone may have committed an event."""

import threading
import time
from contextlib import suppress
from math import inf

from stagework.engine.runtime import Runtime, complete
from stagework.errors import StoreError
from stagework.store import queries

POLL = 0.25  # seconds; notifications are only a hint, and there are none behind a pooler
GAP = 0.002  # the least time between two hints, so that a busy database is looked at in batches
FILE_POLL = 0.008  # between looks at SQLite's count of commits, which take microseconds and no lock
ASKED_FOR = 20  # seconds for which one request has PostgreSQL's writers send notifications


class FeedHints:
    """Hints that the feed may have grown, for one thread, which looks at the tables each time that `wait` returns."""

    def __init__(self, runtime: Runtime, interrupted: threading.Event) -> None:
        """Any thread may set `interrupted`, to end the wait."""
        self._runtime, self._interrupted = runtime, interrupted
        self._watch = runtime.database.watch(interrupted.set, topic="feed")
        self._asked_at = -inf

    def ask(self) -> None:
        """Have writers announce their commits, or go on doing so. That slows them, so call it only before a wait."""
        if not self._runtime.database.single_writer and time.monotonic() - self._asked_at > ASKED_FOR / 2:
            self._asked_at = time.monotonic()
            with suppress(StoreError):  # a role that may only read still has the poll
                complete(self._ask())
            self._interrupted.set()  # a commit since the last look may have gone unannounced

    async def _ask(self) -> None:
        async with await self._runtime.transaction(write=True) as transaction:
            await queries.feed.ask_for_notifications(transaction, ASKED_FOR * 1_000_000)

    def wait(self, seconds: float = POLL) -> None:
        until = time.monotonic() + min(seconds, POLL)
        step = FILE_POLL if self._watch.pause() < inf else POLL
        time.sleep(GAP)
        while not self._watch.changed() and (left := until - time.monotonic()) > 0:
            if self._interrupted.wait(min(left, step)):
                self._watch.changed()
                break
        self._interrupted.clear()

    def close(self) -> None:
        self._watch.close()
