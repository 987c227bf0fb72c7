"""What is particular to PostgreSQL: rights, outages, poolers, notifications and its clock."""

import asyncio
import time
import traceback
from contextlib import closing
from datetime import timedelta
from urllib.parse import quote

import psycopg
import pytest

from stagework import AsyncEngine, Engine, InvalidInput, Stage, StoreError, Timeout, Workflow
from stagework.store import open_database
from tests.store.shop import address, order, order_workflow, review, schema_of, sql, with_options
from tests.support.fronts import Awaited, eventually
from tests.support.postgres import Cluster


@pytest.fixture(scope="module")
def cluster(postgres_server):
    """A second server, which a test may stop."""
    with Cluster(durable=False) as cluster:
        yield cluster


def test_postgres_tables_stay_in_their_schema_and_need_no_right_to_create(cluster):
    url = f"{cluster.url}?schema=flows"
    sql(url, "create user clerk")
    as_clerk = url.replace("postgres@", "clerk@")
    for options, message in ({}, "permission denied.*db upgrade"), ({"create_tables": False}, "no Stagework tables"):
        with Engine(as_clerk, [review], **options) as engine, pytest.raises(StoreError, match=message):
            engine.start(review)
    with Engine(url) as owner:
        assert owner.list() == []
    assert sql(url, "select count(*) from pg_class where relnamespace = 'public'::regnamespace") == [0]
    sql(url, "grant usage on schema flows to clerk")
    sql(url, "grant select, insert, update, delete on all tables in schema flows to clerk")
    with Engine(as_clerk, [review], create_tables=False) as engine:
        engine.fire(engine.start(review).id, "approve")
        assert engine.run_due() == 1
    sql(url, "insert into flows.format values (999)")
    with Engine(url) as engine, pytest.raises(StoreError, match="has format 999"):
        engine.list()


def test_a_postgres_connection_to_a_namesake_or_a_neighbour_is_refused(cluster, postgres_server):
    sql(cluster.url, "create database neighbour")
    with Engine(cluster.url, [review]) as engine:
        for other in postgres_server, cluster.url.removesuffix("postgres") + "neighbour":
            with psycopg.connect(other) as connection, pytest.raises(InvalidInput, match="another database or server"):
                engine.start(review, connection=connection)


def test_a_postgres_outage_is_a_typed_error_and_over_with_the_next_call(cluster, loop, caplog):
    url = cluster.url.replace("postgres@", "postgres:hunter2@") + "?schema=outage&timeout=100"

    def engines():
        return [Engine(url, [review]), Awaited(AsyncEngine(url, [review]), loop)]

    used, idle, unused = engines(), engines(), engines()
    for engine in *used, *idle:
        engine.start(review)
    cluster.crash()
    try:
        for engine in *used, *used, *unused:
            with pytest.raises(StoreError, match="refused") as caught:
                engine.start(review)
            assert caught.value.code == "store-unavailable"
            assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + repr(engine) + caplog.text
    finally:
        cluster.start()
    with psycopg.connect(cluster.url) as connection:
        idle[0].start(review, connection=connection)
    for count, engine in enumerate([*used, *idle, *unused], 6):
        with closing(engine):
            engine.start(review)
            assert engine.counts(review) == {"open": count}


def test_waiting_for_ones_own_postgres_transaction_ends_with_the_remedy(postgres_url):
    engine = Engine(with_options(postgres_url, "timeout=1"), [review])
    with engine, psycopg.connect(address(postgres_url)) as connection:
        one = engine.start(review)
        engine.fire(one.id, "approve", connection=connection)
        with pytest.raises(StoreError, match="pass it as `connection=`"):
            engine.abort(one.id)
        with connection.pipeline(), pytest.raises(InvalidInput, match="pipeline mode"):
            engine.abort(one.id, connection=connection)


def test_a_stale_postgres_snapshot_never_overwrites_a_newer_decision(postgres_url):
    with Engine(postgres_url, [review]) as engine, psycopg.connect(address(postgres_url)) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        one = engine.start(review)
        engine.get(one.id, connection=connection)
        engine.fire(one.id, "approve")
        with pytest.raises(StoreError, match="Run the whole transaction again") as caught:
            engine.fire(one.id, "reject", connection=connection)
        assert isinstance(caught.value.__cause__, psycopg.errors.SerializationFailure)
        engine.start(review, connection=connection)


def test_the_applications_postgres_statements_keep_their_own_settings(postgres_url):
    show = "select current_setting('enable_seqscan'), current_setting('enable_hashjoin')"
    seen = []
    flow = order_workflow(pay=lambda data, ctx: seen.append(ctx.connection.execute(show).fetchone()))
    with Engine(postgres_url, [flow]) as engine, psycopg.connect(address(postgres_url)) as connection:
        first, second = engine.start_many(flow, [{}, {}])
        engine.run_due()
        engine.fire(first.id, "pay")
        connection.execute("set local enable_hashjoin = off")
        engine.fire(second.id, "pay", connection=connection)
        assert [*seen, connection.execute(show).fetchone()] == [("on", "on"), ("on", "off"), ("on", "off")]


def test_nothing_is_left_on_postgres_connections_behind_pgbouncer(pgbouncer, direct_url):
    def pay(data, ctx):
        for n in range(10):  # psycopg would prepare the sixth
            ctx.connection.execute("select %s", [n])

    url = f"{pgbouncer}?schema={schema_of(direct_url)}"
    leftovers = """
        select name from pg_prepared_statements union all select name from pg_settings where source = 'session'
            and name not in ('application_name', 'client_encoding', 'TimeZone') -- PgBouncer keeps these by client
        union all select pg_listening_channels()
        union all select locktype from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()
    """
    with Engine(url, [order_workflow(pay=pay)]) as engine, closing(engine._runtime.database.watch(int)):
        for _ in range(8):
            one = engine.start("order")
            engine.run_due()
            engine.fire(one.id, "pay")
        with psycopg.connect(pgbouncer) as first, psycopg.connect(pgbouncer) as second:
            assert first.execute(leftovers).fetchall() + second.execute(leftovers).fetchall() == []


def test_a_postgres_listener_can_go_round_pgbouncer(pgbouncer, direct_url):
    url = f"{pgbouncer}?schema={schema_of(direct_url)}&listen={quote(address(direct_url), safe='')}"
    with Engine(url, [order]) as engine, closing(open_database(url).watch(int)) as watch:
        eventually(watch.changed)
        engine.start(order)
        eventually(watch.changed)


@pytest.mark.parametrize(("notify", "expected"), [("on", 1), ("off", 0)])
def test_a_postgres_batch_sends_at_most_one_notification(direct_url, notify, expected):
    channel = schema_of(direct_url)
    engine = Engine(with_options(direct_url, f"notify={notify}"), [order])
    with engine, psycopg.connect(address(direct_url), autocommit=True) as listener:
        listener.execute(f"listen {channel}")
        engine.start_many(order, [{}] * 1000)
        sql(direct_url, f"notify {channel}, 'end'")
        heard = [one.payload.partition("@")[0] for one in listener.notifies(timeout=30, stop_after=expected + 1)]
    assert heard == [""] * expected + ["end"]


@pytest.mark.parametrize("skew", [timedelta(days=30), -timedelta(days=30)])
def test_a_machines_clock_changes_no_outcome_on_postgres(postgres_url, monkeypatch, skew):
    def flow(wait):
        timers = [Timeout("late", after=wait, to="late")]
        return Workflow("flow", stages=[Stage("waiting", timers=timers), Stage("late")])

    with Engine(postgres_url, [flow("1h")]) as engine:
        before = engine.start("flow")
    true_time = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: true_time() + int(skew.total_seconds() * 1e9))
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)
    with Engine(postgres_url, [flow(timedelta(milliseconds=1))]) as engine:
        after = engine.start("flow")
        assert timedelta(0) < after.entered_at - before.entered_at < timedelta(minutes=5)
        eventually(engine.run_due)
        assert (engine.refresh(before.id).stage, engine.get(after.id).stage) == ("waiting", "late")
    with Engine(postgres_url) as stranger:
        assert stranger.graph("flow").version == after.version


def test_postgres_tallies_stay_exact_and_few_under_short_connections(direct_url):
    with Engine(direct_url, [review]) as engine:
        for _ in range(25):
            with psycopg.connect(address(direct_url)) as connection:
                engine.start(review, connection=connection)
                backend = connection.info.backend_pid
            eventually(lambda pid=backend: not sql(direct_url, f"select 1 from pg_stat_activity where pid = {pid}"))
        assert engine.counts(review) == {"open": 25}
    assert sql(direct_url, f"select count(*) from {schema_of(direct_url)}.tallies") == [1]


def test_a_full_postgres_pool_says_so(direct_url):
    async def pay(data, ctx):
        await engine.list()

    async def main():
        async with engine:
            one = await engine.start("order")
            await engine.run_due()
            with pytest.raises(StoreError, match="Raise `pool_size`"):
                await engine.fire(one.id, "pay")

    engine = AsyncEngine(with_options(direct_url, "pool_size=1&timeout=1"), [order_workflow(pay=pay)])
    asyncio.run(main())
