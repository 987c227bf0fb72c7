"""Keeping the search indexes up to date with the time that jobs leave: on a worker's thread, or after `run_due`."""

import threading
import time
from dataclasses import replace
from typing import Any, Self

from stagework.engine.runtime import Runtime, complete
from stagework.engine.search.indexing import catch_up
from stagework.worker.faults import describe, log

INTERVAL = 1.0  # seconds between looks for instances to index
SHARE = 0.03  # of the time, which is all that indexing gets while there is other work
BUSY = 0.2  # the share of a core from which a process counts as having other work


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
        self._thread = threading.Thread(target=self._run, name="stagework-indexer", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._thread.join(timeout=5)

    def _run(self) -> None:
        is_failing = False
        while not self._stopped.wait(INTERVAL):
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
        """Pause for as long as the batch took, so that writers get their turn, and far longer in a busy process."""
        used = time.process_time()
        self._stopped.wait(took)
        if time.process_time() - used > took * BUSY:
            self._stopped.wait(min(took / SHARE, 5))
