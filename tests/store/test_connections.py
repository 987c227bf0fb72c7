"""PostgreSQL's connections under locks, failovers and errors."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from stagework import Action, AsyncEngine, Engine, Retry, Stage, StoreError, Worker, Workflow
from stagework.store.postgres.addresses import parameters_of
from tests.store.shop import address, order, order_workflow, review, schema_of, sql, with_options
from tests.support.fronts import Awaited, eventually
from tests.support.postgres import Cluster

# An action with code never shares a commit, so each of its callers wants a connection.
counter = Workflow(
    "counter",
    stages=[Stage("open", actions=[Action("ping", run=lambda data: None), Action("end", to="ended")]), Stage("ended")],
)


@pytest.fixture(scope="module")
def pair(postgres_server):
    with Cluster(durable=False) as first, Cluster(durable=False) as second:
        yield first, second


def configure(cluster, setting, value):
    sql(cluster.url, f"alter system set {setting} = '{value}'")
    sql(cluster.url, "select pg_reload_conf()")
    eventually(lambda: sql(cluster.url, f"show {setting}") == [value])


def lock_waiters(url):
    waiting = f"wait_event_type = 'Lock' and query like '%{schema_of(url)}%'"
    return sql(url, f"select count(*) from pg_stat_activity where {waiting}")[0]


@pytest.mark.parametrize("awaits", [False, True])
def test_callers_of_one_locked_postgres_instance_keep_nobody_else_waiting(direct_url, loop, awaits):
    url = with_options(direct_url, "pool_size=4&timeout=20")
    engine = Awaited(AsyncEngine(url, [counter]), loop) if awaits else Engine(url, [counter])
    with closing(engine), ThreadPoolExecutor(12) as threads, Engine(direct_url, [counter]) as other:
        hot, cold = engine.start_many(counter, [{}, {}])
        engine.fire(cold.id, "ping")
        with psycopg.connect(address(url)) as holder:
            other.fire(hot.id, "ping", connection=holder)
            waiting = [threads.submit(engine.fire, hot.id, "ping") for _ in range(12)]
            eventually(lambda: lock_waiters(direct_url) >= 2)
            for _ in range(5):
                engine.fire(cold.id, "ping")
            assert len(engine.history(cold.id)) == 7
            assert not any(call.done() for call in waiting)
        for call in waiting:
            call.result()
        assert len(engine.history(hot.id)) == 14


def test_a_postgres_caller_that_pauses_for_a_lock_can_be_cancelled_and_times_out(direct_url):
    async def main():
        async with AsyncEngine(with_options(direct_url, "pool_size=2&timeout=1"), [counter]) as engine:
            one = await engine.start(counter)
            await engine.fire(one.id, "ping")
            with psycopg.connect(address(direct_url)) as holder:
                await engine.fire(one.id, "ping", connection=holder)
                calls = [asyncio.create_task(engine.fire(one.id, "ping")) for _ in range(6)]
                await asyncio.wait(calls, timeout=0.2)
                for call in calls[3:]:
                    call.cancel()
                errors = await asyncio.gather(*calls[:3], return_exceptions=True)
            assert [(error.code, error.__cause__.sqlstate) for error in errors] == [("store-unavailable", "55P03")] * 3
            assert len(await engine.history((await engine.fire(one.id, "end")).id)) == 4

    asyncio.run(main())


def test_leases_are_renewed_while_every_postgres_connection_is_in_use(direct_url):
    packing, paying, done = threading.Event(), threading.Event(), threading.Event()

    def pack(data):
        if data["note"] == "slow":
            packing.set()
            done.wait(30)

    def pay(data):
        paying.set()
        done.wait(30)

    def lease_end():
        return sql(direct_url, f"select due_at from {schema_of(direct_url)}.jobs")[0]

    with Engine(with_options(direct_url, "pool_size=1"), [order_workflow(pack, pay)]) as engine:
        unpaid = engine.start("order", {"note": "quick"})
        engine.run_due()
        engine.start("order", {"note": "slow"})
        with Worker(engine, lease="1s"), ThreadPoolExecutor() as threads:
            assert packing.wait(30)
            threads.submit(engine.fire, unpaid.id, "pay")
            assert paying.wait(30)
            before = lease_end()
            try:
                eventually(lambda: lease_end() > before)
            finally:
                done.set()


def test_a_running_engine_leaves_a_postgres_primary_that_turns_read_only(pair, loop):
    """The two servers share no rows, so each row shows where it was written."""
    old, new = pair
    url = f"postgresql://postgres@127.0.0.1:{old.port},127.0.0.1:{new.port}/postgres"
    with (
        Engine(new.url, [order]) as on_new,
        Engine(url, [order]) as writer,
        Engine(url, [order]) as reader,
        closing(Awaited(AsyncEngine(url, [order]), loop)) as awaited,
        Engine(url, [order]) as working,
        Worker(working),
    ):
        on_new.start(order, key="waiting")
        writer.start(order)
        awaited.start(order)
        eventually(lambda: reader.counts(order) == {"unpaid": 2})
        configure(old, "default_transaction_read_only", "on")
        try:
            writer.start(order)
            awaited.start(order, key="keyed")
            assert reader.find(order, "waiting")
            eventually(lambda: on_new.counts(order) == {"unpaid": 3})
            with Engine(old.url, [order]) as stranded:
                assert stranded.counts(order) == {"unpaid": 2}
                with pytest.raises(StoreError) as caught:
                    stranded.start(order)
                assert (caught.value.code, caught.value.__cause__.sqlstate) == ("store-unavailable", "25006")
        finally:
            configure(old, "default_transaction_read_only", "off")


def test_a_postgres_commit_that_the_standby_has_not_confirmed_is_not_acknowledged(pair):
    cluster, waiting = pair[0], "from pg_stat_activity where wait_event = 'SyncRep'"
    with Engine(f"{cluster.url}?schema=unconfirmed", [review]) as engine, ThreadPoolExecutor() as threads:
        engine.start(review)
        configure(cluster, "synchronous_standby_names", "absent")
        try:

            def start_until_one_waits():  # the setting takes a moment to reach every process
                while True:
                    engine.start(review)

            starting = threads.submit(start_until_one_waits)
            eventually(lambda: sql(cluster.url, f"select pg_cancel_backend(pid) {waiting}"))
            error = starting.exception(30)
        finally:
            configure(cluster, "synchronous_standby_names", "")
            engine.close()
        assert error.code == "store-unavailable" and "may or may not" in error.message


def test_the_urls_own_options_and_libpqs_variables_win_over_the_failover_defaults(monkeypatch):
    assert "target_session_attrs" not in parameters_of("postgresql://one/shop")
    assert parameters_of("postgresql://one,two/shop")["target_session_attrs"] == "read-write"
    assert parameters_of("postgresql://one,two/shop?target_session_attrs=any")["target_session_attrs"] == "any"
    monkeypatch.setenv("PGHOST", "one,two")
    assert parameters_of("postgresql:///shop")["target_session_attrs"] == "read-write"
    monkeypatch.setenv("PGTARGETSESSIONATTRS", "standby")
    assert "target_session_attrs" not in parameters_of("postgresql:///shop")


def time_out(connection):
    connection.execute("set local statement_timeout = 1")
    connection.execute("select pg_sleep(5)")


def use_closed_cursor(connection):
    with connection.cursor() as cursor:
        pass
    cursor.execute("select 1")


def open_missing_file(connection):
    raise FileNotFoundError("invoice.pdf")


@pytest.mark.parametrize("write", [time_out, use_closed_cursor, open_missing_file])
def test_a_lasting_error_in_a_postgres_transaction_fails_the_attempt_and_is_no_outage(direct_url, write):
    step = Stage("a", run=lambda data, ctx: ctx.transact(write), retry=Retry(1), on_success="b", on_error="failed")
    flow = Workflow("flow", stages=[step, Stage("b"), Stage("failed")])
    with Engine(direct_url, [flow]) as engine:
        one = engine.start(flow)
        engine.run_due()
        assert engine.get(one.id).stage == "failed"


def test_a_frozen_process_loses_its_postgres_locks(direct_url, monkeypatch):
    monkeypatch.setattr("stagework.store.postgres.FROZEN", "100ms")
    frozen, thawed = threading.Event(), threading.Event()

    def pay(data):
        frozen.set()
        thawed.wait(30)

    with Engine(direct_url, [order_workflow(pay=pay)]) as engine, ThreadPoolExecutor() as threads:
        one = engine.start("order")
        engine.run_due()
        paying = threads.submit(engine.fire, one.id, "pay")
        assert frozen.wait(30)
        assert engine.fire(one.id, "cancel").stage == "cancelled"
        thawed.set()
        assert paying.exception().code == "store-unavailable"
