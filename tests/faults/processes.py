"""What runs in the workers' and callers' processes."""

import logging
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from stagework import AsyncEngine, Engine, NotAvailable, StoreError, Worker
from stagework.store import queries
from stagework.store.database import Watch
from stagework.store.dialects import Query
from tests.faults.orders import is_approved, orders
from tests.support.fronts import Awaited, Loop

LEASE = 1.0


def work(url, deaf, break_fencing):
    logging.disable(logging.WARNING)  # outages are expected; errors are not
    engine = Engine(url, [orders])
    database = engine._runtime.database
    watch = database.watch
    database.watch = lambda wake: Deafened(watch(lambda: deaf.value or wake()), deaf)
    if break_fencing:
        remove_the_fence()
    Worker(engine, lease=LEASE).run()


class Deafened(Watch):
    """Drops every hint of a commit, while `deaf` is set."""

    def __init__(self, watch, deaf):
        self._watch, self._deaf = watch, deaf

    def changed(self):
        return self._watch.changed() and not self._deaf.value

    def pause(self):
        return self._watch.pause()

    def close(self):
        self._watch.close()


def remove_the_fence():
    """Let a result count whoever holds its job."""
    queries.jobs._END = Query("delete from {t}jobs where id {in ids} returning id")


@dataclass
class Journal:
    """What callers were told."""

    started: dict[int, str] = field(default_factory=dict)
    approved: set[str] = field(default_factory=set)
    outages: int = 0
    untyped: Counter = field(default_factory=Counter)

    def merge(self, other):
        self.started |= other.started
        self.approved |= other.approved
        self.outages += other.outages
        self.untyped += other.untyped


def call(url, numbers, pace, allowed, begun, awaiting, report):
    """Start the orders one by one, as `allowed` rises and at most one each `pace` seconds, and approve them."""
    logging.disable(logging.WARNING)
    engine = Awaited(AsyncEngine(url, [orders]), Loop()) if awaiting else Engine(url, [orders])
    journal, numbers, undecided, next_start = Journal(), deque(numbers), deque(), 0

    def insist(function, *args, **options):
        """As an application should: the same call again, under the same key."""
        while True:
            try:
                return function(*args, **options)
            except NotAvailable:
                return None
            except StoreError:
                journal.outages += 1
            except Exception as error:
                journal.untyped[repr(error)] += 1
            time.sleep(0.05)

    while numbers or undecided:
        moment, idle = time.monotonic(), True
        if numbers and numbers[0] < allowed.value and moment >= next_start:
            n, next_start, idle = numbers.popleft(), max(next_start, moment - 0.1) + pace, False
            journal.started[n] = insist(engine.start, orders, {"n": n}, key=f"order-{n}").id
            begun.value += 1
            if is_approved(n):
                undecided.append((moment + 0.5, journal.started[n]))
        if undecided and undecided[0][0] <= moment:
            id, idle = undecided.popleft()[1], False
            if insist(engine.fire, id, "approve", idempotency_key="approval"):
                journal.approved.add(id)
            elif insist(engine.get, id).status == "running":
                undecided.append((moment + 1, id))
        if idle:
            time.sleep(0.002)
    report.send(journal)
    engine.close()
