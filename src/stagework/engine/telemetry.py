"""What the engine tells the outside about itself."""

import logging

from stagework.core.state import Job, State
from stagework.core.turn import Turn
from stagework.engine.handlers import Attempt

log = logging.getLogger("stagework")


class Telemetry:
    def trace(self) -> str | None:
        """What a job keeps, to be linked to the call that caused it."""
        return None

    def watch(self, attempt: Attempt, state: State, job: Job, now: int) -> Attempt:
        """The attempt to run for a job that has just been claimed."""
        return attempt

    def committed(self, turns: list[Turn]) -> None:
        for turn in turns:
            for record in turn.records:
                if record.error:
                    log.warning("Instance %s: %s in %r.", turn.state.id, record.error.type, record.name)
