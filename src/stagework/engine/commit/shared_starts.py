"""Single starts that arrive together, from many threads or tasks, in one commit.

Sharing must change no outcome. So only a start that asks nothing of the application is shared, and whatever is not
plain sailing, such as a repeated key or a refusal, is left for its own caller to do alone.
"""

import asyncio
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

from stagework.core.state import State
from stagework.engine.commit.rehearsal import rehearse
from stagework.engine.commit.starters import Starter, reserve_keys, start_batch
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.commit.workspace import NeedsTransaction
from stagework.engine.runtime import Runtime
from stagework.errors import StageworkError, StoreError
from stagework.store.database import UNAVAILABLE
from stagework.store.transaction import enclosing


@dataclass(slots=True)
class Passenger:
    starter: Starter
    trace: str | None
    cancelled: threading.Event | None
    state: State | None = None
    outage: StoreError | None = None
    unsure: bool = False  # its driver was interrupted, perhaps during the commit


class Apart(Exception):
    """Rolls the shared transaction back."""


async def start_one(runtime: Runtime, starter: Starter, connection: Any) -> State:
    if connection is None and not (runtime.host or enclosing() or starter.program.graph.version in runtime.solitary):
        me = Passenger(starter, runtime.telemetry.trace(), runtime.cancelled)
        try:
            await runtime.carpool.share(me, partial(_drive, runtime), runtime.awaits)
        except (asyncio.CancelledError, KeyboardInterrupt):
            me.cancelled = threading.Event()
            me.cancelled.set()
            raise
        if me.state:
            return me.state
        if me.outage:
            raise StoreError(me.outage.message, code=UNAVAILABLE) from me.outage.__cause__
        if me.unsure:
            return await _start_unless_started(runtime, starter)
    return (await start_batch(runtime, [starter], connection))[0]


async def _start_unless_started(runtime: Runtime, starter: Starter) -> State:
    """The shared commit may still be under way. An insert of the same id waits for it, where a read would not."""
    try:
        return (await start_batch(runtime, [starter], None))[0]
    except StoreError:
        async with open_unit(runtime, None, write=False) as unit:
            if found := await unit.read([starter.id]):
                return found[0]
        raise


async def _drive(runtime: Runtime, passengers: list[Passenger]) -> None:
    if len(passengers) == 1:
        [passengers[0].state] = await start_batch(runtime, [passengers[0].starter], None)
        return
    try:
        states = await _commit(runtime, passengers)
    except BaseException as error:
        outage = error if isinstance(error, StoreError) and error.code == UNAVAILABLE else None
        for one in passengers:
            one.outage, one.unsure = outage, not isinstance(error, Apart)
        if not isinstance(error, Exception):
            raise
    else:
        for one in passengers:
            one.state = states.get(one.starter.id)


async def _commit(runtime: Runtime, passengers: list[Passenger]) -> dict[str, State]:
    async def start_all(draft: Unit) -> None:
        for one in passengers:
            draft.trace = one.trace
            try:
                if one.starter.is_first(owners):
                    await one.starter.start(draft)
            except NeedsTransaction:
                runtime.solitary.add(one.starter.program.graph.version)
                raise

    async with open_unit(runtime, None, write=True, timed=False) as unit:
        try:
            runtime.database.hurry(unit.transaction, True)  # one key that is locked must not hold up the rest
            owners = await reserve_keys(unit, [one.starter for one in passengers])
            runtime.database.hurry(unit.transaction, False)
        except StageworkError as error:
            raise Apart from error
        await unit.tell_time()
        draft = await rehearse(runtime, {}, start_all, unit.now)
        if not (draft and unit.adopt(draft)) or any(one.cancelled and one.cancelled.is_set() for one in passengers):
            raise Apart
    return unit.states
