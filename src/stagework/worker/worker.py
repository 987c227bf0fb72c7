"""The worker, as an application sets it up, starts it and stops it."""

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Self

from stagework.definition import Workflow
from stagework.engine.application.contexts import as_worker, fresh_context
from stagework.engine.background import new_thread
from stagework.engine.base import BaseEngine
from stagework.engine.calls.arguments import duration
from stagework.engine.runtime import complete
from stagework.errors import InvalidInput, StageworkError
from stagework.worker.consumer import Consumer
from stagework.worker.faults import describe, log
from stagework.worker.heartbeat import Heartbeat
from stagework.worker.lease_renewer import LeaseRenewer
from stagework.worker.leasing.due_times import DueTimes
from stagework.worker.loop import Loop, LoopInput
from stagework.worker.running.runners import Runners
from stagework.worker.services import scheduler
from stagework.worker.services.deliveries import Deliveries, survey
from stagework.worker.services.indexer import Indexer
from stagework.worker.signals import on_stop_signals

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
        if not isinstance(executor, Executor | None):
            raise InvalidInput("`executor` must be a concurrent.futures.Executor. For Dask: client.get_executor().")
        self._runtime = replace(engine._runtime)
        if self._runtime.host:
            self._runtime.host.require_autocommit()
        catalog = self._runtime.catalog
        chosen = [workflows] if isinstance(workflows, str | Workflow) else workflows
        names = (catalog.find(one).graph.name for one in (catalog.workflows if chosen is None else chosen))
        self._workflows = list(dict.fromkeys(names))
        if not (self._workflows or self._runtime.subscriptions):
            raise InvalidInput("This worker has no workflow to serve. Give some in Engine(url, workflows).")
        self._concurrency, self._executor = concurrency, executor
        self._lease, self._grace = _micros(lease, "lease"), _micros(grace, "grace") / 1e6
        if self._lease < 100_000:
            raise InvalidInput("A lease under 0.1 seconds cannot be renewed in time. Give a longer one.")
        self._inputs = LoopInput()
        self._running = threading.Lock()

    def stop(self, *, now: bool = False) -> None:
        """Ask `run` to return, once the running handlers have finished; with `now`, hand their jobs back instead.

        Any thread or signal handler may call it.
        """
        self._inputs.stop(0 if now else self._grace)

    def run(self) -> None:
        """Work until stopped. In the main thread, SIGTERM and SIGINT stop it; a second one stops it at once."""
        self._reserve()
        try:
            with on_stop_signals(lambda again: self.stop(now=again)):
                fresh_context().run(self._work)
        finally:
            self._release()

    def _reserve(self) -> None:
        if not self._running.acquire(blocking=False):
            raise InvalidInput("This worker is already running. Make another Worker.")

    def _release(self) -> None:
        self._inputs = LoopInput()
        self._running.release()

    def _work(self) -> None:
        inputs = self._inputs
        consumer = Consumer(self._runtime, self._workflows, self._concurrency, self._lease, interrupt=inputs.interrupt)
        complete(consumer.due.refresh())  # a database that cannot be used at all is an error, not an outage
        log.info("Worker %s serves %s.", consumer.id, ", ".join(self._workflows))
        with (
            as_worker(consumer.capacity.held),
            LeaseRenewer(consumer, Heartbeat(consumer)) as renewer,
            Deliveries(consumer, inputs),
            Indexer(self._runtime, self._workflows),
            scheduler.Scheduler(self._runtime, self._workflows),
            closing(consumer.results.with_code),
            closing(Runners(consumer, self._executor, inputs.results.put)) as runners,
            closing(self._runtime.database.watch(inputs.interrupt)) as watch,
        ):
            renewer.start()
            Loop(consumer, runners, watch, inputs, self._grace).run()
        log.info("Worker %s has stopped.", consumer.id)
        if runners.executor and runners.executor.error:
            message = "The worker's executor takes no more work. Its jobs are back in the queue; start a new worker."
            raise StageworkError(message, code="executor-broken") from runners.executor.error

    def __enter__(self) -> Self:
        """Work on a thread, for as long as the block lasts."""
        complete(DueTimes(self._runtime, []).refresh())  # so that a bad database is reported here
        complete(survey(self._runtime))  # so that new subscriptions get all that the block commits
        complete(scheduler.survey(self._runtime, self._workflows))  # and new schedules count from before it
        self._reserve()
        self._failure: BaseException | None = None
        self._thread = new_thread("stagework-worker", partial(fresh_context().run, self._work_in_background))
        self._thread.start()
        return self

    def _work_in_background(self) -> None:
        try:
            self._work()
        except BaseException as error:
            log.error("The worker has stopped. %s", describe(error))
            self._failure = error

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._thread.join()
        self._release()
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
    return duration(f"{value:f}s" if type(value) in (int, float) else value, what)  # type: ignore[arg-type]
