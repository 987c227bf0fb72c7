"""Several worker processes, kept alive.

A process is told to stop through a pipe. So a signal that a terminal or systemd sends to the whole group does not reach
it twice, and when the supervisor dies, however it dies, the pipe closes and no orphan is left.
"""

import multiprocessing
import pickle
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from stagework.errors import InvalidInput
from stagework.worker.faults import log
from stagework.worker.signals import on_stop_signals
from stagework.worker.worker import Worker

CHECK_INTERVAL = 0.1  # how soon a signal is passed on
FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 30  # a process that lives for the longest is healthy again
LAST_COMMIT = 5  # how long after its grace a process is killed


def supervise(factory: Callable[[], Worker], processes: int, *, grace: float = 30.0) -> None:
    """Run `factory().run()` in each of so many new processes, and replace any that ends, until SIGTERM or SIGINT.

    The workers then stop as on a signal of their own. Those that outlast `grace` seconds, or a second signal, hand
    back their jobs.
    """
    if type(processes) is not int or processes < 1:
        raise InvalidInput(f"`processes` must be a whole number above zero, not {processes!r}.")
    try:
        pickle.dumps(factory)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InvalidInput("The factory cannot be sent to a process. Give a module-level function.") from error
    signals: list[bool] = []  # for each, whether it came after another
    children = [_Child(factory) for _ in range(processes)]
    with on_stop_signals(signals.append):
        try:
            while not signals:
                for child in children:
                    child.keep_running()
                _wait_for_an_end(children)
        finally:
            _stop(children, grace, now=False, hurry=lambda: any(signals))
            _stop(children, LAST_COMMIT, now=True, hurry=lambda: False)
            for child in children:
                child.kill()


def _stop(children: list["_Child"], seconds: float, *, now: bool, hurry: Callable[[], bool]) -> None:
    """Ask the processes to stop, and wait for so long, or until `hurry()`."""
    for child in children:
        child.ask_to_stop(now)
    until = time.monotonic() + seconds
    while any(child.alive() for child in children) and time.monotonic() < until and not hurry():
        _wait_for_an_end(children)


def _wait_for_an_end(children: list["_Child"]) -> None:
    wait([process.sentinel for child in children if (process := child.alive())], CHECK_INTERVAL)


class _Child:
    """One worker process, and each that replaces it."""

    def __init__(self, factory: Callable[[], Worker]) -> None:
        self._factory = factory
        self._running: tuple[BaseProcess, Connection] | None = None  # with the pipe that tells it to stop
        self._started, self._start_at, self._backoff = -inf, -inf, 0.0

    def alive(self) -> BaseProcess | None:
        return self._running[0] if self._running and self._running[0].is_alive() else None

    def keep_running(self) -> None:
        """Start the process if there is none, after a pause that grows while they keep ending."""
        moment = time.monotonic()
        if self._running and not self.alive():
            process = self._running[0]
            healthy = moment - self._started >= LONGEST_BACKOFF
            self._backoff = FIRST_BACKOFF if healthy else min(self._backoff * 2 or FIRST_BACKOFF, LONGEST_BACKOFF)
            self._start_at = moment + self._backoff
            message = "Worker process %s ended with code %s. Another starts in %g s."
            log.warning(message, process.pid, process.exitcode, self._backoff)
            self.kill()
        if not self._running and moment >= self._start_at:
            context = multiprocessing.get_context("spawn")
            theirs, ours = context.Pipe(duplex=False)
            with theirs:
                fresh = context.Process(target=_serve, args=(self._factory, theirs), name="stagework-worker")
                fresh.start()
            self._running, self._started = (fresh, ours), moment

    def ask_to_stop(self, now: bool) -> None:
        if self._running:
            with suppress(OSError):  # it has ended
                self._running[1].send(now)

    def kill(self) -> None:
        if self._running:
            (process, stop_requests), self._running = self._running, None
            process.kill()
            process.join()
            process.close()
            stop_requests.close()


def _serve(factory: Callable[[], Worker], stop_requests: Connection) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # until the worker takes it over, Ctrl-C is the supervisor's
    worker = factory()

    def pass_on_stops() -> None:
        with suppress(EOFError, OSError):
            while True:
                worker.stop(now=stop_requests.recv())
        worker.stop()

    threading.Thread(target=pass_on_stops, name="stagework-stop-requests", daemon=True).start()
    worker.run()
