"""Committing jobs' results, behind the fence.

The fence: a result counts only if the job's row still names this worker. That is enough to tell attempts apart, since
a worker never leases a job again until the commit of its last attempt is known to have happened.
"""

from collections.abc import Hashable

from stagework.core.commands import Conclude
from stagework.core.instance.state import State
from stagework.engine.commit.answers import NeedsApplication
from stagework.engine.commit.routine import Work
from stagework.engine.commit.unit import Unit
from stagework.store import queries
from stagework.worker.jobs.leased_job import LeasedJob


class Conclusions(Work):
    """One commit of some results. It touches nothing else of the worker's, so any thread may make it."""

    def __init__(self, worker: str, jobs: list[LeasedJob], *, waits: bool) -> None:
        """With `waits`, it waits for an instance that is locked. Without, that instance's results are left out."""
        self.jobs, self._worker, self._waits = jobs, worker, waits
        self.known = {leased.instance: leased.state for leased in jobs}
        self.ancestors: dict[str, State] = {}  # any that were read ahead of the lock
        self.unit: Unit | None = None  # once the transaction has begun
        # As expected, until `lock` finds out:
        self.free = jobs  # those whose instances no other transaction holds
        self._held = {leased.id for leased in jobs}  # those of them that are still ours

    async def lock(self, unit: Unit) -> bool:
        self.unit = unit
        if states := {leased.id: leased.state for leased in self.jobs}:
            self._held, counts, busy = await queries.jobs.lock_and_end(
                unit.transaction, states, self._worker, wait=self._waits
            )
            self.free = [leased for leased in self.jobs if leased.state.root not in busy] if busy else self.jobs
            if self.ancestors:
                counts |= await queries.instances.write_counts(unit.transaction, list(self.ancestors))
            await unit.refresh(self.known | self.ancestors, counts)
            await unit.read_ancestors(self.known.values())
            for leased in self.free if len(self._held) < len(self.free) else ():
                if leased.failed_commits and leased.id not in self._held and await _lost_only_its_row(unit, leased):
                    self._held.add(leased.id)
        return len(self._held) == len(self.jobs)

    async def decide(self, unit: Unit) -> None:
        unit.pending.dequeued |= self._held
        unit.is_last_try = len(self.jobs) == 1 and self.jobs[0].is_last_try
        # A job that is leased halfway must not be ended by a later result: of its own instance, or of a relative.
        unrelated = len({leased.state.root for leased in self.free}) == len(self.free)
        concerned: LeasedJob | None = None  # whose step is being taken; None while it is the parents'
        try:
            for leased in self.free:
                if unit.is_full() and unrelated and not unit.stepper.family.news:
                    await unit.flush()
                held, job, result = leased.id in self._held, leased.job, leased.result
                if not (result and leased.instance in unit.states and (held or not leased.maybe_committed)):
                    continue
                at = leased.ended_at if leased.ended_at < unit.now else unit.now
                command = Conclude(job.number, job.name, result, at, held, instance=leased.instance)
                if job.kind == "wake" or (result.kind != "done" and not result.has_run):
                    concerned = None
                    await unit.evaluate_parents()  # for the earlier results, from which no code is withheld
                    concerned = leased
                    await unit.run(unit.stepper.conclude_with_care(command, job))
                else:
                    concerned = leased
                    await unit.step(command)
            concerned = None
            await unit.evaluate_parents()
        except NeedsApplication as need:
            children = [leased for leased in self.free if leased.state.link]
            need.kinds = {kind_of(leased) for leased in ([concerned] if concerned else children or self.free)}
            raise

    async def before_commit(self, unit: Unit) -> None:
        for leased in self.free:
            leased.maybe_committed = True


async def _lost_only_its_row(unit: Unit, leased: LeasedJob) -> bool:
    """Whether the application's code committed half of an earlier try: the job left the queue, but has no result.

    No other worker can find such a job, so it is still ours to end.
    """
    state = unit.states.get(leased.instance)
    if state is None or leased.job not in state.jobs:
        return False
    return not await queries.jobs.lock_holders(unit.transaction, [leased.id])


def kind_of(leased: LeasedJob) -> Hashable:
    """What a result has in common with those that are likely to lead to the same code of the application's."""
    if leased.job.kind == "wake":
        return leased.state.version, leased.state.stage
    return leased.state.version, leased.job.place, leased.result and leased.result.kind
