"""`wait`."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    AsyncEngine,
    Engine,
    Field,
    InvalidInput,
    Match,
    NotFound,
    Spawn,
    Stage,
    TimedOut,
    Transition,
    Worker,
    Workflow,
)
from tests.events.kit import ANN, closed, job, ticket
from tests.support.fronts import eventually
from tests.upkeep.tables import connect, is_sqlite, schema_of


def check(data, ctx):
    if ctx.fields["bad"]:
        raise ValueError


claim = Workflow(
    "claim",
    fields=[Field("bad", type=bool)],
    stages=[
        Stage("checking", run=check, on_success="routing"),
        Stage("routing", transitions=[Transition("review")]),
        Stage("review", actions=[Action("pay", to="paid")]),
        Stage("paid"),
    ],
)


@pytest.mark.all_variants
def test_by_default_it_returns_when_a_worker_has_nothing_more_to_do(make_engine):
    engine = make_engine(claim)
    good, bad = engine.start_many(claim, [{"bad": False}, {"bad": True}])
    with pytest.raises(TimedOut) as raised:
        engine.wait(good, timeout=0)
    assert isinstance(raised.value, TimeoutError) and raised.value.stage == "checking" and good.id in str(raised.value)
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(engine.wait, one) for one in (good, bad)]
        engine.run_due()
        assert waits[0].result().stage == "review" and waits[1].result().incident
    assert engine.wait(good.id, timeout=0) == engine.get(good)


@pytest.mark.all_variants
def test_it_returns_for_a_stage_that_is_only_passed_through_and_refuses_one_that_cannot_come(make_engine):
    engine = make_engine(claim)
    one, erased = engine.start_many(claim, [{"bad": False}] * 2)
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(engine.wait, *given) for given in ((one, "routing"), (one, "paid"), (erased, "paid"))]
        with pytest.raises(TimedOut):
            engine.wait(one, "review", timeout="100ms")
        engine.run_due()
        assert waits[0].result().stage == "review"
        engine.abort(one.id)
        engine.erase(erased.id)
        assert waits[1].exception().code == "ended-elsewhere" and isinstance(waits[2].exception(), NotFound)
    with pytest.raises(NotFound):
        engine.wait(one, "payed")
    with pytest.raises(InvalidInput):
        engine.wait(one, timeout=-1)


def test_a_parent_is_not_at_rest_while_its_children_work(url):
    fan = Action("fan", when=True, status="done", spawn=Spawn(job, for_each="[1, 2, 3]"))
    join = Transition("done", when="count($subworkflows[status == 'active']) == 0")
    batch = Workflow(
        "batch", stages=[Stage("a", activities=[Activity("all", actions=[fan])], transitions=[join]), Stage("done")]
    )
    with Engine(url, [batch]) as engine:
        parent = engine.start(batch)
        with pytest.raises(TimedOut):
            engine.wait(parent, timeout=0)
        with Worker(engine):
            assert engine.wait(parent).stage == "done"


@pytest.mark.all_variants
def test_an_actor_waits_only_for_what_they_see(make_engine):
    engine = make_engine(ticket)
    id = closed(engine)
    assert engine.wait(id, actor=ANN).stage == "closed"
    assert engine.wait(engine.start(ticket, key="k")) == engine.wait(Match(ticket, key="k"))
    for stranger in Actor("bob"), Actor("op", ["operator"], tenant="other"):
        with pytest.raises(NotFound):
            engine.wait(id, "open", actor=stranger)


@pytest.mark.no_pooler
def test_a_thousand_async_waiters_share_a_thread_and_a_connection(url):
    name = "" if is_sqlite(url) else schema_of(url)

    async def wait_for_all(ids):
        async with AsyncEngine(f"{url}&application_name={name}" if name else url, [ticket]) as engine:
            threads = threading.active_count()
            waits = asyncio.gather(*(engine.wait(id, "closed") for id in ids))
            with pytest.raises(TimedOut):
                await engine.wait(ids[0], "closed", timeout=0.1)
            assert threading.active_count() - threads < 10
            if name:
                with connect(url) as connection:
                    query = "select count(*) from pg_stat_activity where application_name = %s and query !~ '^listen'"
                    assert connection.execute(query, [name]).fetchone()[0] <= 2  # a pool may open a spare as it starts
            await asyncio.to_thread(other.fire_many, ids, "close", actor=ANN)
            return await waits

    with Engine(url, [ticket]) as other:
        ids = [one.id for one in other.start_many(ticket, [{}] * 1000)]
        assert [(one.id, one.stage) for one in asyncio.run(wait_for_all(ids))] == [(id, "closed") for id in ids]


def test_postgres_writers_announce_events_only_while_someone_waits(postgres_url, postgres_server):
    def announced():
        engine.start(ticket)
        return [one.payload for one in listener.notifies(timeout=0.05)]

    with Engine(postgres_url, [ticket]) as engine, psycopg.connect(postgres_server, autocommit=True) as listener:
        listener.execute(f"listen {schema_of(postgres_url)}")
        assert announced() == []
        with pytest.raises(TimedOut):
            engine.wait(engine.start(ticket), "closed", timeout=0.1)
        assert set(eventually(announced)) == {"feed"}
        with closing(psycopg.connect(postgres_server)) as connection:  # one that has notified cannot be prepared
            connection.tpc_begin(schema_of(postgres_url))
            started = engine.start(ticket, connection=connection)
            connection.tpc_prepare()
            cursor = engine.feed("now").next
            connection.tpc_commit()
        assert [event.instance for event in engine.feed(cursor)] == [started.id]


def test_closing_the_engine_ends_the_thread_that_watches(sqlite_url):
    before = set(threading.enumerate())
    with Engine(sqlite_url, [ticket]) as engine:
        with pytest.raises(TimedOut):
            engine.wait(engine.start(ticket), stage="closed", timeout=0.01)
        [watcher] = [one for one in set(threading.enumerate()) - before if one.name == "stagework-waiters"]
    assert not watcher.is_alive()
