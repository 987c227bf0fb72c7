"""Running handlers: both kinds, their leases, their cancelling and their limits."""

import asyncio
import sqlite3
import sys
import threading
import time
from contextlib import asynccontextmanager, closing

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from stagework import (
    Action,
    AsyncEngine,
    Engine,
    InvalidInput,
    NotFound,
    Retry,
    RetryLater,
    Stage,
    StoreError,
    Timeout,
    Worker,
    Workflow,
)
from tests.support.fronts import eventually
from tests.worker.steps import Gate, Item, causes, one_step, until_done

CANCEL = [Action("cancel", to="cancelled")]


@pytest.mark.all_variants
def test_blocking_and_async_handlers_each_run_once_in_order(make_engine):
    def first(item):
        item.note += "a"

    async def second(item, ctx):
        await asyncio.sleep(0)
        return {"note": f"{item.note}b{ctx.attempt}"}

    flow = Workflow(
        "flow",
        data=Item,
        stages=[
            Stage("one", run=first, on_success="two"),
            Stage("two", run=second, on_success="three"),
            Stage("three", run=first, on_success="done"),
            Stage("done"),
        ],
    )
    engine = make_engine(flow)
    with Worker(engine):
        engine.start_many(flow, [{}] * 300)
        until_done(engine, flow, 300)
    assert [one.data.note for one in engine.list(flow, limit=300)] == ["ab1a"] * 300


@pytest.mark.parametrize("kind", ["thread", "blocks the event loop"])
def test_a_healthy_step_of_five_leases_runs_once(open_engine, kind):
    calls = []

    def slow(item):
        calls.append(item)
        time.sleep(2.5)

    async def rude(item):
        slow(item)

    flow = one_step(slow if kind == "thread" else rude)
    engine = open_engine(flow)
    instance = engine.start(flow)
    with Worker(engine, lease=0.5), Worker(open_engine(flow), lease=0.5):
        until_done(engine, flow, 1)
    assert len(calls) == 1
    assert causes(engine, instance) == ["start", "success"]


def test_ending_the_visit_cancels_both_kinds_and_their_results_become_events(open_engine):
    began, ended = [], []

    def polls(item, ctx):
        began.append("polls")
        eventually(lambda: ctx.cancelled)
        item.n = 1

    async def sleeps(item, ctx):
        began.append("sleeps")
        try:
            await asyncio.sleep(100)
        finally:
            ended.append(ctx.cancelled)

    flows = one_step(polls, "polls", CANCEL), one_step(sleeps, "sleeps", CANCEL)
    engine = open_engine(*flows)
    with Worker(engine):
        instances = [engine.start(flow) for flow in flows]
        eventually(lambda: len(began) == 2)
        for instance in instances:
            engine.fire(instance.id, "cancel")
            eventually(lambda instance=instance: causes(engine, instance) == ["start", "action", "discard"])
            assert engine.history(instance.id)[-1].error is None
    assert ended == [True]
    assert [(one.stage, one.data.n) for one in engine.list()] == [("cancelled", 0)] * 2


def test_run_due_watches_its_jobs_on_a_connection_with_no_transaction_open(tmp_path):
    def cancels_itself(item, ctx):
        engine.fire(ctx.instance_id, "cancel")
        eventually(lambda: ctx.cancelled)

    flow = one_step(cancels_itself, "polls", CANCEL)
    with Engine(tmp_path / "a.db", [flow]) as engine, closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.isolation_level = None
        instance = engine.start(flow)
        engine.run_due(connection=connection)
        assert [(one.cause, one.error) for one in engine.history(instance.id)[-1:]] == [("discard", None)]


def test_a_timeout_moves_on_while_every_slot_is_busy(open_engine, clock):
    gate = Gate()
    flow = one_step(gate, timers=[Timeout("late", after="1s", to="expired")])
    engine = open_engine(flow, clock=clock)
    with Worker(engine, concurrency=1):
        instance = engine.start(flow)
        eventually(lambda: gate.inside)
        clock.jump("2s")
        until_done(engine, flow, 1, "expired")
        gate.open.set()
    assert causes(engine, instance) == ["start", "timeout", "discard"]


def test_an_attempt_past_its_time_limit_fails_and_frees_its_slot(open_engine):
    gate = Gate()

    async def sleeps(item):
        await asyncio.sleep(100)

    options = {"retry": Retry(2, delay="1ms", time_limit="50ms"), "on_error": "failed"}
    flows = one_step(gate, "blocks", **options), one_step(sleeps, "sleeps", **options)
    engine = open_engine(*flows)
    with Worker(engine, concurrency=1):
        for flow in flows:
            instance = engine.start(flow)
            until_done(engine, flow, 1, "failed")
            assert [event.error.code for event in engine.history(instance.id)[1:]] == ["time-limit"] * 2
    gate.open.set()


def test_no_way_of_failing_stops_the_worker(open_engine):
    errors = [SystemExit(1), KeyboardInterrupt(), asyncio.CancelledError(), GeneratorExit(), MemoryError()]

    def raises(item, ctx):
        if item.n < len(errors):
            raise errors[item.n]
        ctx.transact(lambda connection: sys.exit(1) if item.n == len(errors) else None)

    async def araises(item, ctx):
        raises(item, ctx)

    flows = one_step(raises, "blocks", on_error="failed"), one_step(araises, "awaits", on_error="failed")
    engine = open_engine(*flows)
    with Worker(engine, concurrency=1):
        for flow in flows:
            engine.start_many(flow, [{"n": n} for n in range(len(errors) + 2)])
            until_done(engine, flow, len(errors) + 1, "failed")
            until_done(engine, flow, 1)


@pytest.mark.all_variants
def test_a_job_put_back_for_the_same_instant_is_not_lost(make_engine):
    calls = []

    def busy(item):
        calls.append(item)
        if len(calls) < 4:
            raise RetryLater("0s")

    flow = one_step(busy)
    engine = make_engine(flow)
    engine.start(flow)
    assert engine.run_due() == 4
    assert engine.counts(flow)["done"] == 1


def test_stopping_waits_for_the_grace_and_then_hands_jobs_back(open_engine):
    gate = Gate()
    flow = one_step(gate)
    engine = open_engine(flow)
    instance = engine.start(flow)
    with Worker(engine, grace=0.05):
        eventually(lambda: gate.inside)
    gate.open.set()
    assert engine.run_due() == 1  # at once, with no lease to wait for
    assert causes(engine, instance) == ["start", "success"]


def test_a_worker_runs_in_an_applications_lifespan_on_its_loop(url):
    loops = []

    async def note(item):
        loops.append(asyncio.get_running_loop())

    flow = one_step(note)
    engine = AsyncEngine(url, [flow])

    @asynccontextmanager
    async def lifespan(app):
        loops.append(asyncio.get_running_loop())
        async with engine, Worker(engine):
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/jobs")
    async def start():
        return (await engine.start(flow)).id

    @app.get("/jobs/{id}")
    async def stage(id: str):
        return (await engine.get(id)).stage

    others = set(threading.enumerate())
    with TestClient(app) as client:
        id = client.post("/jobs").json()
        eventually(lambda: client.get(f"/jobs/{id}").json() == "done")
    assert loops == [loops[0]] * 2
    eventually(lambda: not [one for one in set(threading.enumerate()) - others if one.name.startswith("stagework")])


def test_mistakes_in_setting_up_are_typed_errors(sqlite_url, tmp_path):
    flow = one_step(lambda item: None)
    with Engine(sqlite_url, [flow]) as engine:
        for options in (
            {"concurrency": 0},
            {"concurrency": "4"},
            {"lease": "soon"},
            {"lease": 0.01},
            {"lease": float("nan")},
            {"grace": -1},
            {"executor": "threads"},
            {"workflows": []},
        ):
            with pytest.raises(InvalidInput):
                Worker(engine, **options)
        with pytest.raises(NotFound, match="Did you mean 'job'"):
            Worker(engine, workflows=["jobs"])
        worker = Worker(engine)
        for count in 1, 2:  # it can run again, but not twice at once
            with worker:
                with pytest.raises(InvalidInput, match="already running"):
                    worker.run()
                engine.start(flow)
                until_done(engine, flow, count)
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(StoreError, match="not a SQLite database"):
        Worker(Engine(tmp_path / "notes.txt", [flow])).run()
