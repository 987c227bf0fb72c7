"""Batches are bounded by bytes and split when they fail, and claims read little however much waits or has ended."""

import io
import sqlite3
import tracemalloc

import psycopg
import pytest

from stagework import (
    Action,
    Effect,
    Engine,
    F,
    Field,
    Refused,
    RetryLater,
    Stage,
    Subscription,
    Timeout,
    Worker,
    Workflow,
)
from stagework.store import queue_heads
from stagework.store.queries import instances, search_indexes
from stagework.store.sqlite import connections
from tests.store.shop import address, schema_of
from tests.support.fronts import eventually
from tests.support.refusals import refused
from tests.worker.steps import one_step, sql

LARGE, MANY = 200_000, 60


def documents(version=1):
    late = Timeout("late", after=f"{version}h", to="filing")
    stages = [
        Stage("waiting", actions=[Action("end", to="done")], timers=[late]),
        Stage("filing", run=lambda data: None, on_success="done"),
        Stage("done"),
    ]
    return Workflow("documents", fields=[Field("text", type=str, input=True)], stages=stages)


class Sink(io.TextIOBase):
    def write(self, text):
        return len(text)


def test_no_call_holds_all_of_many_large_instances_at_once(open_engine, clock, monkeypatch):
    monkeypatch.setattr(instances, "BATCH_BYTES", 4 * LARGE)
    monkeypatch.setattr("stagework.store.queries.events.BATCH_BYTES", LARGE)
    open_engine(documents(), clock=clock).start_many("documents", [{"text": "x" * LARGE}] * MANY)
    engine = open_engine(documents(2), clock=clock)
    calls = {
        "check": lambda: engine.check().checked,
        "export": lambda: engine.export(Sink()),
        "migrate": lambda: engine.migrate("documents").migrated,
        "timers and jobs": lambda: (clock.jump("3h"), engine.run_due())[1] // 2,
        "prune": lambda: (clock.jump("3h"), engine.prune("1h"))[1],
    }
    for name, call in calls.items():
        tracemalloc.start()
        try:
            assert call() == MANY, name
            assert tracemalloc.get_traced_memory()[1] < MANY * LARGE / 2, name
        finally:
            tracemalloc.stop()


def test_the_results_of_small_children_do_not_bring_all_their_large_parents_at_once(sqlite_url, monkeypatch):
    monkeypatch.setattr(instances, "BATCH_BYTES", 4 * LARGE)
    monkeypatch.setattr("stagework.worker.committing.results.FEW_ROOTS", 4)
    stages = [Stage("waiting", branches=[one_step(lambda item: None)], on_success="done"), Stage("done")]
    parent = Workflow("parent", fields=[Field("text", type=str, input=True)], stages=stages)
    with Engine(sqlite_url, [parent]) as engine:
        engine.start_many(parent, [{"text": "x" * LARGE}] * MANY)
        tracemalloc.start()
        try:
            engine.run_due()
            assert tracemalloc.get_traced_memory()[1] < MANY * LARGE * 0.75
        finally:
            tracemalloc.stop()
        assert engine.counts(parent) == {"done": MANY}


def test_a_batch_of_timers_that_takes_too_long_is_split(postgres_url, clock):
    with Engine(postgres_url, [documents()], clock=clock) as engine:
        engine.start_many("documents", [{"text": ""}] * 40)
        slow = "if (select count(*) from changed) > 8 then raise using errcode = 'query_canceled'; end if; return null;"
        sql(postgres_url, f"create function {{t}}slow() returns trigger language plpgsql as $$ begin {slow} end $$")
        each = "referencing new table as changed for each statement execute function {t}slow()"
        sql(postgres_url, f"create trigger slow after update on {{t}}instances {each}")
        clock.jump("1h")
        engine.run_due()
        assert engine.counts("documents") == {"done": 40}
        assert not engine.status().incidents


@pytest.fixture
def sqlite_steps(monkeypatch):
    """A list whose length counts the thousands of instructions that SQLite runs."""
    steps, opened = [], sqlite3.connect

    def connect(*arguments, **options):
        connection = opened(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(None), 1000)
        return connection

    monkeypatch.setattr(connections.sqlite3, "connect", connect)
    return steps


def test_a_concurrency_limit_does_not_read_the_delayed_jobs(sqlite_url, sqlite_steps):
    def run(item):
        if item.n:
            raise RetryLater("1h")

    costs = []
    with Engine(sqlite_url, [one_step(run)]) as free, Engine(sqlite_url, [one_step(run, concurrency=1)]) as limited:
        for delayed in 0, 2000:
            free.start_many("job", [{"n": 1}] * delayed)
            free.run_due()
            free.run_due()  # with no job to do, it finishes the indexing that the measured call would share in
            limited.start_many("job", [{}] * 40)
            sqlite_steps.clear()
            assert limited.run_due() == 40
            costs.append(len(sqlite_steps))
    assert costs[1] < 2 * costs[0] + 10


def test_an_open_snapshot_does_not_make_every_look_read_the_ended_jobs(postgres_server, postgres_url, monkeypatch):
    monkeypatch.setattr(queue_heads, "SECONDS_PER_PAGE", 10)
    monkeypatch.setattr(queue_heads, "DEAR", 10)
    flow, whole_looks = one_step(lambda item: None), []
    with Engine(postgres_url, [flow]) as engine, psycopg.connect(address(postgres_server)) as dump:
        engine.start(flow)
        dump.execute("set transaction isolation level repeatable read")
        dump.execute(f"select count(*) from {schema_of(postgres_url)}.jobs")
        engine.start_many(flow, [{}] * 1500)
        assert engine.run_due() == 1501
        engine.run_due()
        monkeypatch.setattr(
            engine._runtime.database.queue_heads, "note_whole_look", lambda *_, **__: whole_looks.append(None)
        )
        with Engine(postgres_url, [flow]) as caller:
            for _ in range(3):
                caller.start(flow)
                assert engine.run_due() == 1
        assert not whole_looks


@pytest.mark.no_pooler
def test_a_job_that_commits_late_does_not_wait_for_a_whole_look(postgres_url, monkeypatch):
    for name, value in {"SECONDS_PER_PAGE": 1000, "LONGEST_INTERVAL": 1000, "DEAR": -100, "MARGIN": 0}.items():
        monkeypatch.setattr(queue_heads, name, value)
    flow = one_step(lambda item: None)
    with (
        Engine(postgres_url, [flow]) as engine,
        Worker(engine),
        Engine(postgres_url, [flow]) as caller,
        psycopg.connect(address(postgres_url)) as request,
    ):
        caller.wait(caller.start(flow), timeout=30)
        request.execute("select")
        late = caller.start(flow, connection=request)
        for _ in range(3):  # by which the worker's looks have moved past the late job's time
            caller.wait(caller.start(flow), timeout=30)
        request.commit()
        assert caller.wait(late, timeout=30).status == "completed"


def test_the_indexer_passes_over_what_it_has_indexed_and_a_search_misses_nothing(postgres_url, monkeypatch):
    monkeypatch.setattr(queue_heads, "SECONDS_PER_PAGE", 10)
    monkeypatch.setattr(queue_heads, "DEAR", -10)
    monkeypatch.setattr(queue_heads, "MARGIN", 0)
    monkeypatch.setattr(search_indexes, "SLOW_COMMIT", 0)
    stages = [Stage("open", actions=[Action("close", to="done")]), Stage("done")]
    with Engine(
        postgres_url, [Workflow("note", fields=[Field("title", type=str, editable=True)], stages=stages)]
    ) as engine:
        old = engine.start("note", {"title": "apple"})
        for _ in range(3):
            engine.run_due()
        engine.edit(old, {"title": "pear"})
        new = engine.start("note", {"title": "pear"})
        engine.run_due()
        waiting = "select instance from {t}search_coverage where indexes = ''"
        assert sql(postgres_url, waiting) == [(old.id,)]
        assert {one.id for one in engine.list(text="pear")} == {old.id, new.id}
        monkeypatch.setattr(queue_heads.time, "monotonic", lambda real=queue_heads.time.monotonic: real() + 60)
        engine.run_due()
        assert sql(postgres_url, waiting) == []


def test_a_row_of_the_feed_that_polls_pass_over_is_placed_by_a_heartbeat(postgres_url):
    heard = []
    with Engine(postgres_url, [documents()], subscriptions=[Subscription("all", heard.append)]) as engine:
        started = engine.start("documents", {"text": ""})
        sql(postgres_url, "select setval('{t}feed_position_seq', nextval('{t}feed_position_seq') + 5000)")
        with Worker(engine):
            assert eventually(lambda: heard)[0].instance == started.id


def test_tallies_stay_exact_as_they_move_from_slot_to_slot(postgres_url, monkeypatch):
    monkeypatch.setattr("stagework.store.postgres.WRITES_PER_SLOT", 2)
    monkeypatch.setattr("stagework.store.postgres.SLOTS_PER_FOLD", 4)
    with Engine(postgres_url, [documents()]) as engine:
        for _ in range(45):
            engine.start("documents", {"text": ""})
        assert engine.counts("documents") == {"waiting": 45}
    assert 1 < sql(postgres_url, "select count(*) from {t}tallies")[0][0] < 15


@pytest.mark.parametrize(("size", "fitting"), [(1, 250), (900_000, 4)])
def test_pending_effects_are_limited(sqlite_url, size, fitting):
    post = Action("post", effects=[Effect("send", bindings={"body": F.body})])
    stages = [Stage("open", actions=[post, Action("end", to="done")]), Stage("done")]
    with Engine(sqlite_url, [Workflow("w", fields=[Field("body", type=str, input=True)], stages=stages)]) as engine:
        id = engine.start("w", {"body": "x" * size}).id
        for _ in range(fitting):
            engine.fire(id, "post")
        with refused(Refused, "too-many-effects", effect="send"):
            engine.fire(id, "post")
        engine.complete_effect(id, "send")
        engine.fire(id, "post")
