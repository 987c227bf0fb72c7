"""The transaction in which a worker commits its results and leases more jobs.

The fence: a result counts only if the job's row still names this worker. That is enough to tell attempts apart, since
a worker never leases a job again until the commit of its last attempt is known to have happened.
"""

import time
from math import inf
from typing import Any

from stagework.core.commands import Conclude
from stagework.core.state import State
from stagework.engine.application.handlers import failed
from stagework.engine.commit.routine import Work, commit, commit_in_parts, is_outage
from stagework.engine.commit.unit import Unit
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.worker.capacity import MOST_JOBS, Capacity
from stagework.worker.due_times import DueTimes
from stagework.worker.faults import FAULTS, describe, log
from stagework.worker.fetcher import Fetcher
from stagework.worker.leased_job import LeasedJob
from stagework.worker.stuck import StuckInstances

ALONE_AFTER = 2  # the outages after which a result has a commit to itself


class Results:
    """The results that a worker has in hand, until each is committed."""

    def __init__(
        self,
        runtime: Runtime,
        worker: str,
        lease: int,
        due: DueTimes,
        capacity: Capacity,
        fetcher: Fetcher,
        stuck: StuckInstances,
        *,
        connection: Any,
        waits: bool,
    ) -> None:
        """With `waits`, a commit waits for an instance that is locked. Without, it is put off and the rest go on."""
        self._runtime, self.worker, self.lease = runtime, worker, lease
        self.due, self._capacity, self.fetcher = due, capacity, fetcher
        self._connection, self.waits, self._stuck = connection, waits, stuck
        self.finished: list[LeasedJob] = []  # for the next commit
        self._fresh: list[LeasedJob] = []  # leased by the commits of the present call
        self._postponed: list[LeasedJob] = []
        self._resume_at = inf
        self.unconfirmed: list[str] = []  # jobs that a commit may have leased to us before it failed

    def pending(self) -> bool:
        """Whether there is something to commit now."""
        return bool(self.finished or self.unconfirmed) or self._resume_at <= time.monotonic()

    def until_resumed(self) -> float:
        """Seconds until the postponed results are tried again."""
        return self._resume_at - time.monotonic()

    async def commit(self, fetching: bool) -> list[LeasedJob]:
        """Commit what has finished, and return new jobs to run. After an outage, the results are kept."""
        if self._resume_at <= time.monotonic():
            self.finished, self._postponed, self._resume_at = self.finished + self._postponed, [], inf
        for leased in [leased for leased in self.finished if leased.failed_commits >= ALONE_AFTER]:
            await self._commit_alone(leased)
        group = self.finished[:MOST_JOBS]  # with many slots, the first are at work again while the rest commit

        async def commit_part(part: list[LeasedJob]) -> None:
            await self._commit(part, fetching and part is group)

        self._fresh = []
        if group:
            await commit_in_parts(group, commit_part, self._commit_failure, FAULTS)
        elif self.unconfirmed or (fetching and self.fetcher.can_fetch()):
            await self._commit([], fetching)
        return self._fresh

    async def _commit_alone(self, leased: LeasedJob) -> None:
        """Commit a result that has been through outages. They may be its own doing, so it holds up no other."""
        try:
            await commit_in_parts([leased], self._commit, self._commit_failure, FAULTS)
        except FAULTS as outage:
            if self.waits:
                raise
            log.warning("Job %s cannot be committed for now. %s", leased.id, describe(outage))
            self.finished.remove(leased)
            self._postpone([leased], at_least=0.25)

    async def _commit_failure(self, leased: LeasedJob, error: BaseException) -> None:
        """A result that cannot be committed becomes its attempt's failure."""
        leased.result = failed(error)
        await commit_in_parts([leased], self._commit, self._give_up, FAULTS)

    async def _give_up(self, leased: LeasedJob, error: BaseException) -> None:
        """Leave the job's lease to expire, so that it is tried again then."""
        self._stuck.add(leased.instance, "cannot-commit", error)
        self.finished.remove(leased)
        del self._capacity.held[leased.id]
        self._capacity.recount()

    def _postpone(self, jobs: list[LeasedJob], at_least: float = 0.004) -> None:
        for leased in jobs:
            leased.weight, leased.commit_delay = 0, min(max(2 * leased.commit_delay, at_least), 0.25)
        self._postponed += jobs
        self._resume_at = min(self._resume_at, time.monotonic() + min(leased.commit_delay for leased in jobs))

    async def _commit(self, jobs: list[LeasedJob], fetching: bool = False) -> None:
        """One transaction, and the books that follow from it."""
        capacity, places = self._capacity, {leased.job.place for leased in jobs}
        capacity.learn(jobs)
        self.due.end_back_off(places)
        work = _Exchange(self, jobs, fetching)
        try:
            unit = await commit(self._runtime, work, self._connection)
            self.unconfirmed = []
            # Only now are they ours: the lease renewer must not look for a lease that is not yet committed.
            for leased in work.free:
                del capacity.held[leased.id]
            for leased in self.fetcher.fresh:
                leased.prepare(unit)
                capacity.held[leased.id] = leased
        except BaseException as error:
            capacity.recount()
            for leased in jobs if is_outage(error) else ():
                leased.failed_commits += 1
            raise
        self.due.end_back_off(places)
        done, fresh = set(jobs), self.fetcher.fresh
        self.finished = [leased for leased in self.finished if leased not in done]
        self.finished += [leased for leased in fresh if leased.result]
        self._fresh += [leased for leased in fresh if not leased.result]
        if len(work.free) < len(jobs):
            self._postpone([leased for leased in jobs if leased.instance in work.busy])
            capacity.recount()


class _Exchange(Work):
    """One transaction of a worker: finished jobs go behind the fence, and new ones are leased in their place."""

    def __init__(self, results: Results, jobs: list[LeasedJob], fetching: bool) -> None:
        self._results, self._jobs, self._fetching = results, jobs, fetching
        self._known = {leased.instance: leased.state for leased in jobs}
        self.max_age = min(self.max_age, results.lease // 4)  # new leases count from the time of the decision
        # As expected, until `lock` finds out:
        self.busy: set[str] = set()  # the instances that someone else's transaction holds
        self.free = jobs  # the jobs of all the others
        self._held = {leased.id for leased in jobs}  # those of them that are still ours

    async def believed(self, runtime: Runtime) -> dict[str, State] | None:
        return self._known if len(self._jobs) > 1 else None

    async def lock(self, unit: Unit) -> bool:
        results = self._results
        if self._known:
            self.busy = await unit.lock_known(self._known, wait=results.waits)
        await unit.tell_time()
        results.due.set_time(unit.now)
        if results.unconfirmed:
            await queries.jobs.release(unit.transaction, results.unconfirmed, results.worker, unit.now)
        self.free = [leased for leased in self._jobs if leased.instance not in self.busy]
        ids = [leased.id for leased in self.free]
        self._held = await queries.jobs.end(unit.transaction, ids, results.worker) if ids else set()
        return len(self._held) == len(self._jobs)

    async def decide(self, unit: Unit) -> None:
        fetcher = self._results.fetcher
        fetcher.begin(self._jobs, self._fetching)
        unit.pending.dequeued |= self._held
        unit.leaser = fetcher.chain
        # A job that is leased halfway must not be ended by a later result: of its own instance, or of a relative.
        unrelated = len({leased.state.root for leased in self.free}) == len(self.free)
        for leased in self.free:
            if unrelated and not unit.stepper.family.news:
                await unit.flush_if_full()
            held, job = leased.id in self._held, leased.job
            if leased.result and leased.instance in unit.states and (held or not leased.maybe_committed):
                at = min(leased.ended_at, unit.now)
                await unit.step(Conclude(job.number, job.name, leased.result, at, held, instance=leased.instance))

    async def before_commit(self, unit: Unit) -> None:
        results, due, fetcher = self._results, self._results.due, self._results.fetcher
        for state in unit.states.values():
            if state.wake_at is not None and state.workflow in due.workflows:
                due.expect(("wake", state.workflow), state.wake_at)
        if self._fetching:
            await fetcher.fetch(unit)
        for leased in self.free:
            leased.maybe_committed = True
        results.unconfirmed = list({*results.unconfirmed, *(one.id for one in fetcher.fresh if not one.result)})
