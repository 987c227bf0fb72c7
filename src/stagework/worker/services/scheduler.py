"""Starting the instances that schedules are due: on a worker's thread, or in `run_due`."""

import threading
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple, Self

from stagework.core.instance.state import Failure
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.core.timing import schedules
from stagework.core.timing.schedules import ScheduleState
from stagework.engine.application.contexts import fresh_context
from stagework.engine.background import start_thread
from stagework.engine.commit.routine import commit, is_outage
from stagework.engine.commit.scheduled_starts import DueStarts
from stagework.engine.runtime import Runtime, complete
from stagework.store import queries
from stagework.values.durations import iso
from stagework.worker.faults import FAULTS, describe, log

POLL = 0.5  # seconds, after which a resumed schedule or the end of a schedule's last instance is noticed
IDLE_POLL = 60  # for a worker whose code has no schedule, and which may only have to remove one
PACE = 0.2  # between two batches of one schedule


class Due(NamedTuple):
    at: int
    state: ScheduleState


async def survey(
    runtime: Runtime, workflows: Collection[str], connection: Any = None, *, is_worker: bool = False
) -> tuple[list[Due], int]:
    """When each schedule that this code has is next due, and the time. What the code changes is stored first."""
    versions, runtime = runtime.schedules, runtime.reaching(ALL_TENANTS)
    if not (versions.declared or is_worker) and "no schedules" in runtime.ready:
        return [], 0
    if not versions.declared:
        async with await runtime.transaction(connection, write=False) as transaction:
            if not versions.concerns(await queries.schedules.read(transaction)):
                runtime.ready.add("no schedules")
                return [], 0
    await runtime.transaction(connection, write=True)  # an engine's first write stores its versions
    async with await runtime.transaction(connection, write=False) as transaction:
        stored, now = await queries.schedules.read(transaction), await runtime.now(transaction)
        changes = await versions.changes(transaction, stored, now=now, serving=workflows, is_worker=is_worker)
    if changes:
        async with await runtime.transaction(connection, write=True) as transaction:
            await versions.store(transaction, changes, await runtime.now(transaction))
            stored = await queries.schedules.read(transaction)
    served = (row for row in stored if (row.state.workflow, row.state.tenant) in versions.declared)
    times = ((schedules.due_at(*row), row.state) for row in served if row.state.workflow in workflows)
    return [Due(at, state) for at, state in times if at is not None], now


async def next_due(runtime: Runtime, connection: Any) -> int | None:
    found, _ = await survey(runtime, runtime.catalog.workflows, connection)
    return min((one.at for one in found), default=None)


async def start_due(runtime: Runtime, connection: Any) -> int:
    """Start one batch for each schedule that is due, so that none holds up another. Returns how many started."""
    found, now = await survey(runtime, runtime.catalog.workflows, connection)
    return sum([await _start_batch(runtime, one.state, connection) for one in found if one.at <= now])


async def _start_batch(
    runtime: Runtime, state: ScheduleState, connection: Any = None, most: int = schedules.BATCH
) -> int:
    work = DueStarts(runtime, state.workflow, state.tenant, most)
    try:
        await commit(runtime, work, connection)
    except FAULTS as error:
        if is_outage(error):
            raise
        if len(work.instants) > 1:  # they may refuse each other, as a start requirement can
            return await _start_batch(runtime, state, connection, most=1)
        log.error(
            "The schedule of %s cannot start an instance, and will try again. %s", state.workflow, describe(error)
        )
        await _note_failure(runtime, state, Failure.of(error), connection)
        return 0
    new = work.state
    if new and new.skipped_until and new.skipped_until != state.skipped_until and new.timing:
        report = log.warning if new.timing.catch_up == "all" else log.info
        report("The schedule of %s has skipped what it missed up to %s.", new.workflow, iso(new.skipped_until))
    return len(work.instants)


async def _note_failure(runtime: Runtime, tried: ScheduleState, failure: Failure, connection: Any) -> None:
    async with await runtime.transaction(connection, write=True) as transaction:
        row = await queries.schedules.lock(transaction, tried.workflow, tried.tenant)
        if row and row.state.last_instance == tried.last_instance:  # else another worker has got past it
            now = await runtime.now(transaction)
            await queries.schedules.save(transaction, schedules.failed(schedules.counted(row.state, now), failure, now))


class Scheduler:
    """A worker's thread for schedules. A start may run the application's code, which the worker's loop must not."""

    def __init__(self, runtime: Runtime, workflows: list[str]) -> None:
        self._runtime, self._workflows = replace(runtime, awaits=False), workflows
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        context = fresh_context()
        self._thread = start_thread("stagework-schedules", lambda: context.run(self._run))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._thread.join(timeout=5)

    def _run(self) -> None:
        pause, is_failing = 0.0, False
        while not self._stopped.wait(pause):
            try:
                pause, is_failing = complete(self._start_due()), False
            except BaseException as error:
                if not (is_failing or is_outage(error)):  # the worker's loop reports those
                    log.error("Schedules cannot go on for now, and will be tried again. %s", describe(error))
                pause, is_failing = POLL, True

    async def _start_due(self) -> float:
        """Start the instances that are due. Returns the seconds until the next look."""
        found, now = await survey(self._runtime, self._workflows, is_worker=True)
        for one in found:
            if one.at <= now and not self._stopped.is_set():
                await _start_batch(self._runtime, one.state)
        waits = [PACE if one.at <= now else (one.at - now) / 1e6 for one in found]
        return min([*waits, POLL if self._runtime.schedules.declared else IDLE_POLL])
