"""What SQLAlchemy and Django keep beside the database must follow our savepoints too."""

import asyncio
from contextlib import suppress

import pytest
import sqlalchemy
from django.db import IntegrityError, transaction
from sqlalchemy import event, orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from stagework import AsyncEngine, Engine, InvalidInput, Refused
from stagework.errors import Conflict, StageworkError
from tests.store.shop import order, order_workflow, review, sql
from tests.support.django_app.models import Order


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
