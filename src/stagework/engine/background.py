"""The threads that an engine starts when it needs them. They are kept by process, since a fork keeps none."""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, Protocol, TypeVar, cast

from stagework.errors import InvalidInput, StageworkError

MOST_THREADS = 64
MOST_HANDLER_THREADS = 1024
LONGEST_STOP = 5  # seconds for which a thread waits on an event loop that is not running

# What each of our threads calls last. A framework that gives every thread a connection closes it here.
at_thread_end: list[Callable[[], object]] = []


class CannotRun(StageworkError):
    """This process has no thread or event loop for the application's code just now. The code is not at fault."""


def no_thread() -> CannotRun:
    return CannotRun("The system refused to start a thread.", code="no-thread")


def loop_stopped() -> CannotRun:
    return CannotRun("The event loop for `async def` code is stopped, closed or blocked.", code="loop-stopped")


def new_thread(name: str, target: Callable[[], object]) -> threading.Thread:
    """A daemon, so that code that never returns cannot keep the process alive."""

    def run() -> None:
        with ExitStack() as stack:
            for clean_up in at_thread_end:
                stack.callback(clean_up)
            target()

    return threading.Thread(target=run, name=name, daemon=True)


def start_thread(name: str, target: Callable[[], object]) -> threading.Thread:
    thread = new_thread(name, target)
    try:
        thread.start()
    except RuntimeError as error:
        raise no_thread() from error
    return thread


def join_threads(threads: list[threading.Thread], *, may_be_stuck: bool) -> None:
    """Wait for threads that have been told to end, but only briefly if the application's code may be holding some."""
    until = time.monotonic() + (0.25 if may_be_stuck else LONGEST_STOP)
    for thread in threads:
        thread.join(max(until - time.monotonic(), 0))


class Closeable(Protocol):
    def close(self) -> None: ...


Service = TypeVar("Service", bound=Closeable)


class Background:
    def __init__(self) -> None:
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}
        self._threads: dict[tuple[int, bool], ThreadPoolExecutor] = {}
        self._services: dict[tuple[int, type], Closeable] = {}

    def loop(self) -> asyncio.AbstractEventLoop:
        """Where a blocking engine runs `async def` handlers: one loop for all, as shared clients expect."""
        if loop := self._loops.get(os.getpid()):
            return loop
        fresh = asyncio.new_event_loop()
        if (loop := self._loops.setdefault(os.getpid(), fresh)) is not fresh:
            fresh.close()
            return loop
        try:
            start_thread("stagework-loop", lambda: self._run_until_closed(fresh))
        except CannotRun:
            self._loops.pop(os.getpid()).close()
            raise
        return fresh

    def _run_until_closed(self, loop: asyncio.AbstractEventLoop) -> None:
        """A handler may stop the loop, and asyncio does so when any task calls `sys.exit`. The others still need it."""
        with asyncio.Runner(loop_factory=lambda: loop):  # at its end, it cancels the tasks that are left
            while self._loops.get(os.getpid()) is loop:
                with suppress(SystemExit, KeyboardInterrupt):  # whoever awaits that task gets the error too
                    loop.run_forever()

    def threads(self, *, for_handlers: bool = False) -> ThreadPoolExecutor:
        """Where an asynchronous engine waits for SQLite, so that it never uses up the application's threads.

        Calls that run handlers have threads apart, since those handlers may make calls of their own.
        """
        key = os.getpid(), for_handlers
        most, name = (MOST_HANDLER_THREADS, "stagework-calls") if for_handlers else (MOST_THREADS, "stagework-sqlite")
        return self._threads.get(key) or self._threads.setdefault(key, ThreadPoolExecutor(most, name))

    def shared(self, kind: type[Service]) -> Service:
        """This process's one object of a class, which is closed with the engine."""
        key = os.getpid(), kind
        return cast(Service, self._services.get(key) or self._services.setdefault(key, kind()))

    def close(self) -> None:
        for (process, _), service in list(self._services.items()):
            if process == os.getpid():
                service.close()
        if loop := self._loops.pop(os.getpid(), None):
            with suppress(RuntimeError):  # its thread has seen that it is not wanted, and closed it
                loop.call_soon_threadsafe(loop.stop)
        for for_handlers in False, True:
            if threads := self._threads.pop((os.getpid(), for_handlers), None):
                threads.shutdown(wait=False)


def wait_on(
    loop: asyncio.AbstractEventLoop,
    awaitable: Awaitable[Any],
    on_start: Callable[[Callable[[], object]], object] | None = None,
) -> Any:
    """Await something on another thread's loop. `on_start` is given a function that cancels it and ends the wait."""
    if running_loop() is loop:
        _discard(awaitable)
        raise InvalidInput(
            "A blocking call from an `async def` handler cannot wait for other `async def` code. "
            "Make the call through `asyncio.to_thread`, or use AsyncEngine."
        )
    if loop.is_closed():
        _discard(awaitable)
        raise loop_stopped()
    future = asyncio.run_coroutine_threadsafe(_outcome(awaitable), loop)
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    try:
        if on_start:
            on_start(future.cancel)
        stopped_for = 0
        while not (ended.wait(1) or loop.is_closed() or stopped_for >= LONGEST_STOP):
            stopped_for = 0 if loop.is_running() else stopped_for + 1
        if future.cancelled() or not future.done():
            raise loop_stopped()
        value, error = future.result()
    finally:
        if not loop.is_closed():
            future.cancel()  # after Ctrl-C, say
    if error:
        raise error
    return value


async def _outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """Errors go to the waiting thread as values, since a task that raises `SystemExit` stops its loop."""
    task = asyncio.current_task()
    try:
        return await awaitable, None
    except BaseException as error:
        if isinstance(error, GeneratorExit) or (task and task.cancelling()):
            raise
        return None, error


def running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def _discard(awaitable: Awaitable[Any]) -> None:
    """Spare the application a warning that its coroutine was never awaited."""
    if inspect.iscoroutine(awaitable):
        awaitable.close()
