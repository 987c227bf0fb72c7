"""The places whose jobs this process cannot run just now, and leaves to other workers."""

import time
from math import inf

from stagework.engine.background import CannotRun
from stagework.worker.faults import log

PAUSE = 1  # seconds until the place is tried again
REPORTED = 3  # seconds for which the cause is reported, so that `status` holds steady from one try to the next


class Pauses:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, CannotRun]] = {}  # by place: when it was last paused, and why

    def add(self, place: str, cause: CannotRun) -> None:
        """Any thread may call it."""
        if place not in self.causes():
            log.error("The jobs of %s are left to other workers for now. %s", place, cause.message)
        self._latest[place] = time.monotonic(), cause

    def ends_at(self, place: str) -> float:
        """When the place's pause ends, by the monotonic clock."""
        return self._latest[place][0] + PAUSE if place in self._latest else -inf

    def holds(self, place: str) -> bool:
        return place in self._latest and self.ends_at(place) > time.monotonic()

    def causes(self) -> dict[str, CannotRun]:
        """Why each place is paused."""
        recent = time.monotonic() - REPORTED
        return {place: cause for place, (at, cause) in self._latest.copy().items() if at > recent}
