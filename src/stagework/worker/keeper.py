"""A thread that renews a shift's leases, whatever its handlers and commits are doing, and notices ended jobs."""

import threading
import time
from collections.abc import Coroutine
from dataclasses import replace
from math import inf
from typing import Any, Self

from stagework.engine.runtime import complete
from stagework.worker.claim import Claim
from stagework.worker.faults import describe, log
from stagework.worker.shift import Shift

GLANCE = 0.1  # between looks for running handlers whose jobs have ended; younger ones are not asked about


class Keeper:
    def __init__(self, shift: Shift, about: str | None = None) -> None:
        """With `about`, the worker is also listed among the living."""
        self._shift, self._held, self._about = shift, shift.capacity.held, about
        self._runtime = replace(shift.runtime, awaits=False)
        self._period = shift.lease / 3e6
        self._failing = False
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
        renewed = -inf if self._about else time.monotonic()
        while True:
            if (moment := time.monotonic()) - renewed >= self._period and self._try(self._renew()):
                renewed = moment
                if self._about:
                    self._try(self._sign_on())
            old = time.monotonic() - GLANCE
            if running := [claim for claim in self._held.copy().values() if not claim.result and claim.since < old]:
                self._try(self._notice_endings(running))
            if self._stopped.wait(min(GLANCE, self._period / 4)):
                break
        if self._about:
            self._try(self._sign_off())

    def _try(self, step: Coroutine[Any, Any, None]) -> bool:
        try:
            complete(step)
        except Exception as error:
            if not self._failing:
                log.warning("Leases cannot be kept for now. %s", describe(error))
            self._failing = True
            return False
        return True

    async def _renew(self) -> None:
        shift = self._shift
        async with await self._runtime.transaction(write=True) as transaction:
            until = await self._runtime.now(transaction) + shift.lease
            await transaction.query("reset_leases", ids=list(self._held), worker=shift.id, holder=shift.id, until=until)
        shift.contact.renewed()
        self._failing = False

    async def _notice_endings(self, claims: list[Claim]) -> None:
        ids = [claim.id for claim in claims]
        async with await self._runtime.transaction(write=False) as transaction:
            ours = {id for (id,) in await transaction.query("held_jobs", ids=ids, worker=self._shift.id)}
        for claim in claims:
            if claim.id not in ours and not claim.result and not claim.attempt.context.cancelled:
                claim.abandon()

    async def _sign_on(self) -> None:
        shift = self._shift
        async with await self._runtime.transaction(write=True) as transaction:
            now = await self._runtime.now(transaction)
            await transaction.query("forget_workers", id="", now=now)
            await transaction.query("heartbeat", id=shift.id, about=self._about, now=now, until=now + shift.lease)

    async def _sign_off(self) -> None:
        async with await self._runtime.transaction(write=True) as transaction:
            await transaction.query("forget_workers", id=self._shift.id, now=0)
