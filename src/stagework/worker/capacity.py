"""How many more jobs a worker should take.

A slot holds one job, or as many quick ones as fill a `SLICE`. So quick jobs share a commit, and slow ones are never
hoarded. Between the two, a few more are claimed than there are slots, so that a slot does not stand empty during the
commit of its last result. A job that a worker has died holding is a suspect, and runs alone.
"""

import time
from collections.abc import Collection
from math import inf

from stagework.engine.commit.pending import ALONE
from stagework.worker.leased_job import LeasedJob

SLICE = 0.01  # seconds
MOST_JOBS = 512  # held at once, unless there are more slots than that
LONGEST_HANDOVER = 0.07  # that is made up for by claiming ahead


class Capacity:
    def __init__(self, slots: int, lease: float) -> None:
        self.slots = slots
        self.held: dict[str, LeasedJob] = {}
        self.suspect: LeasedJob | None = None
        self._lease = lease  # the longest that a suspect and other jobs keep each other waiting
        self._weights: dict[str, float] = {}  # by place, from recent running times
        self._prefetch: dict[str, int] = {}  # by place: how many jobs end during one handover
        self._handover = SLICE  # seconds from a result to the claim that replaces it
        self._load, self._count, self._newest = 0.0, 0, -inf  # of the jobs held, or about to be

    def weight(self, place: str) -> float:
        return self._weights.get(place, 1)

    def room(self, lane: str) -> int:
        """How many more of this lane's jobs fit."""
        if lane.endswith(ALONE):
            return int(
                not self.suspect and self._newest < time.monotonic() - self._lease and self._fit(1, self.slots) > 0
            )
        if self.suspect and self.suspect.since > time.monotonic() - self._lease:
            return 0
        return self._fit(self._weights.get(lane, 1), self.slots + self._prefetch.get(lane, 0))

    def _fit(self, weight: float, slots: int) -> int:
        return min(int((slots - self._load) / weight + 1e-6), max(slots, MOST_JOBS) - self._count)

    def reserve(self, leased: LeasedJob) -> None:
        self._load += leased.weight
        self._count += 1
        self._newest = leased.since
        if leased.job.losses:
            self.suspect = leased

    def recount(self, leaving: Collection[LeasedJob] = ()) -> None:
        staying = set(self.held.values()).difference(leaving)
        self._load, self._count = sum([leased.weight for leased in staying]), len(staying)
        self._newest = max([leased.since for leased in staying], default=-inf)
        self.suspect = next((leased for leased in staying if leased.job.losses), None)

    def learn(self, finished: list[LeasedJob]) -> None:
        timings: dict[str, list[float]] = {}
        if finished and (first := finished[0]).began and first.took:
            waited = time.monotonic() - first.began - first.took  # for one commit, and now comes its own
            self._handover = min(max(2 * waited, 0.9 * self._handover, SLICE), LONGEST_HANDOVER)
        for leased in finished:
            if leased.took is not None:
                timings.setdefault(leased.job.place, []).append(leased.took)
        for place, took in timings.items():
            mean = sum(took) / len(took)
            self._prefetch[place] = int(self.slots * min(self._handover / mean, 1)) if mean > SLICE else 0
            weight = max(mean / SLICE, self._weights.get(place, 0) / 2)  # quick to fear, slow to trust
            self._weights[place] = min(max(weight, 1 / MOST_JOBS), 1)

    def reweigh(self) -> None:
        """A job that was thought quick, and is still running, fills its slot. So may others of its kind."""
        overdue = time.monotonic() - 2 * SLICE
        for leased in self.held.values():
            if leased.result is None and leased.began is not None and leased.began < overdue and leased.weight < 1:
                leased.weight = self._weights[leased.job.place] = 1
        self.recount()

    def stop_prefetching(self) -> None:
        self._prefetch.clear()
