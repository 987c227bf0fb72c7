"""A worker that cannot run a job gives it back, goes on with the others, and says so in `status`."""

import asyncio
import gc
import sys
import threading

import pytest
from starlette.testclient import TestClient

from stagework import Actor, Engine, Retry, Worker
from stagework.cli import main
from stagework.web import create_app
from stagework.worker.jobs.attempt import MOST_OVERRUNS
from tests.support.fronts import eventually
from tests.worker.steps import Gate, causes, one_step, sql, until_done


async def nothing(item):
    pass


AWAITING, BLOCKING = one_step(nothing, "awaiting"), one_step(lambda item: None, "blocking")


@pytest.fixture(autouse=True)
def collect_dead_tasks():
    """A dead task logs a traceback when it is freed. On Python 3.11, that breaks an `ast.parse` that it interrupts."""
    yield
    gc.collect()


def paused(engine):
    return [(one.place, one.code) for one in engine.status().paused]


def test_a_handler_that_ends_the_shared_loop_costs_only_itself(sqlite_url):
    async def leave():
        sys.exit(2)

    async def harm(item):
        asyncio.get_running_loop().stop()
        await asyncio.sleep(0)
        await asyncio.gather(leave())

    harmful = one_step(harm, "harmful")
    with Engine(sqlite_url, [harmful, AWAITING]) as engine, Worker(engine):
        instance = engine.start(harmful)
        eventually(lambda: engine.get(instance.id).incident)
        assert engine.get(instance.id).incident.type == "SystemExit"
        engine.start(AWAITING)
        until_done(engine, AWAITING, 1)


def test_a_handler_that_cancels_every_task_is_found(sqlite_url):
    async def harm(item):
        for task in asyncio.all_tasks():
            task.cancel()
        await asyncio.sleep(30)

    harmful = one_step(harm, "harmful")
    with Engine(sqlite_url, [harmful, AWAITING]) as engine, Worker(engine):
        instance = engine.start(harmful)
        engine.start_many(AWAITING, [{}] * 3)
        eventually(lambda: engine.get(instance.id).incident)
        assert engine.get(instance.id).incident.code == "worker-lost"
        until_done(engine, AWAITING, 3)


def test_a_handler_that_keeps_ending_the_applications_loop_is_found(sqlite_url):
    async def leave():
        sys.exit(2)

    async def harm(item):
        attempts.append(item)
        await asyncio.gather(leave())

    async def application():
        async with Worker(engine):
            try:
                await asyncio.sleep(30)
            finally:  # the loop runs on as it is cleaned up, and the worker must not try the job again there
                await asyncio.to_thread(eventually, lambda: len(causes(engine, instance)) > deaths)
                await asyncio.sleep(0.05)

    harmful, attempts = one_step(harm, "harmful"), []
    with Engine(sqlite_url, [harmful]) as engine:
        instance = engine.start(harmful)
        for deaths in range(1, 5):
            with pytest.raises(SystemExit):
                asyncio.run(application())
            assert len(attempts) == deaths
        assert engine.get(instance.id).incident.code == "worker-lost"


@pytest.mark.parametrize("closed", [False, True])
def test_the_jobs_of_an_applications_dead_loop_go_to_another_worker(sqlite_url, closed):
    loop = asyncio.new_event_loop()
    with Engine(sqlite_url, [AWAITING, BLOCKING]) as engine:
        worker = loop.run_until_complete(Worker(engine, concurrency=2, lease=0.3, grace=0).__aenter__())
        if closed:
            loop.close()
        try:
            instances = engine.start_many(AWAITING, [{}] * 4)
            eventually(lambda: paused(engine) == [("awaiting.work", "loop-stopped")])
            assert [one.place for one in engine.status().unserved] == ["awaiting.work"]
            engine.start(BLOCKING)
            until_done(engine, BLOCKING, 1)
            with Worker(engine):
                until_done(engine, AWAITING, 4)
        finally:
            worker.__exit__()
            if not closed:
                loop.run_until_complete(asyncio.sleep(0))
                loop.close()
        assert all(causes(engine, one) == ["start", "success"] for one in instances)


def test_jobs_do_not_wait_behind_a_handler_that_blocks_the_loop(sqlite_url):
    gate = Gate()

    async def block(item):
        gate(item)

    blocker = one_step(block, "blocker")
    with Engine(sqlite_url, [blocker, AWAITING]) as engine, Worker(engine, lease=0.5):
        engine.start(blocker)
        eventually(lambda: gate.inside)
        engine.start(AWAITING)
        eventually(lambda: paused(engine) == [("awaiting.work", "loop-stopped")])
        with Engine(sqlite_url, [AWAITING]) as other, Worker(other):
            until_done(engine, AWAITING, 1)
        gate.open.set()
        until_done(engine, blocker, 1)
    assert gate.calls == 1


@pytest.mark.parametrize("refused", ["stagework-handler", "stagework-timed-handler"])
def test_a_thread_that_cannot_start_costs_no_attempt(sqlite_url, monkeypatch, refused):
    start = threading.Thread.start

    def refuse(thread):
        if thread.name == refused:
            raise RuntimeError("can't start new thread")
        start(thread)

    timed = one_step(lambda item: None, "timed", retry=Retry(time_limit="1m"))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with Engine(sqlite_url, [timed, AWAITING]) as engine, Worker(engine, concurrency=1):
        instance = engine.start(timed)
        eventually(lambda: paused(engine) == [("timed.work", "no-thread")])
        engine.start(AWAITING)
        until_done(engine, AWAITING, 1)
        monkeypatch.undo()
        until_done(engine, timed, 1)
        assert causes(engine, instance) == ["start", "success"]


def test_threads_past_their_time_limit_have_a_cap_that_holds_up_only_their_place(sqlite_url):
    gate = Gate()
    hanging = one_step(gate, "hanging", retry=Retry(time_limit="0.01s"))
    with Engine(sqlite_url, [hanging, BLOCKING]) as engine, Worker(engine, concurrency=4):
        engine.start_many(hanging, [{}] * (MOST_OVERRUNS + 10))
        eventually(lambda: paused(engine) == [("hanging.work", "too-many-overruns")])
        engine.start(BLOCKING)
        until_done(engine, BLOCKING, 1)
        assert MOST_OVERRUNS <= gate.calls < MOST_OVERRUNS + 4
        gate.open.set()
        eventually(lambda: gate.calls == MOST_OVERRUNS + 10)


def test_a_handler_that_runs_unusually_long_shows_in_status(open_engine):
    gate = Gate()
    flow = one_step(gate)
    engine = open_engine(flow)
    with Worker(engine, lease=0.3):
        instance = engine.start(flow)
        eventually(lambda: engine.status().slow)
        [slow] = engine.status().to_dict()["slow"]
        assert (slow["instance"], slow["place"]) == (instance.id, "job.work")
        gate.open.set()
        eventually(lambda: not engine.status().slow)


def test_the_command_line_and_the_console_show_what_is_slow_and_stuck(sqlite_url, capsys):
    gate = Gate()
    flow = one_step(gate)
    with Engine(sqlite_url, [flow]) as engine:
        slow, damaged = engine.start_many(flow, [{}] * 2)
        sql(sqlite_url, f"update {{t}}instances set state = 'damaged' where id = '{damaged.id}'")
        with Worker(engine, lease=0.5):
            eventually(lambda: engine.status().slow)
            main(["status", "--db", sqlite_url])
            gate.open.set()
        printed = capsys.readouterr().out
        assert slow.id in printed and damaged.id in printed
        console = TestClient(create_app(engine, lambda request: Actor("olga", roles=["operator"])))
        assert damaged.id in console.get("/incidents").text
