"""`inline=True`: the caller is a worker for the one instance that it has just started or changed.

It leases and commits as any worker does. So if it dies, its lease lapses and a worker finishes the instance.
"""

import time
from typing import NamedTuple

from stagework.core.instance.state import State
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.core.operations.outcomes import job_key
from stagework.engine.application.contexts import as_worker, held_by_own_workers
from stagework.engine.calls.families import with_descendants
from stagework.engine.commit.requests import Request, Requests
from stagework.engine.commit.routine import commit
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.limits import full_limits
from stagework.engine.runtime import Runtime
from stagework.errors import StoreError
from stagework.store import queries
from stagework.store.lanes import lane_of, place_of
from stagework.worker.consumer import Consumer
from stagework.worker.due import LEASE, run_all
from stagework.worker.faults import describe, log
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.lease_renewer import SlowRenewers

MOST_NAMED = 64  # jobs that one claim asks for by id
LONGEST_WAIT = 30  # seconds, for the jobs that workers have taken
SHORTEST_PAUSE, LONGEST_PAUSE = 0.002, 0.1  # seconds between looks at a job that this caller could not take


async def run_inline(runtime: Runtime, request: Request) -> None:
    """Commit a request, and then do the jobs that follow. The request is left with the instance as it is after them."""
    consumer = Consumer(runtime.reaching(ALL_TENANTS), list(runtime.catalog.workflows), 1, LEASE)
    consumer.results.fetcher.only = []
    ignored = held_by_own_workers()  # a handler that makes this call must not wait for its own job
    unit = await commit(runtime, _LeasingRequest(request, consumer), None)
    jobs = consumer.results.take_leased(unit)
    with as_worker(consumer.capacity.held), runtime.background.shared(SlowRenewers).watching(consumer):
        try:
            await _run(consumer, jobs)
            if state := request.state:
                latest = consumer.results.last_committed.get(state.id)
                request.state = latest if latest and _is_settled(latest) else await _finish(consumer, state, ignored)
        except StoreError as error:  # the call itself has succeeded, and an error would have it repeated
            log.warning("Instance %s is left to a worker. %s", request.command.instance, describe(error))


class _LeasingRequest(Requests):
    """The commit that queues the first job leases it too."""

    def __init__(self, request: Request, consumer: Consumer) -> None:
        super().__init__([request])
        self._consumer = consumer

    async def decide(self, unit: Unit) -> None:
        fetcher = self._consumer.results.fetcher
        self._consumer.due.set_time(unit.now)
        fetcher.begin([], fetching=True)
        unit.leaser = fetcher.chain
        await super().decide(unit)


async def _run(consumer: Consumer, jobs: list[LeasedJob]) -> int:
    """Run these jobs, and whichever the consumer leases after them. Returns how many handlers were called."""
    ran = await run_all(consumer, jobs)
    while consumer.has_work():
        ran += await run_all(consumer, await consumer.exchange())
    return ran


def _is_settled(state: State) -> bool:
    """Whether it is plain, without a look at the database, that no job of the instance's family is to follow."""
    return not (state.jobs or state.child_groups or state.undoing_in or (state.link and state.status != "running"))


class _DueJob(NamedTuple):
    lane: str
    is_behind_timer: bool  # of its instance, which is overdue and may end it


class _Look(NamedTuple):
    state: State
    jobs: dict[str, _DueJob]  # the family's, by id
    is_outdated: bool = False  # a parent changed while its children were read, so it may have jobs of its own by now


async def _finish(consumer: Consumer, state: State, ignored: frozenset[str]) -> State:
    """Do the jobs that went to the queue, such as those of parallel branches, and wait for those that others took."""
    pause, last_ran = SHORTEST_PAUSE, time.monotonic()
    while (look := await _look(consumer, state, ignored)).jobs or look.is_outdated:
        ids, ran = list(look.jobs), 0
        for first in range(0, len(ids), MOST_NAMED):
            consumer.results.fetcher.only = named = ids[first : first + MOST_NAMED]
            consumer.due.end_back_off()
            for id in named:
                consumer.due.expect(("lane", look.jobs[id].lane), 0)
            ran += await _run(consumer, [])
        if ran:
            pause, last_ran = SHORTEST_PAUSE, time.monotonic()
            continue
        is_held_back = not look.is_outdated and await _are_held_back(consumer, look.jobs)
        if is_held_back or time.monotonic() > last_ran + LONGEST_WAIT:
            break
        pause = min(2 * pause, LONGEST_PAUSE)
        time.sleep(pause)
    return look.state


async def _are_held_back(consumer: Consumer, jobs: dict[str, _DueJob]) -> bool:
    """Whether all these jobs wait in the queue for a cause that lasts.

    That a claim got none does not show it: a claim passes over a row or a limit that another has locked for a moment.
    """
    runtime, now = consumer.runtime, consumer.due.now()
    limits, places = runtime.catalog.limits.by_place, {place_of(job.lane) for job in jobs.values()}
    async with await runtime.transaction(write=False) as transaction:
        closed = {
            place
            for place in places
            if consumer.due.pauses.holds(place) or await full_limits(transaction, limits.get(place, ()), None, now)
        }
        queued = await queries.jobs.unheld(transaction, list(jobs))  # only now: one of ours may be what fills a limit

    def is_held_back(job: _DueJob, lane: str, due_at: int) -> bool:
        is_put_aside = lane != job.lane or due_at > now  # parked under a limit, or postponed
        return is_put_aside or job.is_behind_timer or place_of(lane) in closed

    return all(id in queued and is_held_back(job, *queued[id]) for id, job in jobs.items())


async def _highest_moved(unit: Unit, state: State) -> State:
    """The end of a child may have moved its parent on, as the last of a join does. That parent's work follows too."""
    while state.link and state.status != "running":
        parents = await unit.read([state.link.ancestors[-1]])
        if not parents or parents[0].visit.number == state.link.visit:
            break
        state = parents[0]
    return state


async def _look(consumer: Consumer, last_known: State, ignored: frozenset[str]) -> _Look:
    async with open_unit(consumer.runtime, None, write=False) as unit:
        if not (found := await unit.read([last_known.id])):
            return _Look(last_known, {})
        family, due = await with_descendants(unit, await _highest_moved(unit, found[0])), {}
        if jobs := [(state, job) for state in family for job in state.jobs]:
            await unit.tell_time()
            consumer.due.set_time(unit.now)
        for state, job in jobs:
            id, lane = job_key(state.id, job.number), lane_of(state, job)
            if job.due_at is not None and job.due_at <= unit.now and consumer.due.serves(lane) and id not in ignored:
                is_overdue = state.wake_at is not None and state.wake_at <= unit.now
                is_behind_timer = is_overdue or state.wake_job not in (None, job)
                due[id] = _DueJob(lane, is_behind_timer)
        # Each read sees the latest commits, and a child's end moves its parent in the same one.
        parents = {one.id: one.storage.write_count for one in family if one.child_groups or one.undoing_in}
        counts = await queries.instances.write_counts(unit.transaction, list(parents)) if parents else {}
    return _Look(found[0], due, counts != parents)
