"""Where the queues begin, for the times when PostgreSQL cannot forget the jobs and timers that have ended.

While a snapshot is open, as during `pg_dump`, the index entries of deleted rows stay. Every look at the head of a queue
would step over all of them. So once whole looks have become dear, most looks start from where the last one ended.

That is a guess: a transaction that commits late can add a row that was due before then. Its notification says when it
began, and the next look reaches back so far. Notifications can be lost or off, so whole looks are still made, at
intervals that grow with their cost.

The instances that wait to be indexed are a queue too, in the order of the times in their ids.
"""

import time
from collections.abc import Iterable

from stagework.store.lanes import PRIORITY, TENANT

DEAR = 40  # pages that a whole look reads, besides a few for each queue that has something in it
SECONDS_PER_PAGE, LONGEST_INTERVAL = 0.002, 30  # between whole looks
LONGEST_WITH_TENANTS = 0.4  # since their lanes come and go, and only a whole look finds a new one
MARGIN = 50_000  # microseconds by which a short look reaches back before the last
AHEAD = 250_000  # and ahead of the present, which is until a worker looks again
EARLIEST = -(1 << 62)

Queue = tuple[str, str]  # "lane" and a lane of jobs, or "wake" and a workflow with timers or with instances to index


class QueueHeads:
    """Threads share it without a lock, since a lost update only makes one look longer, or leaves a row for later."""

    def __init__(self, patience: int = 1) -> None:
        """`patience` multiplies the interval between whole looks."""
        self._patience = patience
        self._starts: dict[Queue, int] = {}  # empty unless whole looks are dear
        self._other_lanes = EARLIEST  # where the lanes begin that the last whole look found empty
        self._was_dear = False
        self._longest_interval: float = LONGEST_INTERVAL
        self._whole_look_at = 0.0  # by the monotonic clock

    def start_of(self, queue: Queue) -> int:
        """The time from which to look for what is due."""
        return self._starts.get(queue, self._other_lanes if queue[0] == "lane" else EARLIEST)

    def short_look(self, lanes: Iterable[str], workflows: Iterable[str]) -> dict[Queue, int] | None:
        """Where to look, in these queues and the known lanes. None if it is time for a whole look."""
        if not self._starts or time.monotonic() >= self._whole_look_at:
            return None
        queues = [*(("lane", lane) for lane in lanes), *(("wake", workflow) for workflow in workflows)]
        queues += [queue for queue in list(self._starts) if queue[0] == "lane"]
        return {queue: self.start_of(queue) for queue in queues}

    def note_whole_look(self, firsts: dict[Queue, int | None], now: int, pages: int) -> None:
        """One dear look proves nothing: where no snapshot is open, it clears the way for the next."""
        is_dear = pages > DEAR + 4 * len(firsts)
        self._starts, self._other_lanes = {}, EARLIEST
        if any(TENANT in name or PRIORITY in name for _, name in firsts):
            self._longest_interval = LONGEST_WITH_TENANTS
        if is_dear and self._was_dear:
            interval = min(pages * SECONDS_PER_PAGE * self._patience, self._longest_interval)
            self._whole_look_at = time.monotonic() + interval
            self._other_lanes = now - MARGIN
            self.note_look(firsts, now)
        self._was_dear = is_dear

    def note_look(self, firsts: dict[Queue, int | None], now: int) -> None:
        """Take in when the first row of each queue is due, if it has one."""
        self._starts |= {queue: min(now if at is None else at, now) - MARGIN for queue, at in firsts.items()}

    def reach_back(self, at: int) -> None:
        """A transaction that began then has committed, and may have added to any queue."""
        self._starts |= {queue: at for queue, start in list(self._starts.items()) if at < start}
        self._other_lanes = min(self._other_lanes, at)

    def note_jobs(self, lanes_and_times: Iterable[tuple[str, int]]) -> None:
        """The jobs that this process queues itself are never missed."""
        for lane, at in lanes_and_times if self._starts else ():
            self._starts["lane", lane] = min(self.start_of(("lane", lane)), at)
