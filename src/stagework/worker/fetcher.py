"""Leasing jobs inside a worker's transaction: those that its results create, and those that wait in the queue."""

from stagework.core.outcomes import job_key
from stagework.core.state import Job, State
from stagework.engine.commit.pending import SUSPECTS, Holder, lane_of, place_of, usual_lane
from stagework.engine.commit.routine import is_outage
from stagework.engine.commit.unit import Unit
from stagework.store import queries
from stagework.worker.capacity import Capacity
from stagework.worker.due_times import DueTimes
from stagework.worker.faults import POSTPONED, TakeoverGuard, lost
from stagework.worker.leased_job import LeasedJob
from stagework.worker.stuck import StuckInstances

MOST_PASSES = 8  # exchanges in which the jobs that follow from results may go before those that wait in the queue


class Fetcher:
    def __init__(
        self, worker: str, lease: int, due: DueTimes, capacity: Capacity, takeover: TakeoverGuard, stuck: StuckInstances
    ) -> None:
        self._worker, self._lease = worker, lease
        self._due, self._capacity, self._takeover, self._stuck = due, capacity, takeover, stuck
        self.fresh: list[LeasedJob] = []  # of the transaction in hand
        self.only: list[str] | None = None  # the ids of the jobs that it may take from the queue, if not all
        self._sizes: dict[str, int] = {}  # of the instances whose jobs it ends
        self._chains = False  # whether it may lease the jobs that it creates
        self._passes = 0  # exchanges since a job that was waiting in the queue was last leased

    def begin(self, leaving: list[LeasedJob], fetching: bool) -> None:
        """For a transaction that ends these jobs, or for a second try at it."""
        self._capacity.recount(leaving)
        self._sizes = {leased.instance: leased.size for leased in leaving}
        self.fresh, self._chains = [], fetching and self._passes < MOST_PASSES

    def lanes(self) -> list[str]:
        """The lanes that have a due job, in the order of their turns."""
        lanes = [] if self.only == [] else self._due.ready("lane")
        return [lane for lane in lanes if not self._capacity.is_held_up(lane)] if self._capacity.on_trial else lanes

    def can_fetch(self) -> bool:
        """Whether a job is due, and there is room for it."""
        return any(self._capacity.room(lane) > 0 for lane in self.lanes()[:1])

    def chain(self, unit: Unit, state: State, job: Job) -> Holder | None:
        """The commit that creates a job leases it too, if there is room."""
        capacity, place, lane = self._capacity, job.place, lane_of(state, job)
        if job.due_at is None or not (lane in self._due.places or self._due.serves(lane)):
            return None
        must_queue = lane.endswith(SUSPECTS) or place in unit.runtime.catalog.limits or self._due.pauses.holds(place)
        if self._chains and not must_queue and job.due_at <= unit.now and capacity.room(place) > 0:
            size = self._sizes.get(state.id, 0)
            leased = LeasedJob.of(unit, state, job, capacity.weight(place, size), size)
            if leased.id not in capacity.held:  # else it is the job that has just ended, to be run again
                capacity.reserve(leased)
                self.fresh.append(leased)
                return Holder(unit.now + self._lease, self._worker)
        self._due.expect(("lane", lane), job.due_at)
        return None

    async def fetch(self, unit: Unit) -> None:
        """Lease jobs from the queue.

        No lane overtakes one whose turn it is, or quick jobs would always take the room that a slow one needs.
        """
        lanes = self.lanes()
        self._passes = self._passes + 1 if lanes else 0
        full: set[str] = set()  # the places at their limit. Their lanes keep their turns, or one tenant would have all
        for lane in lanes:
            if full and place_of(lane) in full:
                continue
            if (room := self._capacity.room(lane)) <= 0:
                return
            self._passes = 0
            if (allowance := await self._allowance(unit, lane, room)) > 0:
                self._due.served(("lane", lane))
                await self._fetch_from(unit, lane, allowance)
            else:
                full.add(place_of(lane))
                self._due.back_off_place(place_of(lane))

    async def _allowance(self, unit: Unit, lane: str, room: int) -> int:
        """How many jobs a stage's `concurrency` allows. It counts every worker's leases, under former names too."""
        place = place_of(lane)
        if place not in unit.runtime.catalog.limits:
            return room
        limit, places = unit.runtime.catalog.limits[place]
        if not await queries.jobs.try_lock_lane(unit.transaction, places[0]):
            return 0
        expired = self._takeover.expired_by(unit.now)
        leased = [await queries.jobs.count_leased(unit.transaction, one, expired) for one in places]
        return min(room, limit - sum(leased))

    async def _fetch_from(self, unit: Unit, lane: str, wanted: int) -> None:
        expired = self._takeover.expired_by(unit.now)
        found = await queries.jobs.lock_due(unit.transaction, lane, unit.now, expired, wanted, self.only)
        writes, taken = queries.Writes(), 0
        for due in await queries.jobs.with_instances(unit.transaction, found, self._capacity.free_bytes()):
            if due.id not in self._capacity.held:
                if not await self._lease_job(unit, lane, due, writes):
                    continue
            elif due.holder == self._worker:  # only its renewal is late
                writes.lease_job(due.id, unit.now + self._lease, self._worker)
            else:
                continue
            taken += 1
        await writes.send(unit.transaction)
        if not taken:
            self._due.back_off(("lane", lane))
        elif taken == len(found) < wanted:  # if an overdue timer held some back, waking it refreshes the due times
            self._due.mark_empty(("lane", lane))

    async def _lease_job(self, unit: Unit, lane: str, due: queries.jobs.DueJob, writes: queries.Writes) -> bool:
        """Returns False if the job must wait for its instance's wake job, which may end it."""
        try:
            state = due.instance(unit.transaction)
            await unit.runtime.catalog.load(unit.transaction, [state.version])
            [job] = [job for job in state.jobs if job_key(state.id, job.number) == due.id]
            leased = LeasedJob.of(unit, state, job, self._capacity.weight(job.place, due.size), due.size)
        except Exception as error:
            if is_outage(error):
                raise
            self._stuck.add(due.instance_id, "cannot-read", error)
            writes.lease_job(due.id, unit.now + POSTPONED, None)
            return True
        if state.jobs[0] is not job and state.wake_job:
            return False
        if due.holder:
            leased.ended_at, leased.result = unit.now, lost(self._lease, on_trial=lane.endswith(SUSPECTS))
        elif lane.endswith(SUSPECTS):
            leased.trial = "waiting" if job.prime_suspect else "running"
            if job.prime_suspect:  # it is not yet alone
                await queries.jobs.move(unit.transaction, due.id, usual_lane(state, job), holder=None)
        self._capacity.reserve(leased)
        self.fresh.append(leased)
        writes.lease_job(due.id, unit.now + self._lease, self._worker)
        return True
