"""The worker's loop."""

import asyncio
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from queue import Empty, SimpleQueue
from typing import Any, Self

from msgspec import json

from stagework.core.outcomes import Result
from stagework.definition import Workflow
from stagework.engine.calls.arguments import duration
from stagework.engine.facade import BaseEngine
from stagework.engine.keeper import Keeper
from stagework.engine.runtime import complete
from stagework.engine.shift import SLICE, Claim, Shift
from stagework.errors import InvalidInput, StoreError
from stagework.store.database import UNAVAILABLE, Watch
from stagework.worker.runners import Runners

log = logging.getLogger("stagework.worker")

POLL = 0.25  # notifications are only a hint
LINGER = 0.002  # how long a result waits for others to share its commit
HOARDING = 10 * SLICE  # how long a claimed job may wait for a slot

Seconds = timedelta | str | float


class Worker:
    """Does an engine's due work for ever. Any number can run at once, on any number of machines.

    `concurrency` bounds the handlers that run at once. A job whose worker dies is taken over after `lease`. On
    stopping, running handlers get `grace` to finish. `executor` runs the handlers that are not `async def`.
    """

    def __init__(
        self,
        engine: BaseEngine,
        concurrency: int = 16,
        lease: Seconds = "30s",
        executor: Executor | None = None,
        *,
        workflows: Iterable[Workflow[Any] | str] | None = None,
        grace: Seconds = "25s",
    ) -> None:
        if type(concurrency) is not int or concurrency < 1:
            raise InvalidInput(f"`concurrency` must be a whole number above zero, not {concurrency!r}.")
        self._runtime = replace(engine._runtime)
        catalog = self._runtime.catalog
        chosen = [workflows] if isinstance(workflows, str | Workflow) else workflows
        self._workflows = [catalog.find(one).graph.name for one in (catalog.workflows if chosen is None else chosen)]
        self._concurrency, self._executor = concurrency, executor
        self._lease, self._grace = _micros(lease, "lease"), _micros(grace, "grace") / 1e6
        if self._lease < 100_000:
            raise InvalidInput("A lease under 0.1 seconds cannot be renewed in time. Give a longer one.")
        self._inbox: SimpleQueue[Claim | None] = SimpleQueue()  # results; None is only a nudge
        self._stop_by: float | None = None

    def stop(self) -> None:
        """Ask `run` to return, once the running handlers have finished. Any thread or signal handler may call it."""
        if self._stop_by is None:
            self._stop_by = time.monotonic() + self._grace
        self._inbox.put(None)

    def run(self) -> None:
        """Work until stopped. In the main thread, SIGTERM and SIGINT stop it; a second one stops it at once."""
        shift = Shift(self._runtime, self._workflows, self._concurrency, self._lease)
        about = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "workflows": self._workflows,
            "concurrency": shift.slots,
        }
        with self._signals():
            complete(shift.survey())  # a database that cannot be used at all is an error, not an outage
            log.info("Worker %s serves %s.", shift.id, ", ".join(self._workflows))
            with (
                Keeper(shift, json.encode(about).decode()) as keeper,
                closing(Runners(shift, self._executor, self._inbox.put)) as runners,
                closing(self._runtime.database.watch(lambda: self._inbox.put(None))) as watch,
            ):
                keeper.start()
                self._work(shift, runners, watch)
        self._stop_by = None
        log.info("Worker %s has stopped.", shift.id)

    def _work(self, shift: Shift, runners: Runners, watch: Watch) -> None:
        finished: list[Claim] = []
        suspects: list[Claim] = []  # claimed, and waiting to run alone
        surveyed, backoff = 0.0, 0.05
        while True:
            self._reclaim(shift, runners, suspects, finished)
            if self._stop_by is not None and not shift.held:
                return
            try:
                if shift.claiming and (watch.changed() or time.monotonic() - surveyed >= POLL):
                    surveyed = time.monotonic()
                    complete(shift.survey())
                claims = complete(shift.exchange(finished)) if finished or shift.can_claim() else []
                finished += [claim for claim in claims if claim.result]
                suspects += [claim for claim in claims if not claim.result and claim.job.losses]
                runners.add([claim for claim in claims if not claim.result and not claim.job.losses])
                # Others that outlast a lease must not keep it waiting for ever.
                if suspects and (len(shift.held) == 1 or time.monotonic() - suspects[0].since > shift.lease / 1e6):
                    runners.add([suspects.pop()])
                complete(shift.wake())
                backoff = 0.05
            except StoreError as error:
                if error.code != UNAVAILABLE or (self._stop_by is not None and time.monotonic() > self._stop_by + 5):
                    raise
                log.warning("The database is unavailable; trying again. %s", error)
                time.sleep(backoff)
                backoff = min(backoff * 2, 1)
            pause = min(POLL, watch.pause(), shift.idle_for(), SLICE if runners.oldest_waiting() else POLL)
            self._collect(shift, finished, 0 if finished or (self._stop_by is not None and not shift.held) else pause)

    def _collect(self, shift: Shift, finished: list[Claim], pause: float) -> None:
        """Wait for a result, and briefly for others that are about to end."""
        until, lingering = time.monotonic() + pause, False
        with suppress(Empty):
            while claim := self._inbox.get(timeout=max(until - time.monotonic(), 0)):
                finished.append(claim)
                if len(finished) >= len(shift.held):
                    return
                if not lingering:
                    until, lingering = time.monotonic() + (LINGER if claim.weight < 1 else 0), True

    def _reclaim(self, shift: Shift, runners: Runners, suspects: list[Claim], finished: list[Claim]) -> None:
        """Hand back what another worker could start sooner, and on stopping, all that will not finish here."""
        moment, since = time.monotonic(), runners.oldest_waiting()
        returned = []
        if since is not None and moment - since > 2 * SLICE:
            shift.slow_down()
            runners.open_slots(shift.slots)
        if self._stop_by is not None:
            shift.claiming = False
            returned = runners.take_back() + suspects
            suspects.clear()
            if moment >= self._stop_by:
                returned = [claim for claim in shift.held.values() if claim.result is None]
        elif since is not None and moment - since > HOARDING:
            returned = runners.take_back()
        for claim in returned:
            if shift.end(claim, Result("later")):
                claim.abandon()
                finished.append(claim)

    @contextmanager
    def _signals(self) -> Iterator[None]:
        def on_signal(*_: object) -> None:
            if self._stop_by is not None:
                self._stop_by = time.monotonic()
            self.stop()

        main = threading.current_thread() is threading.main_thread()
        previous = {number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT) if main}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def __enter__(self) -> Self:
        """Work on a thread, for as long as the block lasts."""
        self._failure: BaseException | None = None
        complete(Shift(self._runtime, [], 1, self._lease).survey())  # so that a bad database is reported here
        self._thread = threading.Thread(target=self._run_in_background, name="stagework-worker", daemon=True)
        self._thread.start()
        return self

    def _run_in_background(self) -> None:
        try:
            self.run()
        except BaseException as error:
            log.exception("The worker has stopped.")
            self._failure = error

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._thread.join()
        if self._failure:
            raise self._failure

    async def __aenter__(self) -> Self:
        """The same, with `async def` handlers on this event loop: for an application's lifespan."""
        self._runtime.loop = asyncio.get_running_loop()
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        try:
            await asyncio.to_thread(self.__exit__)
        finally:
            self._runtime.loop = None


def _micros(value: Seconds, what: str) -> int:
    return duration(timedelta(seconds=value) if isinstance(value, int | float) else value, what)
