"""`connection=`, with every library that it takes."""

import asyncio
import inspect
from contextlib import closing

import pytest

from stagework import (
    Action,
    AsyncEngine,
    Engine,
    Field,
    File,
    InvalidInput,
    NotAvailable,
    NotFound,
    Refused,
    Stage,
    Workflow,
)
from stagework.errors import Conflict
from tests.files.workflows import claims, content
from tests.store.drivers import DRIVERS
from tests.store.shop import order_workflow, review, sql
from tests.support.fronts import Awaited

pytestmark = pytest.mark.parametrize(
    ("url", "name"), [(database, name) for database, names in DRIVERS.items() for name in names], indirect=["url"]
)


@pytest.fixture
def url(request):
    return request.getfixturevalue("sqlite_url" if request.param == "sqlite" else "direct_url")


@pytest.fixture
def driver(url, name, orders, loop):
    with closing(DRIVERS["sqlite" if url.startswith("sqlite") else "postgres"][name](url, loop)) as driver:
        yield driver


def engine_for(driver, url, *workflows):
    return closing(Awaited(AsyncEngine(url, workflows), driver.loop) if driver.awaits else Engine(url, workflows))


def test_a_file_is_written_and_read_in_the_callers_transaction(url, driver):
    data, connection = bytes(range(256)) * 1100, driver.connection
    with engine_for(driver, url, claims) as engine:
        driver.begin()
        claim = engine.start(claims, {"invoice": File("a", data)}, connection=connection)
        assert content(engine, claim, "invoice", connection=connection) == data
        driver.commit()
        assert content(engine, claim, "invoice") == data


def test_an_order_and_its_instance_commit_or_vanish_together(url, orders, driver):
    packed, connection = [], driver.connection
    order = order_workflow(pack=lambda data, ctx: packed.append(ctx.instance_id))

    def place(reference):
        driver.begin()
        engine.check_write("order", reference, "create", connection=connection)
        driver.execute(f"insert into {orders} values ('{reference}')")
        return engine.start(order, {"note": "100% :é 🙂"}, key=reference, connection=connection)

    with engine_for(driver, url, order) as engine, Engine(url, [order]) as worker:
        # The database is brand new, so the tables and the definition may be rolled back too.
        lost = place("a")
        assert engine.get(lost.id, connection=connection).fields == {"note": "100% :é 🙂"}
        driver.rollback()
        first = place("b")
        driver.commit()
        with Engine(url) as stranger:
            assert [one.id for one in stranger.list()] == [first.id]
        assert worker.run_due() == 1

        second = place("c")
        assert worker.run_due() == 0
        with pytest.raises(NotFound):
            worker.get(second.id)
        assert engine.counts(order, connection=connection) == {"packing": 1, "unpaid": 1}
        assert engine.find(order, "c", connection=connection).id == second.id
        assert len(engine.list(order, connection=connection)) == 2
        assert [event.cause for event in engine.history(second.id, connection=connection)] == ["start"]

        # Refusals leave the transaction as it was.
        with pytest.raises(NotAvailable):
            engine.fire(second.id, "pay", connection=connection)
        with pytest.raises(Conflict):
            engine.start_many(order, [{}, {"note": "other"}], keys=["new", "c"], connection=connection)
        assert engine.fire(first.id, "cancel", idempotency_key="k", connection=connection).stage == "cancelled"
        driver.execute(f"insert into {orders} values ('d')")
        assert sql(url, f"select * from {orders}") == ["b"]
        driver.commit()

        assert worker.run_due() == 1
        assert packed == [first.id, second.id]
        assert worker.counts(order) == {"unpaid": 1, "cancelled": 1}
        assert sorted(sql(url, f"select * from {orders}")) == ["b", "c", "d"]


def test_a_first_call_commits_only_if_the_connection_commits_by_itself(url, driver):
    with engine_for(driver, url, review) as engine, Engine(url) as other:
        assert engine.list(connection=driver.connection) == []
        started = engine.start(review, connection=driver.connection)
        if not driver.autocommit:
            driver.rollback()
        assert [one.id for one in other.list()] == [started.id] * driver.autocommit
        one = engine.start(review)  # no lock is left behind
        driver.begin()
        engine.fire(one.id, "approve", connection=driver.connection)
        assert engine.run_due(connection=driver.connection) == 1
        assert engine.get(one.id, connection=driver.connection).stage == "filed"
        driver.rollback()
        assert engine.get(one.id).stage == "open"


def test_an_actions_writes_and_nested_calls_follow_the_action(url, orders, driver):
    refusals = ["Not yet."]

    def steps(ctx):
        yield driver.statement(ctx.connection, f"insert into {orders} values ('receipt')")
        yield getattr(engine, "target", engine).start(review, connection=ctx.connection)
        if refusals:
            raise Refused(refusals.pop())

    def pay(data, ctx):
        list(steps(ctx))

    async def pay_later(data, ctx):
        for step in steps(ctx):
            assert inspect.isawaitable(step)
            await step

    order = order_workflow(pay=pay_later if driver.awaits else pay)
    with engine_for(driver, url, order, review) as engine:
        one = engine.start(order)
        engine.run_due()
        for expected in [], ["receipt"]:
            if refusals:
                with pytest.raises(Refused, match="Not yet"):
                    engine.fire(one.id, "pay", connection=driver.connection)
            else:
                engine.fire(one.id, "pay", connection=driver.connection)
            if not driver.autocommit:
                driver.commit()
            assert sql(url, f"select * from {orders}") == expected
            assert len(engine.list(review)) == len(expected)
        assert engine.get(one.id).stage == "paid"


def test_a_connection_to_another_database_is_refused(url, driver, tmp_path):
    elsewhere = f"sqlite:///{tmp_path / 'other.db'}"
    with engine_for(driver, elsewhere, review) as engine:
        for call in (engine.list, lambda connection: engine.start(review, connection=connection)):
            with pytest.raises(InvalidInput, match=r"That connection is to .*, not to .*other\.db"):
                call(connection=driver.connection)
        assert engine.list() == []
    if url.startswith("sqlite"):
        assert sql(url, "select name from sqlite_master where name like 'stagework%'") == []


def test_an_actions_code_reads_a_file_that_is_not_yet_committed(url, driver):
    def read(data, ctx):
        with ctx.open_file("letter") as stream:
            data["text"] = stream.read().decode()

    async def read_later(data, ctx):
        await asyncio.to_thread(read, data, ctx)

    action = Action("read", run=read_later if driver.awaits else read, to="read")
    fields = [Field("letter", type=File, input=True), Field("text", type=str)]
    post = Workflow("post", fields=fields, stages=[Stage("new", actions=[action]), Stage("read")])
    with engine_for(driver, url, post) as engine:
        engine.upgrade()
        driver.begin()
        one = engine.start(post, {"letter": File("a", b"Hello")}, connection=driver.connection)
        assert engine.fire(one.id, "read", connection=driver.connection).fields["text"] == "Hello"
        driver.rollback()
