"""What the feed costs, and how fast a subscription gets it: `python -m benchmarks.wide.feed`."""

import argparse
import multiprocessing
import random
import tempfile
import time
from contextlib import nullcontext
from statistics import median
from unittest.mock import patch

from benchmarks.entrants.stagework import WORKFLOWS as PLAIN
from benchmarks.harness import STATE, now, processes, scratch, wait_until
from stagework import Action, Engine, Stage, Subscription, Worker, Workflow
from stagework.store.queries import feed
from stagework.worker import collect_less_often
from tests.support.postgres import Cluster

note = Workflow("note", stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")])


def cost(db, pairs=40):
    """How much longer the pipeline takes than with no rows written to the feed, in percent.

    Short runs with and without take turns, since the machine's speed drifts by more than the difference.
    """

    def seconds(with_feed):
        with nullcontext() if with_feed else patch.object(feed, "new_rows", lambda events: []):
            began, total = now(), done() + 500
            engine.start_many("pipeline", [STATE] * 500)
            wait_until(lambda: done() >= total, 0.002)
            return now() - began

    def done():
        return engine.counts("pipeline", status="completed").get("done", 0)

    ratios = []
    with scratch(db) as url, Engine(url, PLAIN) as engine, Worker(engine):
        for n in range(pairs):
            times = {with_feed: seconds(with_feed) for with_feed in (n % 2 == 0, n % 2 == 1)}
            ratios.append(times[True] / times[False])
    return 100 * (median(ratios) - 1)


def subscribe(url, calls, called_at):
    def count(event):
        called_at.value = time.time()
        calls.value += 1

    collect_less_often()  # as `stagework worker` does
    Worker(Engine(url, [note], subscriptions=[Subscription("count", run=count)])).run()


def deliveries(db, events=50_000, pauses=12):
    """Events a second from the first commit to the last call, and milliseconds from a commit to its call when idle."""
    calls, called_at = multiprocessing.RawValue("q"), multiprocessing.RawValue("d")
    with scratch(db) as url, Engine(url, [note]) as engine, processes(1, subscribe, url, calls, called_at):
        wait_until(lambda: any(one.served for one in engine.status().subscriptions), 0.05)
        began = now()
        for _ in range(events // 500):
            engine.start_many(note, [{}] * 500)
        wait_until(lambda: calls.value >= events, 0.005)
        rate, delays = events / (now() - began), []
        for n in range(pauses):
            time.sleep(random.uniform(0.6, 0.7))  # so long that the worker has gone back to its slowest polling
            engine.start(note)
            committed_at = time.time()
            wait_until(lambda n=n: calls.value > events + n, 0.05)
            delays.append(1000 * max(called_at.value - committed_at, 0))
    return rate, delays


def measure(db):
    yield "What the feed adds to the pipeline's time, %", cost(db)
    rate, delays = deliveries(db)
    yield "One subscription, events/s", rate
    yield "From a commit to an idle subscription, median ms", median(delays)
    yield "The same, longest of 12", max(delays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        for name, db in {"SQLite": f"{folder}/feed.db", "PostgreSQL": cluster.url}.items():
            for row, figure in measure(db) if only in (None, name) else ():
                print(f"{name}: {row}: {figure:,.1f}", flush=True)


if __name__ == "__main__":
    main()
