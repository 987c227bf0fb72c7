"""A write and a guard on the same record take turns, so that a frozen record never changes."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from django.db import connection as django_connection
from django.db import transaction
from sqlalchemy import update
from sqlalchemy.orm import Session

from stagework import Action, Engine, F, Field, Guard, GuardDenied, Stage, StoreError, Workflow
from stagework.integrations import django as on_django
from stagework.integrations import sqlalchemy as on_sqlalchemy
from stagework.store.queries import guards
from tests.integrations.test_sqlalchemy import Order, session  # noqa: F401
from tests.store.shop import address, sql
from tests.support.django_app import models
from tests.support.django_app.fixtures import django_db  # noqa: F401

GUARDS = {
    "record": Guard("freeze", id_refs=F.order),
    "pattern": Guard("freeze", types="order", id_patterns="1*"),
    "any type": Guard("freeze", id_patterns="*"),
}
on_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)


def freezing(guard=GUARDS["record"], before=()):
    return Workflow(
        "freezing",
        fields=[Field("order", type="subject", types=["order"])],
        stages=[
            Stage("open", guards=list(before), actions=[Action("freeze", to="frozen")]),
            Stage("frozen", guards=[guard], actions=[Action("lift", to="done")]),
            Stage("done"),
        ],
    )


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


def connect(url):
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(address(url), check_same_thread=False))
    return closing(psycopg.connect(address(url)))


def assert_waits(url, call):
    """On PostgreSQL, return once the server says that it waits. SQLite cannot say."""
    if url.startswith("sqlite"):
        with pytest.raises(TimeoutError):
            call.result(timeout=0.1)
        return
    while not sql(url, "select 1 from pg_locks where not granted"):
        assert not call.done(), call.result()
        time.sleep(0.005)


@pytest.mark.parametrize("kind", GUARDS)
def test_each_side_waits_for_the_other(url, pool, kind):
    with Engine(url, [freezing(GUARDS[kind])]) as engine, connect(url) as writer, connect(url) as guarder:
        first, second = engine.start_many("freezing", [{"order": 1}] * 2)
        engine.check_write("order", 1, connection=writer)
        assert_waits(url, guarding := pool.submit(engine.fire, first, "freeze"))
        writer.commit()
        engine.fire(guarding.result(), "lift")

        engine.fire(second, "freeze", connection=guarder)
        assert_waits(url, checking := pool.submit(engine.check_write, "order", 1, connection=writer))
        guarder.commit()
        with pytest.raises(GuardDenied):
            checking.result()


@on_postgres
def test_a_stricter_guard_on_the_same_record_waits_too(url, pool):
    flow = freezing(before=[Guard("keep", id_refs=F.order, actions="delete")])
    with Engine(url, [flow]) as engine, connect(url) as writer:
        one = engine.start(flow, {"order": 1})
        engine.check_write("order", 1, connection=writer)
        assert_waits(url, guarding := pool.submit(engine.fire, one, "freeze"))
        writer.commit()
        assert guarding.result().stage == "frozen"


@on_postgres
def test_writes_wait_neither_for_each_other_nor_for_guards_on_other_records(url):
    with Engine(url, [freezing()]) as engine, connect(url) as first, connect(url) as second:
        for id, connection in enumerate([first, second]):
            engine.check_write("order", 9, connection=connection)
            engine.check_write("order", id, connection=connection)
        for id, connection in enumerate([first, second]):
            engine.fire(engine.start("freezing", {"order": id}), "freeze", connection=connection)
        assert first.execute("show lock_timeout").fetchall() == [("0",)]


@on_postgres
@pytest.mark.parametrize("many", ["writes", "guards"])
def test_past_the_limit_of_locks_the_whole_type_takes_turns(url, pool, monkeypatch, many):
    monkeypatch.setattr(guards, "MOST_RECORD_LOCKS", 3)
    with Engine(url, [freezing()]) as engine, connect(url) as writer:
        started = engine.start_many("freezing", [{"order": id} for id in range(1, 6)])
        for id in range(20, 0, -1) if many == "writes" else [1]:
            engine.check_write("order", id, connection=writer)
        held = "select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()"
        assert writer.execute(held).fetchone()[0] <= 6
        guarding = pool.submit(engine.fire_many, started if many == "guards" else started[:1], "freeze")
        assert_waits(url, guarding)
        writer.commit()
        assert not any(outcome.error for outcome in guarding.result())


@on_postgres
def test_a_guard_gives_way_to_a_write_that_needs_its_instance(url, pool):
    with Engine(url, [freezing()]) as engine, connect(url) as writer:
        one = engine.start("freezing", {"order": 1})
        engine.check_write("order", 1, connection=writer)
        assert_waits(url, guarding := pool.submit(engine.fire, one.id, "freeze"))
        assert engine.document_changed("order", 1, connection=writer) == 1
        assert not guarding.done()
        writer.commit()
        assert guarding.result().stage == "frozen"


@on_postgres
def test_a_write_gives_way_to_a_guard_that_needs_its_row(url, session, pool):  # noqa: F811
    flow, paying = freezing(Guard("keep", id_refs=F.order, actions="delete")), update(Order).where(Order.id == 1)
    with Engine(url, [flow]) as engine, on_sqlalchemy.enforce_guards(engine, Order), Session(session.bind) as writer:
        engine.fire(engine.start(flow, {"order": 1}), "freeze", connection=session)
        assert_waits(url, writing := pool.submit(writer.execute, paying.values(total=Order.total * 2)))
        session.execute(paying.values(total=Order.total + 1))
        session.commit()
        writing.result()
        assert writer.get(Order, 1).total == 22


@on_postgres
def test_a_snapshot_from_before_the_guard_lets_no_write_pass(url):
    with Engine(url, [freezing()]) as engine, connect(url) as writer:
        one = engine.start("freezing", {"order": 1})
        writer.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        writer.execute("select 1")
        engine.fire(one, "freeze")
        with pytest.raises(StoreError) as caught:
            engine.check_write("order", 1, connection=writer)
        assert caught.value.code == "store-unavailable"
        writer.rollback()
        engine.fire(one.id, "lift", connection=writer)
        engine.check_write("order", 1, connection=writer)


def test_a_worker_waits_for_an_orms_open_write_before_it_enters_a_guarded_stage(url, django_db, pool):  # noqa: F811
    flow = Workflow(
        "freezing",
        fields=[Field("order", type="subject", types=["order"])],
        stages=[
            Stage("preparing", run=lambda data: None, on_success="frozen"),
            Stage("frozen", guards=[GUARDS["record"]], actions=[Action("lift", to="done")]),
            Stage("done"),
        ],
    )
    order = models.Order.objects.create(id=1, reference="1")
    with Engine(url, [flow]) as engine, on_django.enforce_guards(engine, models.Order):
        one = engine.start(flow, {"order": 1})
        with transaction.atomic():
            order.save()
            assert_waits(url, working := pool.submit(engine.run_due))
            engine.document_changed("order", 1, connection=django_connection)
        working.result()
        assert engine.get(one.id).stage == "frozen"
        with pytest.raises(GuardDenied):
            order.save()
