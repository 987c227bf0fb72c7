"""Deciding before SQLite's one write lock is taken, so that other processes can write meanwhile.

A rehearsal is a unit without a transaction, on instances as they are believed to be. Under the lock its caller checks
that belief, and `Unit.adopt` keeps the rehearsal's rows. If either fails, the same work is done again there.
"""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from stagework.core.state import State
from stagework.engine.commit.family import FamilyFailed
from stagework.engine.commit.unit import Unit
from stagework.engine.commit.workspace import NeedsTransaction
from stagework.engine.runtime import Runtime
from stagework.errors import StageworkError
from stagework.values.durations import to_micros

MOST = 2000  # instances, since all their rows are in memory at once


def pays_to_rehearse(runtime: Runtime, connection: Any, size: int) -> bool:
    """For this many instances. A caller's own transaction keeps the lock whatever we do."""
    return 1 < size <= MOST and runtime.caller(connection) is None and runtime.database.single_writer


async def rehearse(
    runtime: Runtime, believed: dict[str, State], work: Callable[[Unit], Awaitable[None]], now: int | None = None
) -> Unit | None:
    """None if the work is refused, or needs the database or the application."""
    if now is None:  # SQLite's time is the machine's
        now = to_micros(runtime.clock.now()) if runtime.clock else time.time_ns() // 1000
    unit = Unit(runtime, None, now)
    unit.states |= believed
    try:
        await work(unit)
        await unit.finish()
    except (NeedsTransaction, StageworkError, FamilyFailed):
        return None
    return unit
