"""The transaction in which a worker commits its results and leases more jobs.

The fence: a result counts only if the job's row still names this worker. That is enough to tell attempts apart, since
a worker never leases a job again until the commit of its last attempt is known to have happened.
"""

import time
from functools import partial
from math import inf
from typing import Any

from stagework.core.outcomes import conclude
from stagework.engine.application.handlers import failed
from stagework.engine.commit.rehearsal import pays_to_rehearse, rehearse
from stagework.engine.commit.unit import FRESH, Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.worker.capacity import MOST_JOBS, Capacity
from stagework.worker.due_times import DueTimes
from stagework.worker.faults import FAULTS, describe, is_outage, log
from stagework.worker.fetcher import Fetcher
from stagework.worker.leased_job import LeasedJob

SINGLY = 2  # the failed commits after which a result has a commit to itself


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
        *,
        connection: Any,
        waits: bool,
    ) -> None:
        """With `waits`, a commit waits for an instance that is locked. Without, it is put off and the rest go on."""
        self._runtime, self._worker, self._lease = runtime, worker, lease
        self._due, self._capacity, self._fetcher = due, capacity, fetcher
        self._connection, self._waits = connection, waits
        self.finished: list[LeasedJob] = []  # for the next commit
        self._postponed: list[LeasedJob] = []
        self._resume_at = inf
        self._unconfirmed: list[str] = []  # jobs that a commit may have leased to us before it failed

    def pending(self) -> bool:
        """Whether there is something to commit now."""
        return bool(self.finished or self._unconfirmed) or self._resume_at <= time.monotonic()

    def until_resumed(self) -> float:
        """Seconds until the postponed results are tried again."""
        return self._resume_at - time.monotonic()

    async def commit(self, fetching: bool) -> list[LeasedJob]:
        """Commit what has finished, and return new jobs to run. If it fails, the results are kept."""
        if self._resume_at <= time.monotonic():
            self.finished, self._postponed, self._resume_at = self.finished + self._postponed, [], inf
        if troubled := [leased for leased in self.finished if leased.failed_commits >= SINGLY]:
            self.finished = [leased for leased in self.finished if leased.failed_commits < SINGLY]
            await self._commit_singly(troubled)
        if not (self.pending() or (fetching and self._fetcher.can_fetch())):
            return []
        group = self.finished[:MOST_JOBS]  # with many slots, the first are at work again while the rest commit
        try:
            fresh = await self._transact(group, fetching=fetching)
        except FAULTS as error:
            outage = is_outage(error)
            for leased in group:
                leased.failed_commits += 1 if outage else SINGLY
            if outage or not group:
                raise
            return await self.commit(fetching)
        self.finished = self.finished[len(group) :] + [leased for leased in fresh if leased.result]
        return [leased for leased in fresh if not leased.result]

    async def _commit_singly(self, jobs: list[LeasedJob]) -> None:
        """A result that the database refuses becomes its attempt's failure."""
        for index, leased in enumerate(jobs):
            for last in False, True:
                try:
                    await self._transact([leased], fetching=False)
                    break
                except FAULTS as error:
                    if is_outage(error) and self._waits:
                        raise
                    if is_outage(error):  # perhaps its own doing, so the others go first next time
                        log.warning("Job %s cannot be committed for now. %s", leased.id, describe(error))
                        return self._postpone([*jobs[index + 1 :], leased], at_least=0.25)
                    leased.result = failed(error)
                    if last:
                        log.error("Job %s cannot be committed, and is left to expire. %s", leased.id, describe(error))
                        del self._capacity.held[leased.id]
                        self._capacity.recount()
        return None

    def _postpone(self, jobs: list[LeasedJob], at_least: float = 0.004) -> None:
        for leased in jobs:
            leased.weight, leased.commit_delay = 0, min(max(2 * leased.commit_delay, at_least), 0.25)
        self._postponed += jobs
        self._resume_at = min(self._resume_at, time.monotonic() + min(leased.commit_delay for leased in jobs))

    async def _transact(self, finished: list[LeasedJob], fetching: bool) -> list[LeasedJob]:
        capacity, places = self._capacity, {leased.job.place for leased in finished}
        capacity.learn(finished)
        self._due.end_back_off(places)
        try:
            unit, busy = await self._commit(finished, fetching)
            # Only now are they ours: the lease renewer must not look for a lease that is not yet committed.
            for leased in finished:
                if leased.instance not in busy:
                    del capacity.held[leased.id]
            for leased in self._fetcher.fresh:
                leased.prepare(unit)
                capacity.held[leased.id] = leased
        except BaseException:
            capacity.recount()
            raise
        self._due.end_back_off(places)
        if busy:
            self._postpone([leased for leased in finished if leased.instance in busy])
            capacity.recount()
        return self._fetcher.fresh

    async def _commit(self, finished: list[LeasedJob], fetching: bool) -> tuple[Unit, set[str]]:
        """Returns the unit, and the instances that someone else's transaction holds up."""
        known, rehearsal = {leased.instance: leased.state for leased in finished}, None
        if pays_to_rehearse(self._runtime, self._connection, len(finished)):
            self._fetcher.begin(finished, fetching)
            all_ours = partial(self._conclude, finished=finished, ours={leased.id for leased in finished})
            rehearsal = await rehearse(self._runtime, known, all_ours)
        async with open_unit(self._runtime, self._connection, write=True, timed=False) as unit:
            busy = await unit.lock_known(known, self._waits) if known else set()
            await unit.tell_time()
            self._due.set_time(unit.now)
            if self._unconfirmed:
                await queries.jobs.release(unit.transaction, self._unconfirmed, self._worker, unit.now)
            free = [leased for leased in finished if leased.instance not in busy]
            ours = await queries.jobs.end(unit.transaction, [one.id for one in free], self._worker) if free else set()
            as_believed = unit.finds(known) and len(ours) == len(finished)
            if rehearsal and as_believed and unit.adopt(rehearsal, min(FRESH, self._lease // 4)):
                await unit.finish()
            else:
                self._fetcher.begin(finished, fetching)
                await self._conclude(unit, free, ours)
            for state in unit.states.values():
                if state.wake_at is not None and state.workflow in self._due.workflows:
                    self._due.expect(("wake", state.workflow), state.wake_at)
            if fetching:
                await self._fetcher.fetch(unit)
            for leased in free:
                leased.maybe_committed = True
            self._unconfirmed = list(
                {*self._unconfirmed, *(leased.id for leased in self._fetcher.fresh if not leased.result)}
            )
        self._unconfirmed = []
        return unit, busy

    async def _conclude(self, unit: Unit, finished: list[LeasedJob], ours: set[str]) -> None:
        """Play each result. `ours` are the jobs that passed the fence."""
        unit.ledger.dequeued |= ours
        take = partial(self._fetcher.chain, unit)
        # A job that is claimed halfway must not be ended by a later result: of its own instance, or of a relative.
        apart = len({leased.state.root for leased in finished}) == len(finished)
        for leased in finished:
            if apart and not unit.has_family():
                await unit.keep_up(take)
            held, result = leased.id in ours, leased.result
            if result is None or leased.instance not in unit.states or (leased.maybe_committed and not held):
                continue
            at = min(leased.ended_at, unit.now)
            await unit.catch_up(leased.instance, at)
            before = unit.states[leased.instance]
            command = partial(conclude, number=leased.job.number, name=leased.job.name, result=result, held=held)
            await unit.decide(leased.instance, command, None, at)
            if held and result.kind == "later":  # its row must come back, even if the instance is just as it was
                unit.ledger.supersede(before)
        await unit.finish(take)
