"""The application's code inside a worker's commits holds up nothing else, and its lasting errors fail the attempt."""

import asyncio
import threading
from dataclasses import dataclass

import pytest

from stagework import Action, Activity, Engine, Retry, Stage, Timeout, Transition, Worker, Workflow
from tests.support.fronts import eventually
from tests.worker.steps import Gate, causes, connect, one_step, sql, until_done


def writing(write, name="job", **options):
    return one_step(lambda item, ctx: ctx.transact(write), name, **options)


def stock(url):
    """Make a table with one row, and return a function that counts in it."""
    with Engine(url) as engine:
        engine.upgrade()
    sql(url, "create table {t}stock as select 0 as n")
    with connect(url) as (_, prefix):
        return lambda db: db.execute(f"update {prefix}stock set n = n + 1")


def test_writes_that_wait_for_a_lock_hold_up_no_other_work(postgres_url):
    locked, plain = writing(stock(postgres_url), "locked"), one_step(lambda item: None, "plain")
    other = writing(lambda db: db.execute("select 1"), "other")
    timed = waiting_flow()
    with Engine(postgres_url, [locked, plain, other, timed]) as engine, Worker(engine, concurrency=4):
        with connect(postgres_url) as (holder, prefix):
            holder.execute(f"update {prefix}stock set n = n")
            engine.start_many(locked, [{}] * 60)
            eventually(lambda: sql(postgres_url, "select 1 from pg_locks where not granted"))
            for workflow in plain, other, timed:
                engine.start(workflow)
                until_done(engine, workflow, 1)
        until_done(engine, locked, 60)
    assert sql(postgres_url, "select n from {t}stock") == [(60,)]


def waiting_flow():
    waiting = Stage("waiting", actions=[Action("end", to="done")], timers=[Timeout("late", after="0.01s", to="done")])
    return Workflow("timed", stages=[waiting, Stage("done")])


def test_a_stopping_worker_hands_back_a_job_whose_write_waits(postgres_url):
    flow = writing(stock(postgres_url))
    with Engine(postgres_url, [flow]) as engine:
        instance = engine.start(flow)
        with connect(postgres_url) as (holder, prefix):
            holder.execute(f"update {prefix}stock set n = n")
            with Worker(engine, grace=0):
                eventually(lambda: sql(postgres_url, "select 1 from pg_locks where not granted"))
            assert sql(postgres_url, "select worker from {t}jobs") == [(None,)]
        assert engine.run_due() == 1
        assert causes(engine, instance) == ["start", "success"]
    assert sql(postgres_url, "select n from {t}stock") == [(1,)]


def test_no_two_jobs_write_in_one_transaction_on_postgres(postgres_url):
    transactions = []
    flow = writing(lambda db: transactions.append(db.execute("select txid_current()").fetchone()))
    with Engine(postgres_url, [flow]) as engine:
        engine.start_many(flow, [{}] * 40)
        with Worker(engine):
            until_done(engine, flow, 40)
    assert len(set(transactions)) == len(transactions) == 40


def closed_cursor(db):
    with db.cursor() as cursor:
        pass
    cursor.execute("select 1")


def too_slow(db):
    db.execute("set local statement_timeout = 5")
    db.execute("select pg_sleep(5)")


def cuts_its_connection(db):
    db.execute("select pg_terminate_backend(pg_backend_pid())")


def always_deadlocked(db):
    db.execute("do $$ begin raise using errcode = '40P01'; end $$")


def too_many_parameters(db):
    db.execute(f"select 1 in ({', '.join(['%s'] * 66_000)})", [1] * 66_000)


def cancelled(db):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    "write", [closed_cursor, too_slow, cuts_its_connection, always_deadlocked, too_many_parameters, cancelled]
)
def test_a_lasting_error_fails_the_attempt(postgres_url, write, monkeypatch):
    monkeypatch.setattr("stagework.worker.committing.results.PATIENCE", 0)
    flow = writing(write, on_error="failed", retry=Retry(1))
    with Engine(postgres_url, [flow]) as engine:
        engine.start(flow)
        assert engine.run_due() == 1
        engine.start(flow)
        with Worker(engine):
            until_done(engine, flow, 2, "failed")


def test_an_error_that_passes_costs_no_attempt(postgres_url):
    count, calls = stock(postgres_url), []

    def write(db):
        count(db)
        calls.append(db)
        if len(calls) == 1:
            always_deadlocked(db)

    with Engine(postgres_url, [flow := writing(write)]) as engine, Worker(engine):
        instance = engine.start(flow)
        until_done(engine, flow, 1)
        assert causes(engine, instance) == ["start", "success"]
    assert sql(postgres_url, "select n from {t}stock") == [(1,)]


def test_an_outage_that_the_write_meets_first_costs_no_attempt(postgres_url, monkeypatch):
    monkeypatch.setattr("stagework.worker.committing.results.PATIENCE", 0)
    count, calls = stock(postgres_url), []
    flow = writing(lambda db: (calls.append(db), count(db)))
    with Engine(postgres_url, [flow]) as engine:
        instance = engine.start(flow)
        full = "begin raise using errcode = 'disk_full'; end"
        sql(postgres_url, f"create function {{t}}refuse() returns trigger language plpgsql as $$ {full} $$")
        for table in "stock", "instances":
            sql(postgres_url, f"create trigger is_full before update on {{t}}{table} execute function {{t}}refuse()")
        with Worker(engine):
            eventually(lambda: len(calls) >= 5)
            sql(postgres_url, "drop function {t}refuse cascade")
            until_done(engine, flow, 1)
        assert causes(engine, instance) == ["start", "success"]


@pytest.mark.parametrize("reached_by", ["timer", "result"])
def test_a_slow_trigger_holds_up_no_other_work(postgres_url, reached_by):
    gate = Gate()
    first = Stage("first", run=lambda data: None, on_success="noting")
    if reached_by == "timer":
        first = Stage("first", actions=[Action("end", to="done")], timers=[Timeout("t", after="0.01s", to="noting")])
    note = Activity("note", actions=[Action("note", when=True, run=gate, status="done")])
    noting = Stage("noting", activities=[note], transitions=[Transition("done")])
    slow, plain = Workflow("slow", stages=[first, noting, Stage("done")]), one_step(lambda item: None)
    with Engine(postgres_url, [slow, plain]) as engine, Worker(engine):
        engine.start_many(slow, [{}] * 2)
        eventually(lambda: gate.inside == 2)
        engine.start(plain)
        until_done(engine, plain, 1)
        gate.open.set()
        until_done(engine, slow, 2)
    assert gate.calls == 2


def test_a_slow_validator_never_runs_on_the_loop(open_engine):
    threads = set()

    @dataclass
    class Checked:
        n: int = 0

        def __post_init__(self):
            if self.n:
                threads.add(threading.current_thread().name)
                threading.Event().wait(0.03)

    flow = Workflow("w", data=Checked, stages=[Stage("s", run=lambda data: {"n": 1}, on_success="done"), Stage("done")])
    engine = open_engine(flow)
    engine.start(flow)
    with Worker(engine):
        until_done(engine, flow, 1)
    assert threads == {"stagework-handler", "stagework-commits"}
