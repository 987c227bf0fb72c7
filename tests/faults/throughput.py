"""Throughput, measured on background jobs that always have a backlog, and so fill every slot that the orders leave.

The jobs only sleep. Their rate therefore depends on how many slots are at work, and little on the machine's speed.
"""

import asyncio
import random
import threading
import time
from contextlib import suppress

from stagework import Stage, StoreError, Workflow
from tests.faults.patience import insist

MEAN_SLEEP = 0.25
BACKLOG = 2  # seconds of work that is kept waiting
WINDOW = 0.5  # seconds


async def sleep(data):
    await asyncio.sleep(MEAN_SLEEP * random.uniform(0.6, 1.4))  # or else they would all end together


background = Workflow("background", stages=[Stage("sleep", run=sleep, on_success="done"), Stage("done")])


class Meter:
    """Keeps the backlog filled for as long as its `with` block lasts."""

    def __init__(self, engine, slots):
        self._engine = engine
        self.most = slots / MEAN_SLEEP  # jobs a second, if the slots did nothing else
        self._stopped = threading.Event()
        self._filler = threading.Thread(target=self._keep_filled, daemon=True)

    def __enter__(self):
        self._filler.start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._filler.join()

    def _keep_filled(self):
        while not self._stopped.wait(0.1):
            with suppress(StoreError):
                missing = round(self.most * BACKLOG) - self._engine.counts(background).get("sleep", 0)
                if missing > 0:
                    self._engine.start_many(background, [{}] * missing)

    def rates(self, seconds):
        """Jobs committed a second, in each of a row of short windows."""
        rates, done, since = [], self._done(), time.monotonic()
        for _ in range(round(seconds / WINDOW)):
            time.sleep(WINDOW)
            latest, now = self._done(), time.monotonic()
            rates.append((latest - done) / (now - since))
            done, since = latest, now
        return rates

    def _done(self):
        return insist(lambda: self._engine.counts(background)).get("done", 0)
