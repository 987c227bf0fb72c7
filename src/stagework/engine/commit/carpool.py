"""Calls that arrive while an earlier one is committing wait for it, and then share one commit.

The first to board a ride drives it. A call on an idle engine waits for nobody, and rides alone.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

SEATS = 500
PATIENCE = 0.05  # seconds of waiting for the ride ahead, which may be held up by a lock that is no concern of ours


class Ride(Generic[T]):
    def __init__(self, awaits: bool) -> None:
        self.passengers: list[T] = []
        self.departed = False
        self._thread = None if awaits else threading.get_ident()
        self.over = asyncio.Event() if awaits else threading.Event()

    def has_seat(self) -> bool:
        """A signal handler that has interrupted the driver's thread must not wait for it."""
        return not self.departed and len(self.passengers) < SEATS and self._thread != threading.get_ident()

    async def wait(self, timeout: float | None = None) -> None:
        if isinstance(self.over, threading.Event):
            self.over.wait(timeout)
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.over.wait(), timeout)


class Carpool(Generic[T]):
    def __init__(self) -> None:
        # By process, since a fork keeps none of the other threads, and by event loop.
        self._locks: dict[int, threading.RLock] = {}
        self._latest: dict[tuple[int, Any], Ride[T]] = {}

    async def share(self, passenger: T, drive: Callable[[list[T]], Awaitable[None]], awaits: bool) -> None:
        """Returns when the passenger's ride is over, which may be without having been driven."""
        key = os.getpid(), asyncio.get_running_loop() if awaits else None
        lock = self._locks.setdefault(key[0], threading.RLock())
        with lock:
            ahead = self._latest.get(key)
            ride = self._latest[key] = ahead if ahead and ahead.has_seat() else Ride(awaits)
            ride.passengers.append(passenger)
        if ride.passengers[0] is not passenger:
            return await ride.wait()
        try:
            if ahead:
                await ahead.wait(PATIENCE)
            with lock:
                ride.departed = True
            return await drive(ride.passengers)
        finally:
            with lock:
                ride.departed = True
                if self._latest.get(key) is ride:
                    del self._latest[key]
            ride.over.set()
