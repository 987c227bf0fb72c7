"""What SQLAlchemy and Django keep beside the database must follow our savepoints too."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
import sqlalchemy
from asgiref.sync import sync_to_async
from django.db import IntegrityError, connections, transaction
from sqlalchemy import event, orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from stagework import AsyncEngine, Engine, InvalidInput, Refused, Retry, Stage, StoreError, Workflow
from stagework.errors import Conflict, StageworkError
from stagework.integrations.django import DjangoDatabase
from tests.store.drivers import SQLAlchemy
from tests.store.shop import address, order, order_workflow, review, sql
from tests.support.django_app.models import Order
from tests.support.fronts import Awaited


@pytest.fixture
def database(url):
    options = {} if url.startswith("sqlite") else {"connect_args": {"prepare_threshold": None}}
    engine = sqlalchemy.create_engine(url.partition("?")[0].replace("postgresql:", "postgresql+psycopg:"), **options)
    yield engine
    engine.dispose()


@pytest.fixture
def row(orders):
    class Base(orm.DeclarativeBase):
        pass

    class Row(Base):
        __tablename__ = orders
        reference: orm.Mapped[str] = orm.mapped_column(primary_key=True)

    return lambda reference: Row(reference=reference)


def unpaid(engine, count):
    started = engine.start_many("order", [{}] * count)
    engine.run_due()
    return [one.id for one in started]


def test_a_sessions_pending_objects_go_with_the_code_that_added_them(url, orders, database, row):
    script = iter([("refused", True), ("mine", False), ("kept", False)])

    def pay(data, ctx):
        reference, refuse = next(script)
        ctx.connection.add(row(reference))
        if refuse:
            raise Refused("No.")

    with Engine(url, [order_workflow(pay=pay)]) as engine, orm.Session(database) as session:
        [id] = unpaid(engine, 1)
        session.add(row("mine"))
        with pytest.raises(Refused):
            engine.fire(id, "pay", connection=session)
        with pytest.raises(sqlalchemy.exc.IntegrityError):
            engine.fire(id, "pay", connection=session)
        engine.fire(id, "pay", connection=session)
        session.commit()
    assert sorted(sql(url, f"select * from {orders}")) == ["kept", "mine"]


@pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")
def test_a_call_inside_begin_nested_goes_with_it(url, orders, database, row):
    if url.startswith("sqlite"):  # SQLAlchemy's recipe for savepoints on sqlite3
        event.listen(database, "connect", lambda driver, _: setattr(driver, "isolation_level", None))
        event.listen(database, "begin", lambda connection: connection.exec_driver_sql("begin"))
    sessions, commits = orm.scoped_session(orm.sessionmaker(database)), []
    event.listen(sessions, "after_commit", commits.append)
    with Engine(url, [order]) as engine:
        with suppress(ZeroDivisionError), sessions.begin_nested():
            sessions.add(row("inner"))
            engine.start(order, key="inner", connection=sessions)
            raise ZeroDivisionError
        engine.start(order, key="outer", connection=sessions)
        sessions.add(row("outer"))
        with pytest.raises(Conflict):
            engine.start(order, {"note": "differs"}, key="outer", connection=sessions)
        assert commits == []
        sessions.commit()
        sessions.remove()
        assert [one.key for one in engine.list()] == sql(url, f"select * from {orders}") == ["outer"]


def test_djangos_hooks_and_errors_follow_the_action(url, django_db):
    hooks, script = [], iter(["refused", "mine", "swallowed", "kept"])

    def pay(data, ctx):
        reference = next(script)
        transaction.on_commit(lambda: hooks.append(reference))
        if reference == "swallowed":
            with suppress(IntegrityError):
                Order.objects.create(reference="mine")
            return
        Order.objects.create(reference=reference)
        if reference == "refused":
            raise Refused("No.")

    with Engine(url, [order_workflow(pay=pay)]) as engine:
        [id] = unpaid(engine, 1)
        with transaction.atomic():
            Order.objects.create(reference="mine")
            for error in Refused, IntegrityError, transaction.TransactionManagementError:
                with pytest.raises(error):
                    engine.fire(id, "pay", connection=django_db)
            engine.fire(id, "pay", connection=django_db)
            assert hooks == []
        assert engine.get(id).stage == "paid"
    assert hooks == ["kept"]
    assert sorted(Order.objects.values_list("reference", flat=True)) == ["kept", "mine"]


def test_hooks_run_after_our_own_commit_and_one_that_fails_stops_nothing(url, django_db, caplog):
    def hooks(*_):
        transaction.on_commit(lambda: 1 / 0)
        transaction.on_commit(lambda: engine.start(review))

    flow = order_workflow(pack=lambda data, ctx: ctx.transact(hooks), pay=hooks)
    schema = url.partition("schema=")[2] or "unused"
    with Engine(DjangoDatabase(schema=schema), [flow, review]) as engine:
        ids = unpaid(engine, 3)
        assert (engine.counts(flow), engine.counts(review)) == ({"unpaid": 3}, {"open": 3})
        assert engine.fire(ids[0], "pay").stage == "paid"
        assert engine.counts(review) == {"open": 4}
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 4


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.no_pooler
def test_djangos_assumed_role_owns_the_tables(url, django_db):
    schema = url.partition("schema=")[2]
    role = f"owner of {schema}"
    sql(url, f'create role "{role}" superuser')
    django_db.settings_dict["OPTIONS"]["assume_role"] = role
    with Engine(DjangoDatabase(schema=schema), [review]) as engine:
        engine.start(review)
    assert sql(url, f"select distinct tableowner from pg_tables where schemaname = '{schema}'") == [role]
    sql(url, f'drop owned by "{role}"; drop role "{role}"')


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.no_pooler
def test_our_transactions_on_djangos_connection_have_time_limits(url, django_db):
    def limits(connection):
        with connection.cursor() as cursor:
            cursor.execute(
                "select current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout')"
            )
            seen.append(cursor.fetchone())

    seen, flow = [], order_workflow(pack=lambda data, ctx: ctx.transact(limits))
    with Engine(DjangoDatabase(schema=url.partition("schema=")[2], timeout=7), [flow]) as engine:
        unpaid(engine, 1)
        with transaction.atomic():
            unpaid(engine, 1)
        django_db.settings_dict["OPTIONS"]["options"] = "-c lock_timeout=2s"
        django_db.close()
        unpaid(engine, 1)
    assert seen == [("7s", "1min"), ("0", "0"), ("2s", "1min")]


def test_a_handler_under_django_may_take_its_context_by_name(url, django_db):
    flow = order_workflow(pack=lambda data, *, ctx: ctx.transact(lambda _: Order.objects.create()))
    with Engine(DjangoDatabase(schema=url.partition("schema=")[2] or "unused"), [flow]) as engine:
        unpaid(engine, 1)
    assert Order.objects.count() == 1


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.no_pooler
def test_djangos_async_orm_gets_a_new_connection_after_losing_one(url, django_db, clock):
    @sync_to_async
    def lose_connection():
        sql(url, f"select pg_terminate_backend({connections['default'].connection.info.backend_pid}, 5000)")

    @sync_to_async
    def forget_connection():  # that thread outlives the test
        connections["default"].close()
        del connections["default"]

    async def count(data, *, ctx):
        await Order.objects.acount()
        if ctx.attempt == 1:
            await lose_connection()
            await Order.objects.acount()

    counting = Stage("counting", run=count, retry=Retry(2, delay="1s"), on_success="done")
    flow = Workflow("count", stages=[counting, Stage("done")])
    asyncio.run(forget_connection())
    with Engine(DjangoDatabase(schema=url.partition("schema=")[2]), [flow], clock=clock) as engine:
        instance = engine.start(flow)
        engine.run_due()
        clock.jump("1m")
        engine.run_due()
        asyncio.run(forget_connection())
        assert engine.get(instance).stage == "done"


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_thread_keeps_no_connection_of_djangos_pool_between_calls(url, django_db):
    django_db.close()
    django_db.settings_dict["OPTIONS"]["pool"] = {"min_size": 1, "timeout": 2}
    try:
        with Engine(DjangoDatabase(schema=url.partition("schema=")[2]), [review]) as engine:
            engine.start(review)
            with ThreadPoolExecutor(1) as other:
                assert other.submit(engine.counts, review).result() == {"open": 1}
            with transaction.atomic():
                engine.start(review)
                transaction.set_rollback(True)
            assert engine.counts(review) == {"open": 1}
    finally:
        django_db.close()
        django_db.close_pool()
        del django_db.settings_dict["OPTIONS"]["pool"]


def test_a_start_takes_part_in_a_two_phase_commit(direct_url):
    database = sqlalchemy.create_engine(address(direct_url).replace("postgresql:", "postgresql+psycopg:"))
    with Engine(direct_url, [order]) as engine:
        with orm.Session(database, twophase=True) as session:
            engine.start(order, connection=session)
            session.commit()
        database.dispose()
        with closing(psycopg.connect(address(direct_url))) as connection:
            connection.tpc_begin(direct_url.rpartition("=")[2])
            engine.start(order, connection=connection)
            connection.tpc_prepare()
            assert engine.run_due() == 1
            connection.tpc_commit()
        assert engine.run_due() == 1


@pytest.mark.parametrize("name", ["psycopg", "psycopg2", "pg8000", "asyncpg"])
def test_every_drivers_errors_are_told_apart(direct_url, loop, name):
    with closing(SQLAlchemy(direct_url, loop, name, session=False)) as driver:
        engine = Awaited(AsyncEngine(direct_url, [review]), loop) if driver.awaits else Engine(direct_url, [review])

        def failure():
            with pytest.raises(StoreError) as caught:
                engine.start(review, key="secret", connection=driver.connection)
            assert "secret" not in str(caught.value)
            return caught.value.code

        with closing(engine):
            engine.start(review)
            schema = direct_url.partition("schema=")[2]
            sql(direct_url, f"alter table {schema}.instances add check (false) not valid")
            assert failure() == "store-error"
            [backend] = driver.done(driver.statement(driver.connection, "select pg_backend_pid()")).one()
            sql(direct_url, f"select pg_terminate_backend({backend}, 5000)")
            assert failure() == "store-unavailable"


def test_connections_that_cannot_work_say_why(sqlite_url):
    async def with_django():
        async with AsyncEngine(sqlite_url, [review]) as engine:
            await engine.list(connection=transaction.get_connection())

    with pytest.raises(StageworkError, match="sync_to_async"):
        asyncio.run(with_django())
    with Engine(sqlite_url, [review]) as engine:
        for connection, message in [
            (orm.Session(), "not bound"),
            (sqlalchemy.create_engine(sqlite_url), "not sqlalchemy.engine.base.Engine"),
            (AsyncSession(create_async_engine("sqlite+aiosqlite://")), "Use it with AsyncEngine"),
        ]:
            with pytest.raises(InvalidInput, match=message):
                engine.start(review, connection=connection)
