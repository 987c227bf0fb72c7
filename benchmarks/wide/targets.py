"""The figures that have a target, each as a ratio within one run: `python -m benchmarks.wide.targets`.

`make bench` has the one that needs other engines, which is three steps in the caller.
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from timeit import timeit

import psutil

from benchmarks.entrants.stagework import WORKFLOWS as EMPTY_WORKFLOWS
from benchmarks.harness import FINE, STATE, names, now, scratch, wait_until
from benchmarks.wide import calls
from benchmarks.wide.replay import steps_of_sql_alone
from benchmarks.wide.serving import server
from benchmarks.wide.tables import show
from benchmarks.wide.throughput import LINES, ROW, done, interfaces, steps, worker
from benchmarks.wide.workflows import WORKFLOWS, Order, plain_awaiting, review, routed
from stagework import AsyncEngine, Engine
from tests.support.postgres import Cluster

CALLERS = 16


def entrant(module, db, *options):
    """The pipeline's steps a second, as `make bench` measures them."""
    command = [sys.executable, "-m", f"benchmarks.entrants.{module}", "--db", db, *options]
    return json.loads(subprocess.check_output(command))["pipeline"]


def floor(db, engine, url):
    bare = entrant("floor", db, "--n", "20000")
    empty = entrant("stagework", db, "--n", "20000", "--workers", "2", "--settle", "1")
    with worker(engine, url), worker(engine, url):
        time.sleep(1)
        typed = steps(engine, routed, [ROW] * 15_000)
    yield "The floor, steps/s", bare
    yield "Empty steps, steps/s", empty
    yield "Empty steps, % of the floor", 100 * empty / bare
    yield "Typed data, a route and a timeout on each stage, steps/s", typed
    yield "Typed data, a route and a timeout on each stage, % of the floor", 100 * typed / bare


def own_sql(db, engine, url):
    bare = entrant("floor", db, "--n", "20000")
    empty = steps_of_sql_alone(db, EMPTY_WORKFLOWS[0], [STATE] * 20_000, names("p", 20_000))
    yield "Empty steps, their SQL alone, % of the floor", 100 * empty / bare
    yield "Typed steps, their SQL alone, % of the floor", 100 * steps_of_sql_alone(db, routed, [ROW] * 15_000) / bare


def lines(db, engine, url):
    order = ROW | {"lines": LINES[:200]}
    with worker(engine, url):
        none, many = steps(engine, routed, [ROW] * 8000), steps(engine, routed, [order] * 2000, 100)
    building = timeit(lambda: Order.model_validate(order), number=2000) / 2000  # seconds, which each step must add
    yield "An order of 200 lines, steps/s", many
    yield "An order of 200 lines, times slower than one of none", none / many
    yield "The same, if pydantic's building of the order were all that it added", 1 + building * none


def three_steps_ms(engine, pauses):
    took = []
    for pause in pauses:
        total = done(engine, routed) + 1
        time.sleep(pause)
        began = now()
        engine.start(routed, ROW)
        wait_until(lambda total=total: done(engine, routed) >= total, FINE)
        took.append(now() - began)
    return 1e3 * statistics.median(took)


def quiet(db, engine, url):
    with worker(engine, url) as process:
        busy = three_steps_ms(engine, [random.uniform(0.005, 0.015) for _ in range(60)])
        rested = three_steps_ms(engine, [random.uniform(1, 2) for _ in range(9)])
        time.sleep(2)
        before = sum(process.cpu_times()[:2])
        time.sleep(5)
        idle = (sum(process.cpu_times()[:2]) - before) / 5
    yield "Three steps through a busy worker, ms", busy
    yield "Three steps after a quiet second, ms", rested
    yield "Three steps after a quiet second, times busy", rested / busy
    yield "Idle worker, % of a core", 100 * idle


def from_threads(fire, ids):
    """Calls a second, with a thread for each of the instances."""
    each = 150 if len(ids) > 1 else 1000
    with ThreadPoolExecutor(len(ids)) as pool:
        began = now()
        list(pool.map(lambda id: [fire(id) for _ in range(each)], ids))
        return each * len(ids) / (now() - began)


async def from_tasks(url, ids):
    each = 150 if len(ids) > 1 else 1000

    async def caller(id):
        for _ in range(each):
            await engine.fire(id, "poke", actor=calls.MANAGER)

    async with AsyncEngine(url, WORKFLOWS) as engine:
        await asyncio.gather(*(engine.fire(id, "poke", actor=calls.MANAGER) for id in ids))
        began = now()
        await asyncio.gather(*map(caller, ids))
        return each * len(ids) / (now() - began)


def fires(db, engine, url):
    ids = [one.id for one in engine.start_many(review, [ROW] * CALLERS)]
    with server(url) as request:
        rates = {
            "threads": lambda ids: from_threads(lambda id: engine.fire(id, "poke", actor=calls.MANAGER), ids),
            "tasks": lambda ids: asyncio.run(from_tasks(url, ids)),
            "HTTP clients": lambda ids: from_threads(lambda id: request(f"/api/instances/{id}/actions/poke", {}), ids),
        }
        for name, rate in rates.items():
            one, many = rate(ids[:1]), rate(ids)
            yield f"Single fires from {CALLERS} {name}, a second", many
            yield f"Single fires from {CALLERS} {name}, times one", many / one


def bulk(db, engine, url):
    with worker(engine, url):
        yield from interfaces(engine, url)


def handlers(db, engine, url):
    with worker(engine, url, concurrency=1000):
        psutil.cpu_percent()  # the next call measures from here
        rate = steps(engine, plain_awaiting, [ROW] * 20_000)
        used = psutil.cpu_percent()
    yield "1,000 async handlers that wait 50 ms, % of the ideal rate", 100 * rate / (1000 / 0.05)
    yield "The machine's CPU in use meanwhile, %", used


CASES = {case.__name__: case for case in (floor, own_sql, lines, quiet, fires, bulk, handlers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    samples = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder, Cluster() as cluster:
        databases = {"SQLite": f"{folder}/targets.db", "PostgreSQL": cluster.url}
        for name in [arguments.only] if arguments.only else databases:
            for case in arguments.cases * arguments.rounds:
                with scratch(databases[name]) as url, Engine(url, WORKFLOWS) as engine:
                    for row, figure in CASES[case](databases[name], engine, url):
                        samples[row][name].append(figure)
                        print(f"{name}: {row}: {figure:,.2f}", file=sys.stderr)
    show("Work", {row: {name: statistics.median(one) for name, one in of.items()} for row, of in samples.items()})


if __name__ == "__main__":
    main()
