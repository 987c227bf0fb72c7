"""The results of handlers that were given up, at their time limit or at a worker's shutdown, and finished after all.

A step with `compensate` may have been undone by then, so its instance has to hear of them.
"""

from dataclasses import replace

from stagework.core.commands import Conclude
from stagework.core.instance.state import Job, State
from stagework.core.operations.outcomes import Result, job_key
from stagework.engine.commit.routine import Work, commit
from stagework.engine.commit.unit import Unit
from stagework.engine.runtime import Runtime, complete
from stagework.worker.faults import FAULTS, describe, log


def report_late(runtime: Runtime, state: State, job: Job, result: Result) -> None:
    """Commit a result that came too late. It blocks, and needs no worker, since that may have stopped."""
    if result.kind == "done":
        try:
            complete(commit(replace(runtime, awaits=False), _LateResult(state, job, result), None))
        except FAULTS as error:
            id = job_key(state.id, job.number)
            log.error("Job %s finished after it was given up, and its work may not be undone. %s", id, describe(error))


class _LateResult(Work):
    def __init__(self, state: State, job: Job, result: Result) -> None:
        self._state, self._job, self._result = state, job, result

    async def lock(self, unit: Unit) -> bool:
        await unit.lock([self._state.id])
        return True

    async def decide(self, unit: Unit) -> None:
        id, job = self._state.id, self._job
        if id in unit.states:
            await unit.step(Conclude(job.number, job.name, self._result, unit.now, held=False, instance=id))
            await unit.evaluate_parents()
