"""Doing the due work in the caller's thread."""

import time
from datetime import datetime
from typing import Any

from stagework.core.outcomes import Result
from stagework.definition.durations import from_micros
from stagework.engine.keeper import Keeper
from stagework.engine.runtime import Runtime
from stagework.engine.shift import SLICE, Claim, Shift, attempt_async

LEASE = 30_000_000


async def run_due(runtime: Runtime, *, connection: Any = None) -> int:
    """Do all the work that is due, until none is. Returns how many handlers ran and timers moved an instance."""
    shift = Shift(runtime, runtime.catalog.workflows, 1, LEASE, connection)
    done = 0
    with Keeper(shift) as keeper:
        await shift.survey()
        while True:
            done += await shift.wake()
            if not shift.can_claim():
                return done
            claims = await shift.exchange([])
            while claims:
                if connection is None:  # in the caller's transaction, nobody else can see the claims
                    keeper.start()
                finished = await _run(runtime, shift, claims)
                done += sum(claim.took is not None for claim in finished)
                claims = [claim for claim in claims if claim.result is None] + await shift.exchange(finished)
            await shift.survey()


async def _run(runtime: Runtime, shift: Shift, claims: list[Claim]) -> list[Claim]:
    began = time.monotonic()
    ordinary = [claim for claim in claims if claim.result or not claim.job.losses]
    try:
        for claim in ordinary or claims:  # a job that must run alone waits until the others are committed
            if claim.result is None and (moment := time.monotonic()) - began < 5 * SLICE:
                attempt = claim.attempt
                result = await runtime.resolve(attempt_async(claim)) if attempt.handler.is_async else attempt.run()
                shift.end(claim, result, time.monotonic() - moment)
    except KeyboardInterrupt:
        shift.claiming = False
        await shift.exchange(_hand_back(shift, claims))
        raise
    return _hand_back(shift, ordinary or claims)


def _hand_back(shift: Shift, claims: list[Claim]) -> list[Claim]:
    """Those that have not run go back to the queue, so that the results in hand are not kept waiting."""
    for claim in claims:
        if claim.result is None:
            shift.end(claim, Result("later"))
    return list(claims)


async def next_due(runtime: Runtime, *, connection: Any = None) -> datetime | None:
    """When this engine next has work to do, which may be in the past; None if it has none."""
    shift = Shift(runtime, runtime.catalog.workflows, 1, LEASE, connection)
    await shift.survey()
    return None if (due := shift.next_due()) is None else from_micros(due)
