"""The threads that an engine starts when it needs them. They are kept by process, since a fork keeps none."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from stagework.engine.application.handlers import awaited
from stagework.errors import InvalidInput

MOST_THREADS = 64


class Background:
    def __init__(self) -> None:
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}
        self._threads: dict[int, ThreadPoolExecutor] = {}

    def loop(self) -> asyncio.AbstractEventLoop:
        """Where a blocking engine runs `async def` handlers: one loop for all, as shared clients expect."""
        if (loop := self._loops.get(os.getpid())) is None:
            fresh = asyncio.new_event_loop()
            if (loop := self._loops.setdefault(os.getpid(), fresh)) is fresh:
                threading.Thread(target=_run, args=(loop,), name="stagework-loop", daemon=True).start()
            else:
                fresh.close()
        return loop

    def threads(self) -> ThreadPoolExecutor:
        """Where an asynchronous engine waits for SQLite, so that it never uses up the application's threads."""
        threads = self._threads.get(os.getpid())
        return threads or self._threads.setdefault(os.getpid(), ThreadPoolExecutor(MOST_THREADS, "stagework-sqlite"))

    def close(self) -> None:
        if loop := self._loops.pop(os.getpid(), None):
            loop.call_soon_threadsafe(loop.stop)
        if threads := self._threads.pop(os.getpid(), None):
            threads.shutdown(wait=False)


def _run(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # at its end, it cancels the tasks that are left
        loop.run_forever()


def wait_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[Any]) -> Any:
    """Await something on another thread's loop."""
    with suppress(RuntimeError):
        if asyncio.get_running_loop() is loop:
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise InvalidInput(
                "A blocking call from an `async def` handler cannot wait for other `async def` code. "
                "Make the call through `asyncio.to_thread`, or use AsyncEngine."
            )
    future = asyncio.run_coroutine_threadsafe(awaited(awaitable), loop)
    try:
        while not (future.done() or loop.is_closed()):
            with suppress(TimeoutError):
                future.exception(timeout=1)
        return future.result(timeout=0)
    finally:
        if not loop.is_closed():
            future.cancel()  # after Ctrl-C, say
