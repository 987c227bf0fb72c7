"""Instances that a worker cannot read, evaluate or write. Their own rows cannot say so, so a table beside them does."""

import time

from stagework.engine.commit.routine import is_outage
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.worker.faults import POSTPONED, describe, log

CAUSES = {
    "cannot-read": "The instance, or its workflow's definition, cannot be read.",
    "cannot-evaluate": "The instance's timers cannot be evaluated and committed.",
    "cannot-commit": "Neither a job's result nor its failure can be committed.",
}


class StuckInstances:
    def __init__(self, runtime: Runtime, connection: object) -> None:
        self._runtime, self._connection = runtime, connection
        self.unrecorded: list[queries.stuck.Cause] = []
        self._skipped_until: dict[str, float] = {}

    def add(self, instance: str, code: str, error: BaseException) -> None:
        """Log it now, and leave it for `record`, since the transaction in hand may fail."""
        message = f"{CAUSES[code]} {describe(error)} Workers keep trying."
        log.error("Instance %s is stuck. %s", instance, message)
        self.unrecorded.append(queries.stuck.Cause(instance, code, type(error).__name__, message))

    async def record(self) -> None:
        """Make them show as incidents, until each is next written."""
        try:
            async with await self._runtime.transaction(self._connection, write=True) as transaction:
                await queries.stuck.record(transaction, self.unrecorded)
        except Exception as error:
            if is_outage(error):
                raise
            log.error("Stuck instances cannot be recorded. %s", describe(error))
        self.unrecorded = []

    def skip(self, instance: str) -> None:
        """Leave an instance's timers alone for a while, when its row cannot even be changed to say so."""
        self._skipped_until[instance] = time.monotonic() + POSTPONED / 1e6

    def skipped(self) -> set[str]:
        moment = time.monotonic()
        self._skipped_until = {id: until for id, until in self._skipped_until.items() if until > moment}
        return set(self._skipped_until)
