"""How much gets done in a second, with the worker in another process."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import psutil

from benchmarks.harness import chunks, now, processes, wait_until
from benchmarks.wide.serving import server
from benchmarks.wide.workflows import (
    WORKFLOWS,
    alarm,
    approval,
    awaiting,
    blocking,
    effects,
    plain_awaiting,
    review,
    routed,
)
from stagework import Actor, AsyncEngine, Engine, Worker
from stagework.worker import collect_less_often

APPROVER = Actor("mia", ["manager"])  # no operator, so over HTTP each instance is first checked to be hers to see
ROW = {"customer": "Ada Lovelace"}
LINES = [{"sku": f"sku-{n:06}", "title": "lorem ipsum " * 3, "quantity": n, "price": "19.90"} for n in range(1000)]


def serve(url, options):
    collect_less_often()  # as `stagework worker` does
    Worker(Engine(url, WORKFLOWS), **options).run()


@contextmanager
def worker(engine, url, **options):
    with processes(1, serve, url, options) as [process]:
        finish(engine, routed, [ROW] * 20)
        yield psutil.Process(process.pid)


def done(engine, workflow):
    return engine.counts(workflow).get("done", 0)


def finish(engine, workflow, rows, batch=500):
    """Seconds from the first start to the last completion."""
    total, began = done(engine, workflow) + len(rows), now()
    for some in chunks(rows, batch):
        engine.start_many(workflow, some)
    wait_until(lambda: done(engine, workflow) >= total, 0.02)
    return now() - began


def steps(engine, workflow, rows, batch=500):
    return 3 * len(rows) / finish(engine, workflow, rows, batch)


def from_threads(engine, count):
    with ThreadPoolExecutor(16) as pool:
        began = now()
        list(pool.map(lambda _: engine.start(review, ROW), range(count)))
        return count / (now() - began)


async def from_tasks(url, count):
    async def starter(engine):
        for _ in range(count // 16):
            await engine.start(review, ROW)

    async with AsyncEngine(url, WORKFLOWS) as engine:
        await engine.start(review, ROW)
        began = now()
        await asyncio.gather(*(starter(engine) for _ in range(16)))
        return count / (now() - began)


@contextmanager
def through_library(engine, result=lambda returned: returned):
    """An interface: a function that starts so many instances and gives their ids, and one that approves them."""
    yield (
        lambda workflow, count: [one.id for one in result(engine.start_many(workflow, [ROW] * count))],
        lambda ids: result(engine.fire_many(ids, "approve", actor=APPROVER)),
    )


@contextmanager
def through_async(url):
    with asyncio.Runner() as runner, through_library(engine := AsyncEngine(url, WORKFLOWS), runner.run) as interface:
        yield interface
        runner.run(engine.close())


@contextmanager
def through_http(url, kind):
    def start(workflow, count):
        reply = request(f"/api/workflows/{workflow.name}/bulk/start", {"instances": [{"data": ROW}] * count})
        return [one["id"] for one in json.loads(reply)["items"]]

    with server(url, kind, APPROVER.roles) as request:
        yield start, lambda ids: request("/api/bulk/fire", {"instances": ids, "action": "approve"})


def interfaces(engine, url, calls=12, batch=500):
    """The pipeline and the approval through each interface, in bulk calls. A worker must be running."""
    count = calls * batch

    def wait_for(workflow, stage, total):
        wait_until(lambda: engine.counts(workflow).get(stage, 0) >= total, 0.02)

    for name, interface in {
        "Engine": through_library(engine),
        "AsyncEngine": through_async(url),
        "HTTP": through_http(url, "Engine"),
        "HTTP on AsyncEngine": through_http(url, "AsyncEngine"),
    }.items():
        with interface as (start, approve):
            start(review, 1)  # which connects
            total, began = done(engine, routed) + count, now()
            for _ in range(calls):
                start(routed, batch)
            wait_for(routed, "done", total)
            yield f"Pipeline through {name}, steps/s", 3 * count / (now() - began)
            total, began = done(engine, approval) + count, now()
            batches = [start(approval, batch) for _ in range(calls)]
            wait_for(approval, "open", count)
            for ids in batches:
                approve(ids)
            wait_for(approval, "done", total)
            yield f"Approvals through {name}, a second", count / (now() - began)


def timers(engine, count):
    """Seconds from the deadline until the last has moved."""
    total, due = done(engine, alarm) + count, datetime.now(UTC) + timedelta(seconds=count / 6000)
    for some in chunks([{**ROW, "due": due}] * count, 1000):
        engine.start_many(alarm, some)
    assert datetime.now(UTC) < due, "The deadline passed before all had started."
    time.sleep((due - datetime.now(UTC)).total_seconds())
    wait_until(lambda: done(engine, alarm) >= total, 0.02)
    return (datetime.now(UTC) - due).total_seconds()


def measure(engine, url):
    with worker(engine, url) as process:
        time.sleep(2)
        before = sum(process.cpu_times()[:2])
        time.sleep(10)
        yield "Idle worker, % of a core", (sum(process.cpu_times()[:2]) - before) * 10
        yield "Idle worker, MB", process.memory_info().rss / 2**20
        yield "Pydantic data, routes and a timeout on each stage, steps/s", steps(engine, routed, [ROW] * 8000)
        yield "The same with 1 KB of fields", steps(engine, routed, [{**ROW, "note": "x" * 1000}] * 6000)
        yield "The same with 100 KB of text", steps(engine, routed, [{**ROW, "note": "lorem ipsum " * 8400}] * 600, 50)
        yield "The same with 100 KB in 1,000 nested models", steps(engine, routed, [{**ROW, "lines": LINES}] * 200, 20)
        yield "Activities with two triggers and an effect, steps/s", steps(engine, effects, [ROW] * 5000)
        yield from interfaces(engine, url)
        yield "100,000 timers due at once, s until the last", timers(engine, 100_000)
        yield "Single starts from 16 threads, a second", from_threads(engine, 4800)
        yield "Single starts from 16 async tasks, a second", asyncio.run(from_tasks(url, 4800))
    for name, workflow, slots in [
        ("1,000 async handlers that wait 50 ms, % of the ideal rate", plain_awaiting, 1000),
        ("The same with routes and a timeout on each stage", awaiting, 1000),
        ("The same with 100 blocking handlers", blocking, 100),
    ]:
        with worker(engine, url, concurrency=slots):
            share = steps(engine, workflow, [ROW] * (slots * 20)) / (slots / 0.05)
            yield name, 100 * share
