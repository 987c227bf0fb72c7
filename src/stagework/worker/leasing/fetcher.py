"""Leasing jobs inside a worker's transaction: those that its results create, and those that wait in the queue."""

from stagework.core.instance.state import Job, State
from stagework.core.instance.tenants import label
from stagework.core.operations.outcomes import Result, job_key
from stagework.engine.commit.pending import NewLease
from stagework.engine.commit.routine import is_outage
from stagework.engine.commit.unit import Unit
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.store.lanes import MARKERS, SUSPECTS, home_lane, place_of, usual_lane
from stagework.worker.faults import POSTPONED, TakeoverGuard, lost
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.leasing.capacity import Capacity
from stagework.worker.leasing.due_times import DueTimes
from stagework.worker.leasing.limiter import Limiter
from stagework.worker.leasing.priorities import Ranking, highest_priorities
from stagework.worker.leasing.stuck import StuckInstances

MOST_PASSES = 8  # exchanges in which the jobs that follow from results may go before those that wait in the queue


class Fetcher:
    def __init__(
        self,
        runtime: Runtime,
        worker: str,
        lease: int,
        due: DueTimes,
        capacity: Capacity,
        takeover: TakeoverGuard,
        stuck: StuckInstances,
    ) -> None:
        self._worker, self._lease = worker, lease
        self._due, self._capacity, self._takeover, self._stuck = due, capacity, takeover, stuck
        self.limiter = Limiter(runtime.catalog.limits, worker, due, capacity, real_time=runtime.clock is None)
        self._limited, self._passed_over = runtime.catalog.limits.by_place, runtime.catalog.passed_over
        self._ranking: Ranking | None = None  # of the lanes that are due, if priorities differ
        self._highest: dict[str, int] = {}  # by tenant: the highest priority that waits in the queue
        self.fresh: list[LeasedJob] = []  # of the transaction in hand
        self.only: list[str] | None = None  # the ids of the jobs that it may take from the queue, if not all
        self._sizes: dict[str, int] = {}  # of the instances whose jobs it ends
        self._chains = False  # whether it may lease the jobs that it creates
        self._passes = 0  # exchanges since a job that was waiting in the queue was last leased

    def begin(self, leaving: list[LeasedJob], fetching: bool) -> None:
        """Begin leasing for a transaction that ends these jobs, or for a second try at it."""
        self._capacity.recount(leaving)
        self._sizes = {leased.instance: leased.size for leased in leaving}
        self.fresh, self._chains = [], fetching and self._passes < MOST_PASSES
        self._highest = highest_priorities(self._due.ready("lane")) if self._due.has_priorities else {}

    def lanes(self) -> list[str]:
        """The lanes that have a due job, in the order of their turns."""
        lanes = [] if self.only == [] else self._due.ready("lane")
        if self.only:
            lanes = [lane for lane in lanes if MARKERS not in lane]
        if self._capacity.on_trial:
            lanes = [lane for lane in lanes if not self._capacity.is_held_up(lane)]
        is_ranked = self._due.has_priorities and len(lanes) > 1
        self._ranking = Ranking(lanes, self._due.waited(lanes), self._passed_over) if is_ranked else None
        return self._ranking.lanes if self._ranking else lanes

    def can_fetch(self) -> bool:
        """Whether a job is due, and there is room for it; or whether a limit is to hear that an attempt has begun."""
        if self.limiter.unconfirmed and self.limiter.has_news():
            return True
        return any(self._capacity.room(lane) > 0 for lane in self.lanes()[:1])

    def chain(self, unit: Unit, state: State, job: Job, id: str, lane: str) -> NewLease | None:
        """The commit that creates a job leases it too, if there is room."""
        capacity, place = self._capacity, job.place
        if job.due_at is None or not (lane in self._due.places or self._due.serves(lane)):
            return None
        must_queue = lane.endswith(SUSPECTS) or place in self._limited or self._due.pauses.holds(place)
        if self._highest and state.priority < self._highest.get(label(state.tenant), state.priority):
            must_queue = True
        may_begin = self._chains and not must_queue and job.kind != "late"
        if may_begin and job.due_at <= unit.now and capacity.room(place) > 0:
            size = self._sizes.get(state.id, 0)
            leased = LeasedJob.of(unit, id, state, job, capacity.weight(place, size), size)
            if id not in capacity.held:  # else it is the job that has just ended, to be run again
                capacity.reserve(leased)
                self.fresh.append(leased)
                return unit.now + self._lease, self._worker
        self._due.expect(("lane", lane), job.due_at)
        return None

    async def fetch(self, unit: Unit) -> None:
        """Lease jobs from the queue.

        No lane overtakes one whose turn it is, or quick jobs would always take the room that a slow one needs.
        """
        lanes = self.lanes()
        self._passes = self._passes + 1 if lanes else 0
        ranking, served = self._ranking, []
        full: set[str] = set()  # the places at a limit. Their lanes keep their turns, or one tenant would have all
        for lane in lanes:
            if full and place_of(lane) in full:
                continue
            if (room := self._capacity.room(lane)) <= 0:
                break
            self._passes = 0
            if ranking:
                room = min(room, ranking.owed.get(lane, room))
            if not (MARKERS in lane or (self._limited and place_of(lane) in self._limited)):
                await self._fetch_from(unit, lane, room)
            elif not await self._fetch_limited(unit, lane, room):
                full |= self.limiter.limits.sharing_with({place_of(lane)}) & self._due.closed.keys()
                continue
            self._due.served(("lane", lane))
            served.append(lane)
        if ranking:
            ranking.note_leases(served, [leased.state for leased in self.fresh])

    async def _fetch_limited(self, unit: Unit, lane: str, room: int) -> bool:
        """Lease from a lane that has limits. Returns False if the lane's limits gave it no turn."""

        async def lease(due: queries.jobs.DueJob, writes: queries.Writes) -> LeasedJob | bool:
            before = len(self.fresh)
            is_taken = await self._take(unit, home_lane(lane), due, writes)
            return self.fresh[-1] if len(self.fresh) > before and not self.fresh[-1].result else is_taken

        limiter, expired, most = self.limiter, self._takeover.expired_by(unit.now), len(self.fresh) + room
        reads_on = lane in limiter.parking
        had_turn = await limiter.fetch(unit, lane, room, expired, lease, self.only)
        if self._ranking and not reads_on and lane in limiter.parking and len(self.fresh) < most:
            # It only parked its first jobs. Those behind them go before any of a lower priority.
            await limiter.fetch(unit, lane, most - len(self.fresh), expired, lease, self.only)
        return had_turn

    async def _fetch_from(self, unit: Unit, lane: str, wanted: int) -> None:
        expired = self._takeover.expired_by(unit.now)
        found = await queries.jobs.lock_due(unit.transaction, lane, unit.now, expired, wanted, self.only)
        writes, taken = queries.Writes(), 0
        for due in await queries.jobs.with_instances(unit.transaction, found, self._capacity.free_bytes()):
            taken += await self._take(unit, lane, due, writes)
        await writes.send(unit.transaction)
        if not taken:
            self._due.back_off(("lane", lane))
        elif taken == len(found) < wanted:  # if an overdue timer held some back, waking it refreshes the due times
            self._due.mark_empty(("lane", lane))

    async def _take(self, unit: Unit, lane: str, due: queries.jobs.DueJob, writes: queries.Writes) -> bool:
        """Lease a job. Returns False if it must wait: for its last result, or for a wake job that may end it."""
        if due.id in self._capacity.held:
            if due.holder == self._worker:  # only its renewal is late
                writes.lease_job(due.id, unit.now + self._lease, self._worker)
            return due.holder == self._worker
        try:
            state = due.instance(unit.transaction)
            await unit.runtime.catalog.load(unit.transaction, [state.version])
            [job] = [job for job in state.jobs if job_key(state.id, job.number) == due.id]
            leased = LeasedJob.of(unit, due.id, state, job, self._capacity.weight(job.place, due.size), due.size)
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
        elif job.kind == "late":  # it is not running after all, and must not begin
            leased.ended_at, leased.result = unit.now, Result("later")
        elif lane.endswith(SUSPECTS):
            leased.trial = "waiting" if job.prime_suspect else "running"
            if job.prime_suspect:  # it is not yet alone
                await queries.jobs.move(unit.transaction, due.id, usual_lane(state, job), holder=None)
        self._capacity.reserve(leased)
        self.fresh.append(leased)
        writes.lease_job(due.id, unit.now + self._lease, self._worker)
        return True
