"""User code inside the engine's own transaction: an action's `run`, and `ctx.transact`."""

import asyncio
import inspect

import psycopg
import pytest

from stagework import (
    Action,
    AsyncEngine,
    Engine,
    F,
    Field,
    InvalidInput,
    NoMatchingRoute,
    Retry,
    Route,
    Stage,
    StoreError,
    Transition,
    Workflow,
)
from tests.store.shop import address, order_workflow, review, sql
from tests.support.fronts import advance


async def done(result):
    return await result if inspect.isawaitable(result) else result


@pytest.mark.all_variants
def test_an_actions_writes_go_when_it_is_refused_after_them(make_engine, url, orders):
    async def note(data, ctx):
        await done(ctx.connection.execute(f"insert into {orders} values ('{ctx.instance_id}')"))
        return {"count": "many"} if data["count"] == 1 else None

    go = Action("go", run=note, to=[Route("gone", when=F.count < 2)])
    fields = [Field("count", type=int, input=True)]
    trip = Workflow("trip", fields=fields, stages=[Stage("here", actions=[go]), Stage("gone")])
    engine = make_engine(trip)
    started = engine.start_many(trip, [{"count": count} for count in range(3)])
    good, invalid, unrouted = engine.fire_many(started, "go")
    assert good.ok and isinstance(invalid.error, InvalidInput) and isinstance(unrouted.error, NoMatchingRoute)
    assert sql(url, f"select * from {orders}") == [started[0].id]


@pytest.mark.all_variants
def test_nested_calls_must_use_the_connection_and_leave_the_instance_alone(make_engine):
    calls = [
        lambda own, ctx: own.start(review),
        lambda own, ctx: own.abort(ctx.instance_id, connection=ctx.connection),
        lambda own, ctx: own.get(ctx.instance_id),
        lambda own, ctx: own.start(review, connection=ctx.connection),
    ]

    def pay(data, ctx):
        calls.pop(0)(engine, ctx)

    async def pay_later(data, ctx):
        await calls.pop(0)(engine.target, ctx)

    is_async = hasattr(make_engine(), "target")
    engine = make_engine(order_workflow(pay=pay_later if is_async else pay), review)
    first, second = engine.start_many("order", [{}, {}])
    engine.run_due()
    for message in "connection=ctx.connection", "made another call that changed it too":
        with pytest.raises(InvalidInput, match=message):
            engine.fire(first.id, "pay")
        assert engine.get(first.id).status == "running"
    assert engine.fire(first.id, "pay").stage == engine.fire(second.id, "pay").stage == "paid"
    assert engine.counts(review) == {"open": 1}


def test_transact_commits_with_the_result_exactly_once(url, orders, clock):
    def pack(data, ctx):
        note = data["note"]
        ctx.transact(lambda connection: connection.execute(f"insert into {orders} values ('{note} {ctx.attempt}')"))
        if note == "raises" and ctx.attempt == 1:
            raise OSError
        if note == "bad-sql":
            ctx.transact(lambda connection: connection.execute("insert into nowhere values (1)"))
        if note == "commits":
            ctx.transact(lambda connection: connection.commit())
        if note == "discarded":
            engine.abort(ctx.instance_id)

    packing = Stage("packing", run=pack, retry=Retry(2), on_success="packed", on_error="failed")
    flow = Workflow(
        "flow", fields=[Field("note", type=str, input=True)], stages=[packing, Stage("packed"), Stage("failed")]
    )
    with Engine(url, [flow], clock=clock) as engine:
        notes = ["fine", "raises", "bad-sql", "commits", "discarded"]
        started = engine.start_many(flow, [{"note": note} for note in notes])
        advance(engine, "1d")
        assert [engine.get(one.id).stage for one in started] == ["packed", "packed", "failed", "failed", "packing"]
        assert "belongs to the engine" in engine.history(started[3].id)[-1].error.message
    assert sorted(sql(url, f"select * from {orders}")) == ["fine 1", "raises 2"]


@pytest.mark.parametrize("statement", ["commit", "rollback", None])
def test_code_that_ends_the_transaction_or_closes_the_connection_fails_only_its_attempt(url, clock, statement):
    def write(connection):
        return connection.execute(statement) if statement else connection.close()

    def pack(data, ctx):
        if ctx.attempt == 1:
            ctx.transact(write)

    flow = Workflow("flow", stages=[Stage("packing", run=pack, retry=Retry(2), on_success="packed"), Stage("packed")])
    with Engine(url, [flow], clock=clock) as engine:
        one = engine.start(flow)
        advance(engine, "1h")
        assert [event.cause for event in engine.history(one)] == ["start", "error", "success"]


def test_code_cannot_commit_half_of_a_call(url, orders):
    def pay(data, ctx):
        with ctx.connection:
            ctx.connection.execute(f"insert into {orders} values ('early')")

    with Engine(url, [order_workflow(pay=pay)]) as engine:
        one = engine.start("order")
        engine.run_due()
        with pytest.raises(InvalidInput, match="belongs to the engine"):
            engine.fire(one.id, "pay")
        assert engine.fire(one.id, "cancel").stage == "cancelled"
    assert sql(url, f"select * from {orders}") == []


def test_a_statement_that_is_not_awaited_fails_the_action(postgres_url):
    def pay(data, ctx):
        ctx.connection.execute("select 1")

    async def main():
        async with AsyncEngine(postgres_url, [order_workflow(pay=pay)]) as engine:
            one = await engine.start("order")
            await engine.run_due()
            with pytest.raises(InvalidInput, match="await its `execute`"):
                await engine.fire(one.id, "pay")

    asyncio.run(main())


def test_a_blocking_engine_works_in_a_running_loop_but_not_in_its_own(sqlite_url):
    async def pack(data, ctx):
        if data["note"]:
            engine.fire(data["note"], "pay")

    async def pay(data, ctx):
        await asyncio.sleep(0)

    async def main():
        first, second = engine.start_many("order", [{}, {}])
        engine.run_due()
        assert engine.fire(first.id, "pay").stage == "paid"
        third = engine.start("order", {"note": second.id})
        engine.run_due()
        assert "asyncio.to_thread" in engine.history(third.id)[-1].error.message

    with Engine(sqlite_url, [order_workflow(pack, pay)]) as engine:
        asyncio.run(main())


def test_transact_may_call_the_engine_about_an_instance_whose_job_ends_beside_it(url):
    def pack(data, ctx):
        if data["note"]:
            ctx.transact(lambda connection: engine.abort(data["note"], connection=connection))
            ctx.transact(lambda connection: engine.start(review, connection=connection))

    with Engine(url, [order_workflow(pack), review]) as engine:
        for _ in range(20):  # once they are known to be quick, jobs share a commit
            engine.start("order", {"note": engine.start("order").id})
        engine.run_due()
        assert engine.counts(review) == {"open": 20}
        assert len(engine.list("order", status="aborted")) == len(engine.list("order", status="running")) == 20


def test_a_loaders_failed_statement_does_not_spoil_the_callers_transaction_in_silence(direct_url):
    table = ["pg_am where false"]

    def load(id, connection):
        return {"units": connection.execute(f"select count(*) from {table[0]}").fetchone()[0]}

    stages = [Stage("short", transitions=[Transition("full", when=F.shelf.units > 5)]), Stage("full")]
    stock = Workflow("stock", fields=[Field("shelf", type="subject", types=["shelf"])], stages=stages)
    with Engine(direct_url, [stock], documents={"shelf": load}) as engine, psycopg.connect(address(direct_url)) as db:
        one = engine.start(stock, {"shelf": 1})
        table[0] = "missing"
        for call in engine.refresh, engine.explain:
            db.execute("select 1")  # the write has left the transaction usable
            with pytest.raises(StoreError) as raised:
                call(one.id, connection=db)
            assert isinstance(raised.value.__cause__, psycopg.errors.UndefinedTable)
        db.rollback()
        assert engine.explain(one.id).stage == "short"  # outside a transaction, there is nothing to spoil
