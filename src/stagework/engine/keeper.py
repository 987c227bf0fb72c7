"""A thread that renews a shift's leases, whatever its handlers and commits are doing, and notices ended jobs."""

import logging
import threading
import time
from dataclasses import replace
from typing import Self

from stagework.engine.runtime import complete
from stagework.engine.shift import Shift
from stagework.errors import StoreError

log = logging.getLogger("stagework.worker")
GLANCE = 0.1  # how soon a running handler learns that it is cancelled


class Keeper:
    def __init__(self, shift: Shift, about: str | None = None) -> None:
        """With `about`, the worker is also listed among the living."""
        self._shift, self._about = shift, about
        self._runtime = replace(shift.runtime, awaits=False)
        self._period = shift.lease / 3e6
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="stagework-keeper", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        if self._thread.ident is not None:
            self._thread.join(timeout=5)

    def _run(self) -> None:
        renewed = float("-inf") if self._about else time.monotonic()
        while True:
            try:
                if (moment := time.monotonic()) - renewed >= self._period:
                    complete(self._renew())
                    renewed = moment
                complete(self._notice_endings())
            except StoreError as error:
                log.warning("Leases cannot be renewed for now: %s", error)
            if self._stopped.wait(min(GLANCE, self._period / 2)):
                break
        if self._about:
            try:
                complete(self._sign_off())
            except StoreError as error:
                log.warning("The worker stays listed until its lease ends: %s", error)

    async def _renew(self) -> None:
        shift = self._shift
        if not (shift.held or self._about):
            return
        async with await self._runtime.transaction(write=True) as transaction:
            now = await self._runtime.now(transaction)
            if ids := list(shift.held):
                await transaction.query("renew_jobs", ids=ids, worker=shift.id, until=now + shift.lease)
            if self._about:
                await transaction.query("forget_workers", id="", now=now)
                await transaction.query("heartbeat", id=shift.id, about=self._about, now=now, until=now + shift.lease)
                await transaction.query("fold_tallies")

    async def _notice_endings(self) -> None:
        old = time.monotonic() - GLANCE / 2
        running = [claim for claim in self._shift.held.copy().values() if claim.result is None and claim.since < old]
        if not running:
            return
        async with await self._runtime.transaction(write=False) as transaction:
            rows = await transaction.query("held_jobs", ids=[claim.id for claim in running], worker=self._shift.id)
        ours = {id for (id,) in rows}
        for claim in running:
            if claim.id not in ours and not claim.attempt.context.cancelled:
                claim.abandon()

    async def _sign_off(self) -> None:
        async with await self._runtime.transaction(write=True) as transaction:
            await transaction.query("forget_workers", id=self._shift.id, now=0)
