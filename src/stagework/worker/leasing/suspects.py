"""Finding the job that kills workers, without blaming or holding up those that ran beside it.

A job that has lost one worker runs again like any other. One that has lost two in turn is a suspect, and waits in its
place's lane for suspects. A worker starts those one at a time, beside its other work, each a trial period after the
last. Only the newest keeps its row in that lane, so after a death the row shows which one that was.

That job is now the prime suspect. Its worker leases nothing else for a trial period, to let its other jobs end, and for
another once it has begun. Its row is in the lane for suspects only while it is truly alone, and only a death then is
blamed on it. Periods grow with each loss, so a job that takes long to kill is found too.
"""

import time
from math import inf

from stagework.core.instance.state import Job
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.store.lanes import SUSPECTS, usual_lane
from stagework.worker.jobs.leased_job import LeasedJob
from stagework.worker.leasing.capacity import Capacity
from stagework.worker.leasing.due_times import DueTimes

TRIAL_PERIODS = (0.05, 0.05, 0.05, 0.4, 3, 25, 200, 1600, 13_000)  # in seconds, by the job's losses


def trial_period(job: Job) -> float:
    return TRIAL_PERIODS[min(job.losses, len(TRIAL_PERIODS) - 1)]


class Trials:
    """Begins and ends the trial of the one suspect that a worker is watching."""

    def __init__(self, runtime: Runtime, worker: str, due: DueTimes, capacity: Capacity, connection: object) -> None:
        self._runtime, self._worker, self._connection = runtime, worker, connection
        self._due, self._capacity = due, capacity

    def waiting(self) -> list[LeasedJob]:
        """The prime suspect, if it is leased and has yet to begin."""
        suspect = self._capacity.on_trial
        return [suspect] if suspect and suspect.trial == "waiting" and not suspect.result else []

    def is_due(self) -> bool:
        """Whether `advance` has something to do."""
        if not (suspect := self._capacity.on_trial):
            return False
        is_over = self._time_left(suspect) <= 0
        if suspect.trial == "waiting":
            return not suspect.result and (is_over or self._is_alone())
        return is_over and any(map(self._capacity.is_held_up, self._due.ready("lane")))

    def until_due(self) -> float:
        """Seconds until the present period ends."""
        left = self._time_left(suspect) if (suspect := self._capacity.on_trial) else inf
        return left if left > 0 else inf

    async def advance(self) -> list[LeasedJob]:
        """Start the prime suspect, and return it; or end a trial that is keeping other jobs waiting."""
        suspect = self._capacity.on_trial
        assert suspect
        if suspect.trial == "waiting":
            await self._set_trial(suspect, running=self._is_alone())
            suspect.since = time.monotonic()
            return [suspect]
        await self._due.refresh()  # a trial that holds nothing up goes on, since it is evidence
        if self.is_due():
            await self._set_trial(suspect, running=False)
        return []

    def _is_alone(self) -> bool:
        return len(self._capacity.held) == 1

    def _time_left(self, suspect: LeasedJob) -> float:
        start = suspect.since if suspect.trial == "waiting" else suspect.began
        return trial_period(suspect.job) - (0 if start is None else time.monotonic() - start)

    async def _set_trial(self, suspect: LeasedJob, *, running: bool) -> None:
        """The row says so first, since the worker may die at any moment."""
        lane = usual_lane(suspect.state, suspect.job) + (SUSPECTS if running else "")
        async with await self._runtime.transaction(self._connection, write=True) as transaction:
            await queries.jobs.move(transaction, suspect.id, lane, holder=self._worker)
        suspect.trial = "running" if running else None
        self._capacity.recount()
