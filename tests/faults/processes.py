"""What runs in the workers' and callers' processes."""

import logging
import secrets
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from stagework import AsyncEngine, Engine, NotAvailable, NotFound, StoreError, Worker
from tests.faults import bad_code, patches
from tests.faults.deliveries import SUBSCRIPTIONS
from tests.faults.nightly import nightly
from tests.faults.orders import is_approved, orders
from tests.faults.patience import PATIENCE, insist
from tests.faults.saga import trips
from tests.faults.throughput import background
from tests.support.fronts import Awaited, Loop

WORKFLOWS = [orders, background, nightly, trips, *bad_code.WORKFLOWS]
PINGS = 30  # from each worker's process: more than its pool has connections


def work(url, break_fencing):
    """A worker with the library's default settings."""
    _run_worker(Engine(url, WORKFLOWS, subscriptions=SUBSCRIPTIONS), break_fencing)


def work_in_an_application(url, break_fencing, lease, deaf, requests):
    """A worker whose engine also serves calls: many threads ping each instance that `requests` names."""
    engine = Engine(url, WORKFLOWS, subscriptions=SUBSCRIPTIONS)
    patches.drop_notifications(engine, deaf)
    threading.Thread(target=_serve_pings, args=(engine, requests), daemon=True).start()
    _run_worker(engine, break_fencing, lease=lease)


def _run_worker(engine, break_fencing, **settings):
    logging.disable(logging.WARNING)  # outages are expected; errors are not
    if break_fencing:
        patches.remove_the_fence()
    Worker(engine, **settings).run()


def _serve_pings(engine, requests):
    def ping(id, key):
        insist(lambda: engine.fire(id, "ping", idempotency_key=key))

    with suppress(EOFError):
        while id := requests.recv():
            for _ in range(PINGS):
                threading.Thread(target=ping, args=(id, secrets.token_hex(8)), daemon=True).start()


def start_inline(url, numbers, lease):
    """Run each of these orders' first steps in a thread of this process."""
    logging.disable(logging.WARNING)
    patches.shorten_inline_leases(lease)
    engine = Engine(url, [orders])
    for n in numbers:
        options = {"key": f"order-{n}", "inline": True}
        threading.Thread(target=engine.start, args=(orders, {"n": n}), kwargs=options).start()
        time.sleep(0.005)


def abort(url, id):
    """An operator's command."""
    with Engine(url, WORKFLOWS) as engine:
        engine.abort(id)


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


def _may_reach_review(order):
    """Whether to go on trying to approve an order. The audit reports one that is stuck."""
    return order.status == "running" and (datetime.now(UTC) - order.started_at).total_seconds() < PATIENCE - 10


def call(url, numbers, pace, awaiting, stopped, started, report):
    """Start an order each `pace` seconds and approve it, until `stopped` is set. `started` counts them."""
    logging.disable(logging.WARNING)
    engine = Awaited(AsyncEngine(url, [orders]), Loop()) if awaiting else Engine(url, [orders])
    journal, numbers, undecided, next_start = Journal(), deque(numbers), deque(), 0

    def repeat(function, *args, **options):
        """As an application should: the same call again, under the same key."""
        while True:
            try:
                return function(*args, **options)
            except (NotAvailable, NotFound):  # the audit reports an order that is gone
                return None
            except StoreError:
                journal.outages += 1
            except Exception as error:
                journal.untyped[repr(error)] += 1
            time.sleep(0.05)

    while undecided or (numbers and not stopped.value):
        moment, idle = time.monotonic(), True
        if numbers and not stopped.value and moment >= next_start:
            n, idle = numbers.popleft(), False
            next_start = max(next_start, moment - 0.1) + pace
            journal.started[n] = repeat(engine.start, orders, {"n": n}, key=f"order-{n}").id
            started.value += 1
            if is_approved(n):
                undecided.append((moment + 0.5, journal.started[n]))
        if undecided and undecided[0][0] <= moment:
            id, idle = undecided.popleft()[1], False
            if repeat(engine.fire, id, "approve", idempotency_key="approval"):
                journal.approved.add(id)
            elif (order := repeat(engine.get, id)) and _may_reach_review(order):
                undecided.append((moment + 1, id))
        if idle:
            time.sleep(0.002)
    report.send(journal)
    engine.close()
