"""Keeping the search indexes up to date with the time that jobs leave: on a worker's thread, or after `run_due`."""

import threading
import time
from collections import deque
from dataclasses import replace
from typing import Any, Self

from stagework.engine.background import new_thread
from stagework.engine.runtime import Runtime, complete
from stagework.engine.search.indexing import catch_up
from stagework.worker.faults import describe, log

INTERVAL = 1.0  # seconds between looks for instances to index
SHARE = 0.03  # of the time, which is all that indexing gets while there is other work
BUSY = 0.05  # the share of a core from which a process counts as having other work, most of which is the database's


async def index_after_work(runtime: Runtime, connection: Any, worked: float | None) -> None:
    """Index for a share of the seconds that other work took, and at least one batch. After no work, index all."""
    began = time.monotonic()
    async for _ in catch_up(runtime, list(runtime.catalog.workflows), connection, waits=False):
        if worked is not None and time.monotonic() - began > worked * SHARE:
            return


class Indexer:
    """A worker's thread that indexes for as long as its `with` block lasts."""

    def __init__(self, runtime: Runtime, workflows: list[str]) -> None:
        self._runtime, self._workflows = replace(runtime, awaits=False), workflows
        self._stopped = threading.Event()
        self._use: deque[tuple[float, float]] = deque()  # moments, each with the CPU time of the other threads by then
        self._thread = new_thread("stagework-indexer", self._run)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._thread.join(timeout=5)

    def _run(self) -> None:
        is_failing = False
        while True:
            self._use.clear()
            self._note_use()
            if self._stopped.wait(INTERVAL):
                return
            try:
                complete(self._catch_up())
                is_failing = False
            except Exception as error:
                if not is_failing:
                    log.warning("The search indexes cannot be updated for now. %s", describe(error))
                is_failing = True

    async def _catch_up(self) -> None:
        began = time.monotonic()
        async for _ in catch_up(self._runtime, self._workflows):
            self._give_way(time.monotonic() - began)
            if self._stopped.is_set():
                return
            began = time.monotonic()

    def _give_way(self, took: float) -> None:
        """Pause for as long as the batch took, so that writers get their turn, and far longer beside other work."""
        self._stopped.wait(took)
        if self._is_process_busy() or self._runtime.database.is_locked_for_writing():
            self._stopped.wait(min(took / SHARE, 5))

    def _is_process_busy(self) -> bool:
        """Over the last second or so, since work comes in bursts, with gaps that are longer than a batch."""
        moment, used = self._note_use()
        while len(self._use) > 2 and self._use[1][0] < moment - INTERVAL:
            self._use.popleft()
        since, used_before = self._use[0]
        return used - used_before > (moment - since) * BUSY

    def _note_use(self) -> tuple[float, float]:
        self._use.append((time.monotonic(), time.process_time() - time.thread_time()))
        return self._use[-1]
