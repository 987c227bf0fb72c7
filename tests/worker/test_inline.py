"""`inline=True` runs the automatic stages in the caller, as durably as a worker would."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    AsyncEngine,
    Engine,
    F,
    Field,
    Forbidden,
    InvalidInput,
    Limit,
    Retry,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Worker,
    Workflow,
)
from stagework.testing import ManualClock
from stagework.worker import inline
from tests.upkeep.tables import connect, prefix

DONE = Stage("done")


def count(data):
    return {"n": data["n"] + 1}


def chain(first=count, second=count, **more):
    return Workflow(
        "chain",
        fields=[Field("n", type=int, initial_value=0)],
        stages=[
            Stage("a", run=first, on_success="b"),
            Stage("b", run=second, on_success="review", **more),
            Stage("review", actions=[Action("approve", to="c", roles="boss")]),
            Stage("c", run=count, on_success="done"),
            DONE,
        ],
    )


@pytest.mark.all_variants
def test_each_step_is_committed_before_the_next_and_only_the_callers_are_run(make_engine, url, clock):
    seen = []

    async def second(data, ctx):
        with Engine(url, clock=clock) as other:
            seen.append(other.get(ctx.instance_id).fields["n"])
        return count(data)

    engine = make_engine(workflow := chain(second=second))
    queued = engine.start(workflow)
    mine = engine.start(workflow, key="k", inline=True)
    assert (mine.stage, mine.fields["n"], seen) == ("review", 2, [1])
    assert engine.start(workflow, key="k", inline=True).etag == mine.etag
    with pytest.raises(Forbidden):
        engine.fire(mine, "approve", actor=Actor("ann"), inline=True)
    done = engine.fire(mine, "approve", actor=Actor("bo", roles=["boss"]), inline=True)
    assert (done.stage, done.fields["n"], engine.get(queued).stage) == ("done", 3, "a")


@pytest.mark.all_variants
def test_a_repeated_call_does_what_the_first_left(make_engine):
    engine = make_engine(workflow := chain())
    engine.start(workflow, key="k", tenant="acme")
    assert engine.start(workflow, key="k", actor=Actor("ann", tenant="acme"), inline=True).stage == "review"


@pytest.mark.parametrize("attempts", [1, 3])
def test_it_returns_at_an_incident_or_a_wait_between_attempts(sqlite_url, clock, attempts):
    with Engine(sqlite_url, [workflow := chain(second=lambda _: 1 / 0, retry=Retry(attempts))], clock=clock) as engine:
        stopped = engine.start(workflow, inline=True)
        assert (stopped.stage, stopped.incident is None) == ("b", attempts > 1)


@pytest.mark.all_variants
def test_it_runs_children_and_what_follows_them(make_engine):
    child = Workflow("part", stages=[Stage("work", run=lambda _: None, on_success="done"), DONE])
    start = Action(
        "start", when=True, spawn=Spawn(child, for_each=[{"_key": str(n)} for n in range(70)]), status="done"
    )
    joined = Transition("after", when="count($subworkflows[status == 'done']) == 70")
    stages = [Stage("fan", activities=[Activity("all", actions=[start])], transitions=[joined])]
    parent = Workflow("whole", stages=[*stages, Stage("after", run=lambda _: None, on_success="done"), DONE])
    assert make_engine(parent).start(parent, inline=True).stage == "done"


def test_it_waits_for_a_job_that_a_worker_has_and_keeps_to_a_stages_concurrency(url):
    began, finish = threading.Event(), threading.Event()

    def second(data):
        began.set()
        assert finish.wait(30)

    with Engine(url, [workflow := chain(second=second, concurrency=1)]) as engine:
        engine.start(workflow, key="taken")
        (working := threading.Thread(target=engine.run_due)).start()
        assert began.wait(30)
        assert engine.start(workflow, inline=True).stage == "b"
        threading.Timer(0.05, finish.set).start()
        assert engine.start(workflow, key="taken", inline=True).stage == "review"
        working.join()


def on_pause(monkeypatch, callback):
    """Call this in place of each pause of an inline call."""
    monkeypatch.setattr(inline, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: callback()))


@pytest.mark.parametrize("locked", ["limit", "job"])
def test_it_outlasts_a_lock_that_another_claim_holds(postgres_url, clock, monkeypatch, locked):
    workflow, pauses = chain(limit=Limit("erp", concurrency=100)), []
    with Engine(postgres_url, [workflow], clock=clock) as engine, connect(postgres_url) as other:
        engine.start(workflow, key="first")
        if locked == "limit":
            other.execute("select")
            assert engine.run_due(connection=other) == 2
        else:
            other.execute(f"select from {prefix(postgres_url)}jobs for update")
        on_pause(monkeypatch, lambda: pauses.append(1) if len(pauses) < 3 else other.commit())
        mine = engine.start(workflow, key="second" if locked == "limit" else "first", inline=True)
        assert (mine.stage, len(pauses)) == ("review", 3)


@pytest.mark.parametrize("options", [{}, {"per": F.n}])
def test_it_does_not_wait_for_a_limit_that_is_full(make_engine, monkeypatch, options):
    on_pause(monkeypatch, lambda: pytest.fail("It waited."))
    engine = make_engine(workflow := chain(limit=Limit("erp", rate="1/hour", **options)))
    assert [engine.start(workflow, key=key, inline=True).stage for key in "xyy"] == ["review", "b", "b"]


def test_it_does_not_wait_for_a_job_that_is_behind_an_overdue_timer(make_engine, clock, monkeypatch):
    on_pause(monkeypatch, lambda: pytest.fail("It waited."))
    timed = Stage("work", run=lambda _: None, on_success="done", timers=[Timeout("late", after="1h", to="done")])
    whole = Workflow(
        "whole", stages=[Stage("fan", branches=[Workflow("part", stages=[timed, DONE])], on_success="done"), DONE]
    )
    engine = make_engine(whole)
    engine.start(whole, key="k")
    clock.jump("2h")
    assert engine.start(whole, key="k", inline=True).stage == "fan"


def test_it_follows_a_parent_that_a_worker_moves_on_between_two_reads(url, clock, monkeypatch):
    part = Workflow("part", stages=[Stage("work", run=lambda _: None, on_success="done"), DONE])
    whole = Workflow("whole", stages=[Stage("fan", branches=[part], on_success="done"), DONE])
    read_on = inline.with_descendants

    async def after_a_worker(unit, parent):
        engine.run_due()
        return await read_on(unit, parent)

    monkeypatch.setattr(inline, "with_descendants", after_a_worker)
    with Engine(url, [whole], clock=clock) as engine:
        engine.start(whole, key="k")
        assert engine.start(whole, key="k", inline=True).stage == "done"


def test_a_slow_handler_hears_that_its_instance_was_aborted(sqlite_url):
    async def first(data, ctx):
        await engine.abort(ctx.instance_id)
        await asyncio.Event().wait()

    engine = AsyncEngine(sqlite_url, [workflow := chain(first)])

    async def main():
        async with engine:
            return await engine.start(workflow, inline=True)

    assert asyncio.run(main()).status == "aborted"


@pytest.mark.parametrize("runner", ["inline", "run_due", "worker"])
def test_a_handlers_call_on_its_own_family_does_not_wait_for_that_handler(url, clock, monkeypatch, runner):
    on_pause(monkeypatch, lambda: pytest.fail("It waited."))
    seen = []

    def report(data):
        seen.append(engine.fire(engine.find(whole, "k").id, "note", inline=True).stage)

    part = Workflow("part", stages=[Stage("work", run=report, on_success="done"), DONE])
    whole = Workflow("whole", stages=[Stage("fan", branches=[part], actions=[Action("note")], on_success="done"), DONE])
    with Engine(url, [whole], clock=clock) as engine:
        one = engine.start(whole, key="k", inline=runner == "inline")
        if runner == "run_due":
            engine.run_due()
        with Worker(engine):
            assert (engine.wait(one).stage, seen) == ("done", ["fan"])


def test_a_call_that_blocks_the_handlers_loop_leaves_async_steps_to_workers(url, clock):
    started = []

    async def step(data):
        return count(data)

    async def start_another(data):
        started.append(engine.start(inner, inline=True))

    outer = Workflow("outer", stages=[Stage("a", run=start_another, on_success="done"), DONE])
    with Engine(url, [inner := chain(second=step), outer], clock=clock) as engine:
        assert engine.start(outer, inline=True).stage == "done"
        assert [(one.stage, one.incident) for one in started] == [("b", None)]
        assert engine.run_due() == 1  # with no lease to wait for
        assert engine.get(started[0]).stage == "review"


def test_a_worker_finishes_what_a_dead_caller_began(url):
    program = (
        "import os, sys; from stagework import Engine; from tests.worker.test_inline import chain; "
        "flow = chain(second=lambda _: os._exit(9)); Engine(sys.argv[1], [flow]).start(flow, key='k', inline=True)"
    )
    assert subprocess.run([sys.executable, "-c", program, url]).returncode == 9
    clock = ManualClock(datetime.now(UTC))
    with Engine(url, [workflow := chain()], clock=clock) as engine:
        assert engine.run_due() == 0  # the dead caller's lease still stands
        clock.jump(timedelta(minutes=1))
        engine.run_due()
        after = engine.find(workflow, "k")
        assert (after.stage, after.fields["n"]) == ("review", 2)


def test_it_is_refused_inside_a_transaction(tmp_path):
    def nested(data):
        engine.start(workflow, inline=True)

    outer = Workflow("outer", stages=[Stage("a", actions=[Action("go", run=nested, to="done")]), DONE])
    with Engine(f"sqlite:///{tmp_path}/a.db", [workflow := chain(), outer]) as engine:
        with pytest.raises(InvalidInput, match="cannot join a transaction"):
            engine.fire(engine.start(outer), "go")
        with closing(sqlite3.connect(tmp_path / "a.db")) as own, pytest.raises(InvalidInput, match="connection="):
            engine.start(workflow, inline=True, connection=own)
        assert list(engine.list(workflow)) == []
