"""Gathering the calls that arrive while an earlier one is committing, so that they can share the next commit.

The first call of a group leads it: it waits for the group ahead, closes its own, and commits for all. On an idle engine
a call waits for nobody, and its group has one member.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

MOST_MEMBERS = 500
LONGEST_WAIT = 0.05  # seconds, for the group ahead, which may be held up by a lock that is no concern of ours


class _Group(Generic[T]):
    def __init__(self, awaits: bool) -> None:
        self.members: list[T] = []
        self.closed = False
        self.done = asyncio.Event() if awaits else threading.Event()

    async def wait(self, timeout: float | None = None) -> None:
        if isinstance(self.done, threading.Event):
            self.done.wait(timeout)
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.done.wait(), timeout)


class CallGroups(Generic[T]):
    def __init__(self) -> None:
        # By process, since a fork keeps none of the other threads, and by event loop.
        self._locks: dict[int, threading.Lock] = {}
        self._latest: dict[tuple[int, Any], _Group[T]] = {}
        self._tasks: set[asyncio.Future[None]] = set()

    async def join(self, member: T, commit: Callable[[list[T]], Awaitable[None]], *, awaits: bool) -> None:
        """Join a group.

        Returns once the member's group is over. If its leader was cancelled early, `commit` was never called.
        """
        key = os.getpid(), asyncio.get_running_loop() if awaits else None
        lock = self._locks.setdefault(key[0], threading.Lock())
        with lock:
            ahead = self._latest.get(key)
            has_room = ahead is not None and not ahead.closed and len(ahead.members) < MOST_MEMBERS
            group = self._latest[key] = ahead if ahead and has_room else _Group(awaits)
            group.members.append(member)
        if has_room:
            return await group.wait()

        def end(task: asyncio.Future[None] | None = None) -> None:
            with lock:
                group.closed = True
                if self._latest.get(key) is group:
                    del self._latest[key]
            self._tasks.discard(task)
            group.done.set()

        task = None
        try:
            if ahead:
                await ahead.wait(LONGEST_WAIT)
            with lock:
                group.closed = True
            if not awaits or len(group.members) == 1:
                return await commit(group.members)
            # In a task of its own, so that cancelling the leader does not leave the others in doubt.
            self._tasks.add(task := asyncio.ensure_future(commit(group.members)))
            task.add_done_callback(end)
            return await group.wait()
        finally:
            if task is None:
                end()
