"""Leasing jobs inside a worker's transaction: those that its results create, and those that wait in the queue."""

from stagework.core.outcomes import Result, job_key
from stagework.core.state import Job, State
from stagework.engine.commit.pending import ALONE, Holder, lane_of
from stagework.engine.commit.routine import is_outage
from stagework.engine.commit.unit import Unit
from stagework.store import queries
from stagework.worker.capacity import Capacity
from stagework.worker.due_times import DueTimes
from stagework.worker.faults import POSTPONED, TakeoverGuard, describe, log
from stagework.worker.leased_job import LeasedJob

MOST_PASSES = 8  # exchanges in which the jobs that follow from results may go before those that wait in the queue


class Fetcher:
    def __init__(self, worker: str, lease: int, due: DueTimes, capacity: Capacity, takeover: TakeoverGuard) -> None:
        self._worker, self._lease = worker, lease
        self._due, self._capacity, self._takeover = due, capacity, takeover
        self.fresh: list[LeasedJob] = []  # of the transaction in hand
        self._chains, self._passes = False, 0

    def begin(self, leaving: list[LeasedJob], fetching: bool) -> None:
        """For a transaction that ends these jobs, or for a second try at it."""
        self._capacity.recount(leaving)
        self.fresh, self._chains = [], fetching and self._passes < MOST_PASSES

    def lanes(self) -> list[str]:
        """Those with a job that is due, in turn."""
        lanes = self._due.ready("lane")
        return [lane for lane in lanes if not lane.endswith(ALONE)] if self._capacity.suspect else lanes

    def can_fetch(self) -> bool:
        """Whether a job is due, and there is room for it."""
        return any(self._capacity.room(lane) > 0 for lane in self.lanes()[:1])

    def chain(self, unit: Unit, state: State, job: Job) -> Holder | None:
        """The commit that creates a job claims it too, if there is room."""
        capacity, place = self._capacity, job.place
        if place not in self._due.places or job.due_at is None:
            return None
        plain = not job.losses and place not in unit.runtime.catalog.limits
        plain = plain and not self._due.pauses.holds(place)
        if self._chains and plain and job.due_at <= unit.now and capacity.room(place) > 0:
            leased = LeasedJob(unit, state, job, capacity.weight(place))
            if leased.id not in capacity.held:  # else it is the job that has just ended, to be run again
                capacity.reserve(leased)
                self.fresh.append(leased)
                return Holder(unit.now + self._lease, self._worker)
        self._due.expect(("lane", lane_of(job)), job.due_at)
        return None

    async def fetch(self, unit: Unit) -> None:
        """No lane overtakes one whose turn it is, or quick jobs would always take the room that a slow one needs."""
        lanes = self.lanes()
        self._passes = self._passes + 1 if lanes else 0
        for lane in lanes:
            if (room := self._capacity.room(lane)) <= 0:
                return
            self._passes = 0
            self._due.served(("lane", lane))
            await self._fetch_from(unit, lane, await self._allowance(unit, lane, room))

    async def _allowance(self, unit: Unit, lane: str, room: int) -> int:
        """A stage's `concurrency` counts the leases of every worker, under its former names too."""
        place = lane.removesuffix(ALONE)
        if place not in unit.runtime.catalog.limits:
            return room
        limit, places = unit.runtime.catalog.limits[place]
        if not await queries.jobs.try_lock_lane(unit.transaction, places[0]):
            return 0
        lanes = [*places, *(one + ALONE for one in places)]
        count = await queries.jobs.count_leased(unit.transaction, lanes, self._takeover.expired_by(unit.now))
        return min(room, limit - count)

    async def _fetch_from(self, unit: Unit, lane: str, wanted: int) -> None:
        expired = self._takeover.expired_by(unit.now)
        found = await queries.jobs.lock_due(unit.transaction, lane, unit.now, expired, wanted) if wanted > 0 else []
        leases: list[tuple[str, int, str | None]] = []
        for due in found:
            id, holder = due.id, due.holder
            if id in self._capacity.held:
                if holder == self._worker:  # only its renewal is late
                    leases.append((id, unit.now + self._lease, holder))
                continue
            try:
                state = due.instance(unit.transaction)
                await unit.runtime.catalog.load(unit.transaction, [state.version])
                [job] = [job for job in state.jobs if job_key(state.id, job.number) == id]
                leased = LeasedJob(unit, state, job, self._capacity.weight(job.place))
            except Exception as error:
                if is_outage(error):
                    raise
                log.error("Job %s cannot be read, and is put off. %s", id, describe(error))
                leases.append((id, unit.now + POSTPONED, None))
                continue
            self._capacity.reserve(leased)
            if holder:
                leased.ended_at, leased.result = unit.now, Result("lost")
            self.fresh.append(leased)
            leases.append((id, unit.now + self._lease, self._worker))
        writes = queries.Writes()
        for lease in leases:
            writes.lease_job(*lease)
        await writes.send(unit.transaction)
        if not leases:
            self._due.back_off(("lane", lane))
        elif len(leases) == len(found) < wanted:  # if an overdue timer held some back, waking it surveys again
            self._due.mark_empty(("lane", lane))
