"""Doing the due work in the caller's thread."""

import time
from datetime import datetime
from typing import Any

from stagework.engine.runtime import Runtime
from stagework.values.durations import from_micros
from stagework.worker.agenda import Agenda
from stagework.worker.capacity import SLICE
from stagework.worker.claim import Claim
from stagework.worker.keeper import Keeper
from stagework.worker.shift import Shift
from stagework.worker.waking import wake

LEASE = 30_000_000


async def run_due(runtime: Runtime, *, connection: Any = None) -> int:
    """Do all the work that is due, until none is. Returns how many handlers ran and timers moved an instance."""
    shift = Shift(runtime, list(runtime.catalog.workflows), 1, LEASE, connection=connection, waits=True)
    # In the caller's open transaction, nobody else can see the claims.
    private = await (await runtime.transaction(connection, write=False)).is_open()
    done = 0
    with Keeper(shift) as keeper:
        await shift.agenda.survey()
        while shift.idle_for() == 0:
            done += await wake(shift)
            while (claims := await shift.exchange()) or shift.finished:
                if not private:
                    keeper.start()
                done += await _run(runtime, shift, claims)
            await shift.agenda.survey()
    return done


async def _run(runtime: Runtime, shift: Shift, claims: list[Claim]) -> int:
    """If they prove slow, those that have not begun go back, so that the results in hand are not kept waiting."""
    until = time.monotonic() + 5 * SLICE
    try:
        for claim in claims:
            shift.end(claim, await runtime.resolve(claim.arun()) if claim.attempt.handler.is_async else claim.run())
            shift.finished.append(claim)
            if time.monotonic() > until:
                break
    except KeyboardInterrupt:
        shift.claiming = False
        shift.hand_back(claims)
        await shift.exchange()
        raise
    shift.hand_back(claims)
    return sum(claim.began is not None for claim in claims)


async def next_due(runtime: Runtime, *, connection: Any = None) -> datetime | None:
    """When this engine next has work to do, which may be in the past; None if it has none."""
    agenda = Agenda(runtime, list(runtime.catalog.workflows), connection)
    await agenda.survey()
    return None if (due := agenda.next_due()) is None else from_micros(due)
