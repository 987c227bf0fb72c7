"""How many more jobs a worker should take.

A slot holds one job, or as many quick ones as fill a `SLICE` or `SLOT_BYTES`. So quick jobs share a commit, and slow or
large ones are never hoarded. Between the two, a few more are prefetched than there are slots, so that a slot does not
stand empty during the commit of its last result.
"""

import time
from collections import defaultdict
from collections.abc import Collection

from stagework.store.lanes import SUSPECTS, place_of
from stagework.worker.jobs.leased_job import LeasedJob

SLICE = 0.01  # seconds
MOST_JOBS = 512  # held at once, unless there are more slots than that
SLOT_BYTES = 512 << 10  # of instances that share a slot
LONGEST_TURNAROUND = 0.07  # that is made up for by prefetching


class Capacity:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.held: dict[str, LeasedJob] = {}
        self.on_trial: LeasedJob | None = None  # the suspect that is being watched
        self.usual_seconds: dict[str, float] = {}  # by place: how long its slower jobs have lately taken
        self._weights: dict[str, float] = {}  # by place: the share of a slot that one job takes
        self._prefetch: dict[str, int] = {}  # by place: how many jobs end during one turnaround
        self._turnaround = SLICE  # seconds from a result to the lease that replaces it
        self._load, self._count = 0.0, 0  # of the jobs held, or about to be

    def weight(self, place: str, size: int = 0) -> float:
        """The share of a slot that a job takes: for its time, or for its bytes."""
        weight = self._weights.get(place, 1)
        return weight if size <= weight * SLOT_BYTES else min(size / SLOT_BYTES, 1)

    def free_bytes(self) -> int:
        """How many more bytes of instances fit, in the slots and in what is prefetched for them."""
        return int((self.slots + max(self._prefetch.values(), default=0) - self._load) * SLOT_BYTES)

    def is_held_up(self, lane: str) -> bool:
        """Whether a suspect's trial keeps this lane's jobs from starting."""
        return self.on_trial is not None and (self.on_trial.job.prime_suspect or lane.endswith(SUSPECTS))

    def room(self, lane: str) -> int:
        """How many more of this lane's jobs fit."""
        if self.on_trial and self.is_held_up(lane):
            return 0
        place = lane if lane in self._weights else place_of(lane)
        is_suspect = lane is not place and lane.endswith(SUSPECTS)
        slots = self.slots if is_suspect else self.slots + self._prefetch.get(place, 0)
        by_weight = int((slots - self._load) / self._weights.get(place, 1) + 1e-6)
        room = min(by_weight, (slots if slots > MOST_JOBS else MOST_JOBS) - self._count)
        return min(room, 1) if is_suspect else room

    def reserve(self, leased: LeasedJob) -> None:
        """Count a job whose lease is not yet committed."""
        self._load += leased.weight
        self._count += 1
        if leased.trial:
            self.on_trial = leased

    def recount(self, leaving: Collection[LeasedJob] = ()) -> None:
        """Count the jobs that are held, without reservations and without those that are leaving."""
        staying = set(self.held.values()).difference(leaving)
        self._load, self._count = sum([leased.weight for leased in staying]), len(staying)
        self.on_trial = next((leased for leased in staying if leased.trial), None)

    def learn(self, finished: list[LeasedJob]) -> None:
        """Take each place's weight and prefetch from the running times of these jobs."""
        if finished and (first := finished[0]).began and first.took:
            waited = time.monotonic() - first.began - first.took  # for one commit, and now comes its own
            self._turnaround = min(max(2 * waited, 0.9 * self._turnaround, SLICE), LONGEST_TURNAROUND)
        timings: dict[str, list[float]] = defaultdict(list)
        bytes_held: dict[str, int] = defaultdict(int)
        for leased in finished:
            if leased.size > SLOT_BYTES // MOST_JOBS:
                bytes_held[leased.job.place] += leased.size
            if leased.took is not None:
                timings[leased.job.place].append(leased.took)
        for place, seconds in timings.items():
            mean = sum(seconds) / len(seconds)
            self.usual_seconds[place] = max(mean, 0.9 * self.usual_seconds.get(place, 0))
            self._prefetch[place] = int(self.slots * min(self._turnaround / mean, 1)) if mean > SLICE else 0
            share = max(mean / SLICE, bytes_held[place] / len(seconds) / SLOT_BYTES)
            weight = max(share, self._weights.get(place, 0) / 2)  # it rises at once, and falls by halves
            self._weights[place] = min(max(weight, 1 / MOST_JOBS), 1)

    def reweigh(self) -> None:
        """A job that was thought quick, and is still running, fills its slot. So may others of its place."""
        overdue = time.monotonic() - 2 * SLICE
        for leased in self.held.values():
            is_overdue = leased.result is None and leased.began is not None and leased.began < overdue
            if is_overdue and leased.weight < 1:
                leased.weight = self._weights[leased.job.place] = 1
        self.recount()

    def release_slots(self, jobs: list[LeasedJob]) -> None:
        """Give others the slots of jobs that have run, and whose commits are held up."""
        for leased in jobs:
            leased.weight = 0
        self.recount()

    def stop_prefetching(self) -> None:
        self._prefetch.clear()
