"""The results that a worker has in hand, and the transaction in which it commits them and leases more jobs."""

import time
from collections.abc import Callable, Hashable
from math import inf
from typing import Any

from msgspec.structs import replace

from stagework.core.instance.state import State
from stagework.core.operations.outcomes import Result
from stagework.engine.application.handlers import failed
from stagework.engine.calls.scanning import by_size
from stagework.engine.commit.answers import NeedsApplication
from stagework.engine.commit.routine import commit, commit_in_parts, is_outage
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.store.lanes import lane_of
from stagework.worker.committing.code_commits import CodeCommits, Ended
from stagework.worker.committing.conclusions import Conclusions, kind_of
from stagework.worker.faults import FAULTS, describe, log
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.leasing.capacity import MOST_JOBS, SLICE, Capacity
from stagework.worker.leasing.due_times import DueTimes
from stagework.worker.leasing.fetcher import Fetcher
from stagework.worker.leasing.stuck import StuckInstances

FEW_ROOTS = 32  # that one commit may read without asking how large they are
ALONE_AFTER = 2  # the outages after which a result has a commit to itself
# Code that keeps meeting what looks like an outage is taken to cause it: after so many errors over so many seconds,
# or after it has lost its connection so many times.
LEAST_CODE_FAULTS, PATIENCE, MOST_DISCONNECTIONS = 2, 2.5, 5


class Results:
    """Most results share the loop's commit, which runs none of the application's code. The rest go to `with_code`."""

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
        interrupt: Callable[[], object] | None,
    ) -> None:
        """`interrupt` ends the wait of a worker's loop. With no loop, all is done in the caller's thread, and waits."""
        self._runtime, self.worker, self.lease = runtime, worker, lease
        self.due, self._capacity, self.fetcher = due, capacity, fetcher
        self._connection, self.waits, self._stuck = connection, interrupt is None, stuck
        self.with_code = CodeCommits(runtime, worker, connection, interrupt)
        self.needing_code: set[Hashable] = set()  # the kinds of result and of timer that have lately led to code
        self.finished: list[LeasedJob] = []  # for the next commit
        self._fresh: list[LeasedJob] = []  # leased by the commits of the present call
        self._postponed: list[LeasedJob] = []
        self._resume_at = inf
        self._stopping = False
        self.unconfirmed: list[str] = []  # jobs that a commit may have leased to us before it failed
        self.last_committed: dict[str, State] = {}  # the instances of the last commit, kept only if it `waits`

    def pending(self) -> bool:
        """Whether there is something to commit now."""
        return bool(self.finished or self.unconfirmed) or self._resume_at <= time.monotonic()

    def until_resumed(self) -> float:
        """Seconds until the results that are postponed, or that wait for a thread, are looked at again."""
        return min(self._resume_at - time.monotonic(), 2 * SLICE if self.with_code.has_waiting() else inf)

    async def commit(self, fetching: bool) -> list[LeasedJob]:
        """Commit what has finished, and return new jobs to run. After an outage, the results are kept."""
        if self._resume_at <= time.monotonic():
            self.finished, self._postponed, self._resume_at = self.finished + self._postponed, [], inf
        self._pass_on_those_with_code()
        for leased in [leased for leased in self.finished if leased.failed_commits >= ALONE_AFTER]:
            await self._commit_alone(leased)
        # With many slots, the first are at work again while the rest commit.
        group = await self._fitting_in_memory(self.finished[:MOST_JOBS])

        async def commit_part(part: list[LeasedJob]) -> None:
            await self._commit(part, fetching and part is group)

        self._fresh = []
        if group:
            await commit_in_parts(group, commit_part, self._fail, FAULTS)
        elif self.unconfirmed or (fetching and not self.waits_for_code() and self.fetcher.can_fetch()):
            await self._commit([], fetching)
        return self._fresh

    async def _fitting_in_memory(self, jobs: list[LeasedJob]) -> list[LeasedJob]:
        """The first of these jobs. A child's step also reads its root, whose size only the database knows."""
        jobs = jobs[: queries.instances.how_many_fit([leased.size for leased in jobs])]
        if len(jobs) > FEW_ROOTS and len({leased.state.root for leased in jobs if leased.state.link}) > FEW_ROOTS:
            first, *_ = await by_size(self._runtime, self._connection, [leased.instance for leased in jobs])
            return jobs[: len(first)]
        return jobs

    def waits_for_code(self) -> bool:
        """Whether the caller's thread is to make some commits with code, before it leases more."""
        return self.waits and self.with_code.has_waiting()

    async def commit_with_code(self) -> None:
        """Make in this thread all the commits in which the application's code runs."""
        while await self.with_code.commit_next():
            self.collect()

    def stop_code(self) -> None:
        """The worker's grace is over, so the jobs whose commits need the application's code go back to the queue."""
        self._stopping = True
        self._hand_back(self.with_code.stop())

    def _hand_back(self, jobs: list[LeasedJob]) -> None:
        for leased in jobs:
            leased.result, leased.is_committing = _in_place_of(leased.result, Result("later")), False
        self.finished += jobs

    def _pass_on_those_with_code(self) -> None:
        leaving = [one for one in self.finished if one.result and self._needs_code(one, one.result)]
        if leaving:
            gone = set(leaving)
            self.finished[:] = [leased for leased in self.finished if leased not in gone]
            if self._stopping:
                return self._hand_back(leaving)
            for leased in leaving:
                self.with_code.add(leased)
        return None

    def _needs_code(self, leased: LeasedJob, result: Result) -> bool:
        if result.needs_code:
            return True
        is_likely = leased.job.kind == "wake" or (self.needing_code and kind_of(leased) in self.needing_code)
        return bool(is_likely) and result.has_run

    def collect(self) -> None:
        """Keep the books for the commits with code that have ended, and lease no more where they fall behind."""
        code, due = self.with_code, self.due
        if code.ended:
            while code.ended:
                self._note(code.ended.popleft())
            self._capacity.recount()
        for place in code.backed_up():
            due.back_off_place(place)
        if held_up := [leased for leased in code.held_up() if leased.weight]:
            self._capacity.release_slots(held_up)

    def _note(self, ended: Ended) -> None:
        work, error = ended.work, ended.error
        for leased in work.jobs:
            leased.is_committing = False
        if error or work.unit is None:
            return self._note_failure(work, error or RuntimeError())
        for leased in work.free:
            leased.took = (leased.took or 0) + ended.seconds / len(work.jobs)
            if not work.unit.asked_application:
                self.needing_code.discard(kind_of(leased))
        self._capacity.learn(work.free)
        self._forget(work)
        self._keep_states(work.unit)
        self.expect_timers(work.unit)
        for state in work.unit.states.values():
            for job in state.jobs:
                if job.due_at is not None and self.due.serves(lane := lane_of(state, job)):
                    self.due.expect(("lane", lane), job.due_at)
        return self.due.end_back_off()  # other jobs of these instances may have waited for them

    def _note_failure(self, work: Conclusions, error: BaseException) -> None:
        """An outage is sat out, unless the code meets one every time. Any other error fails the attempt."""
        if self._stopping:
            return self._hand_back(work.jobs)
        for leased in work.jobs:
            leased.failed_commits += 1
        if len(work.jobs) > 1:  # each is tried alone
            self.finished += work.jobs
            return None
        [leased] = work.jobs
        self.finished.append(leased)
        if fault := work.unit and work.unit.code_fault:
            faults = leased.code_faults = (*leased.code_faults, time.monotonic())
            leased.is_last_try = len(faults) >= LEAST_CODE_FAULTS and (self.waits or faults[-1] - faults[0] > PATIENCE)
        if not is_outage(error) or (fault == "disconnected" and len(leased.code_faults) >= MOST_DISCONNECTIONS):
            return self._fail_attempt(leased, error)
        if self.waits and not fault:
            raise error
        if not self.waits:
            log.warning("Job %s cannot be committed for now. %s", leased.id, describe(error))
            self._postpone([self.finished.pop()], at_least=0.05)
        return None

    async def _commit_alone(self, leased: LeasedJob) -> None:
        """Commit a result that has been through outages. They may be its own doing, so it holds up no other."""
        try:
            await commit_in_parts([leased], self._commit, self._fail, FAULTS)
        except FAULTS as outage:
            if self.waits:
                raise
            log.warning("Job %s cannot be committed for now. %s", leased.id, describe(outage))
            self.finished.remove(leased)
            self._postpone([leased], at_least=0.25)

    async def _fail(self, leased: LeasedJob, error: BaseException) -> None:
        self._fail_attempt(leased, error)

    def _fail_attempt(self, leased: LeasedJob, error: BaseException) -> None:
        """A result that cannot be committed becomes its attempt's failure.

        If that cannot be committed either, the job's lease is left to expire, so that it is tried again then.
        """
        if not (leased.is_uncommittable or leased.job.kind == "wake"):
            leased.result, leased.is_uncommittable, leased.code_faults = _failure_for(leased.result, error), True, ()
            return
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
        """Commit those of the jobs that lead to none of the application's code, and pass the others on."""
        while True:
            if self.with_code.has_waiting():  # another part of the group may have passed some on
                jobs = [leased for leased in jobs if not leased.is_committing]
            try:
                return await self._exchange(jobs, fetching)
            except NeedsApplication as need:
                if need.kinds <= self.needing_code:  # trying again would get no further
                    raise
                self.needing_code |= need.kinds
                self._pass_on_those_with_code()

    async def _exchange(self, jobs: list[LeasedJob], fetching: bool) -> None:
        """One transaction, and the books that follow from it."""
        capacity, places = self._capacity, {leased.job.place for leased in jobs}
        capacity.learn(jobs)
        self.due.end_back_off(places)
        work = _Exchange(self, jobs, fetching)
        try:
            unit = await commit(self._runtime, work, self._connection)
            self.unconfirmed = []
            self._prepare_leased(unit)
        except BaseException as error:
            capacity.recount()
            for leased in jobs if is_outage(error) else ():
                leased.failed_commits += 1
            raise
        self.due.end_back_off(places)
        self._forget(work)
        done = set(jobs)
        self.finished = [leased for leased in self.finished if leased not in done]
        self._fresh += self._hold_leased()
        if len(work.free) < len(jobs):
            capacity.recount()

    def take_leased(self, unit: Unit) -> list[LeasedJob]:
        """The jobs to run, of those that a commit of the caller's own has leased through our fetcher."""
        self._prepare_leased(unit)
        return self._hold_leased()

    def _keep_states(self, unit: Unit) -> None:
        if self.waits:
            self.last_committed = unit.states

    def _prepare_leased(self, unit: Unit) -> None:
        self._keep_states(unit)
        for leased in self.fetcher.fresh:
            leased.prepare(unit)

    def _hold_leased(self) -> list[LeasedJob]:
        """Only after the commit are they ours: the lease renewer must not look for a lease that is not committed."""
        fresh = self.fetcher.fresh
        self._capacity.held.update({leased.id: leased for leased in fresh})
        self.finished += [leased for leased in fresh if leased.result]
        return [leased for leased in fresh if not leased.result]

    def _forget(self, work: Conclusions) -> None:
        """Let go of the jobs that a commit has ended. Those whose instances were locked are tried again soon."""
        for leased in work.free:
            del self._capacity.held[leased.id]
        if len(work.free) < len(work.jobs):
            ended = set(work.free)
            self._postpone([leased for leased in work.jobs if leased not in ended])

    def expect_timers(self, unit: Unit) -> None:
        for state in unit.states.values():
            if state.wake_at is not None and state.workflow in self.due.workflows and not state.wake_job:
                self.due.expect(("wake", state.workflow), state.wake_at)


def _in_place_of(dropped: Result | None, result: Result) -> Result:
    """A result that still tells a rollback what the handler did, though its own result is not committed."""
    may_have_worked = dropped is not None and (dropped.kind == "done" or dropped.may_have_worked)
    return replace(result, may_have_worked=may_have_worked)


def _failure_for(dropped: Result | None, error: BaseException) -> Result:
    """Where there are `transact` writes, their failing is the step's failing."""
    return failed(error) if dropped and dropped.writes else _in_place_of(dropped, failed(error))


class _Exchange(Conclusions):
    """One transaction of a worker's loop: finished jobs end, and new ones are leased in their place."""

    def __init__(self, results: Results, jobs: list[LeasedJob], fetching: bool) -> None:
        super().__init__(results.worker, jobs, waits=results.waits)
        self._results, self._fetching = results, fetching
        self.max_age = min(self.max_age, results.lease // 4)  # new leases count from the time of the decision

    async def believed(self, runtime: Runtime) -> dict[str, State] | None:
        if len(self.jobs) <= 1:
            return None
        if children := [state for state in self.known.values() if state.link]:
            async with open_unit(runtime, None, write=False) as reading:
                self.ancestors = {state.id: state for state in await reading.read_ancestors(children)}
        return self.known | self.ancestors

    async def lock(self, unit: Unit) -> bool:
        results = self._results
        as_expected = await super().lock(unit)
        await unit.tell_time()
        results.due.set_time(unit.now)
        if results.unconfirmed:
            await queries.jobs.release(unit.transaction, results.unconfirmed, results.worker, unit.now)
        return as_expected

    async def decide(self, unit: Unit) -> None:
        fetcher = self._results.fetcher
        fetcher.begin(self.jobs, self._fetching)
        unit.leaser, unit.may_ask_application = fetcher.chain, False
        await super().decide(unit)

    async def before_commit(self, unit: Unit) -> None:
        results, fetcher = self._results, self._results.fetcher
        results.expect_timers(unit)
        if fetcher.limiter.unconfirmed:
            await fetcher.limiter.confirm(unit)
        if self._fetching:
            await fetcher.fetch(unit)
        await super().before_commit(unit)
        results.unconfirmed = list({*results.unconfirmed, *(one.id for one in fetcher.fresh if not one.result)})
