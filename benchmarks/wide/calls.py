"""The median time of one call, in milliseconds, through each interface."""

import asyncio
import json
import statistics
import subprocess
import sys

from benchmarks.harness import now
from benchmarks.wide.serving import server
from benchmarks.wide.throughput import LINES, ROW
from benchmarks.wide.workflows import WORKFLOWS, alarm, review
from stagework import Actor, AsyncEngine

MANAGER = Actor("mia", ["manager"])
LARGE = {**ROW, "lines": LINES}  # started in a workflow of its own, so that the lists stay as they are
SOURCE = "benchmarks.wide.workflows"
CLI = [sys.executable, "-m", "stagework"]


def median_ms(call, times):
    took = []
    for _ in range(times):
        began = now()
        call()
        took.append(now() - began)
    return 1e3 * statistics.median(took)


def library_calls(engine, id, long, large):
    return {
        "start": lambda: engine.start(review, ROW),
        "fire": lambda: engine.fire(id, "poke", actor=MANAGER),
        "get": lambda: engine.get(id),
        "explain": lambda: engine.explain(id, MANAGER),
        "list, 50": lambda: engine.list(review, limit=50),
        "counts": lambda: engine.counts(review),
        "inbox, 50": lambda: engine.inbox(MANAGER),
        "fire, after 10,000 events": lambda: engine.fire(long, "poke", actor=MANAGER),
        "history, the last 50 of 10,000": lambda: engine.history(long, limit=50, newest_first=True),
        "start, 100 KB nested": lambda: engine.start(alarm, LARGE),
        "get, 100 KB nested": lambda: engine.get(large),
    }


async def awaited(url, *ids):
    async with AsyncEngine(url, WORKFLOWS) as engine:
        medians = {}
        for name, call in library_calls(engine, *ids).items():
            took = []
            for _ in range(100):
                began = now()
                await call()
                took.append(now() - began)
            medians[name] = 1e3 * statistics.median(took)
        return medians


def over_http(url, id, long, large):
    requests = {
        "HTTP start": ("/api/workflows/review/instances", {"data": ROW}),
        "HTTP fire": (f"/api/instances/{id}/actions/poke", {}),
        "HTTP get": (f"/api/instances/{id}",),
        "HTTP explain": (f"/api/instances/{id}/explain",),
        "HTTP list, 50": ("/api/instances?workflow=review&limit=50",),
        "HTTP counts": ("/api/workflows/review/counts",),
        "HTTP inbox, 50": ("/api/inbox?limit=50",),
        "HTTP start, 100 KB nested": ("/api/workflows/alarm/instances", {"data": LARGE}),
        "HTTP get, 100 KB nested": (f"/api/instances/{large}",),
        "Console inbox": ("/",),
        "Console task": (f"/instances/{id}/task",),
        "Console workflow": ("/workflows/review",),
        "Console stage": ("/instances?workflow=review&stage=open",),
        "Console instance, 10,000 events": (f"/instances/{long}",),
        "Console instance, 100 KB nested": (f"/instances/{large}",),
        "Console incidents": ("/incidents",),
    }
    with server(url) as request:
        for name, arguments in requests.items():
            yield name, median_ms(lambda arguments=arguments: request(*arguments), 40)


def run_ms(*command, given=b""):
    return median_ms(lambda: subprocess.run(command, input=given, check=True, capture_output=True), 5)


def measure(engine, url, long):
    id, large = engine.start(review, ROW).id, engine.start(alarm, LARGE).id
    for name, call in library_calls(engine, id, long, large).items():
        yield f"Engine {name}", median_ms(call, 100)
    for name, took in asyncio.run(awaited(url, id, long, large)).items():
        yield f"AsyncEngine {name}", took
    yield from over_http(url, id, long, large)
    yield "CLI start", run_ms(*CLI, "start", SOURCE, "-w", "review", "customer=Ada", "--db", url)
    yield "CLI fire", run_ms(*CLI, "fire", id, "poke", "--as", "mia", "--role", "manager", "--db", url)
    yield "CLI list", run_ms(*CLI, "list", "review", "--db", url)
    from_input = *CLI, "start", SOURCE, "-w", "alarm", "--data", "-", "--db", url
    yield "CLI start, 100 KB nested", run_ms(*from_input, given=json.dumps(LARGE).encode())
    yield "CLI show, 100 KB nested", run_ms(*CLI, "show", large, "--db", url)
