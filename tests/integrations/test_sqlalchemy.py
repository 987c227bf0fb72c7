import asyncio
import os
import warnings
from datetime import datetime
from decimal import Decimal

import pytest
import sqlalchemy
from sqlalchemy import Column, ForeignKey, Numeric, Table, bindparam, delete, event, insert, literal, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from stagework import Action, Actor, AsyncEngine, Engine, Field, GuardDenied, InvalidInput, Stage, Workflow
from stagework.integrations.sqlalchemy import enforce_guards
from tests.integrations.flows import audit

ORDERS = f"guarded_order_{os.getpid()}"  # test processes may share one PostgreSQL database


class Base(DeclarativeBase):
    pass


class Tag(Base):
    __tablename__ = f"guarded_tag_{os.getpid()}"
    id: Mapped[int] = mapped_column(primary_key=True)


links = Table(
    f"guarded_link_{os.getpid()}",
    Base.metadata,
    Column("order_id", ForeignKey(f"{ORDERS}.id", ondelete="CASCADE")),
    Column("tag_id", ForeignKey(Tag.id, ondelete="CASCADE")),
)


class Order(Base):
    __tablename__ = ORDERS
    id: Mapped[int] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column("state", default="new")
    total: Mapped[Decimal] = mapped_column(Numeric(10, 2), default=10)
    scan: Mapped[bytes] = mapped_column(default=b"first")
    placed: Mapped[datetime] = mapped_column(default=datetime(2030, 1, 1))
    notes: Mapped[list["Note"]] = relationship(cascade="all, delete-orphan")
    number: Mapped[int | None] = mapped_column(unique=True)
    label_id: Mapped[int | None] = mapped_column(ForeignKey(Tag.id, ondelete="SET NULL"))
    label: Mapped[Tag | None] = relationship(post_update=True)
    tags: Mapped[list[Tag]] = relationship(secondary=links)
    shop: Mapped[str] = mapped_column(server_default="main")
    code: Mapped[str | None]
    __table_args__ = (sqlalchemy.UniqueConstraint("shop", "code"),)


class Note(Base):
    __tablename__ = f"guarded_note_{os.getpid()}"
    id: Mapped[int] = mapped_column(primary_key=True)
    order_id: Mapped[int] = mapped_column(ForeignKey(f"{ORDERS}.id", ondelete="CASCADE"))


class Reminder(Note):
    __tablename__ = f"guarded_reminder_{os.getpid()}"
    id: Mapped[int] = mapped_column(ForeignKey(Note.id), primary_key=True)


def address(url, sqlite, postgres):
    scheme, rest = url.partition("?")[0].split("://")
    return f"{sqlite if scheme == 'sqlite' else postgres}://{rest}"


@pytest.fixture
def session(url):
    options = {} if url.startswith("sqlite") else {"prepare_threshold": None}
    database = sqlalchemy.create_engine(address(url, "sqlite", "postgresql+psycopg"), connect_args=options)
    if url.startswith("sqlite"):
        event.listen(database, "connect", lambda driver, _: driver.execute("pragma foreign_keys = on"))
    Base.metadata.create_all(database)
    with Session(database) as session:
        session.add_all([Order(id=1), Order(id=2, notes=[Note(id=7)]), Order(id=3)])
        session.commit()
        yield session
    Base.metadata.drop_all(database)
    database.dispose()


def change(session, id, /, **values):
    order = session.get(Order, id)
    session.expire(order)
    for name, value in values.items():
        setattr(order, name, value)
    session.commit()


def denied(session, write, *args, **kwargs):
    with pytest.raises(GuardDenied) as caught:
        write(*args, **kwargs)
        session.commit()
    session.rollback()
    return str(caught.value)


def test_a_session_obeys_guards_until_they_are_lifted(url, session):
    with Engine(url, [audit]) as engine, enforce_guards(engine, Base) as guards:
        run = engine.start(audit, {"order": 1, "note": 7})
        assert "update order '1'" in denied(session, change, session, 1, status="paid")
        assert "delete order '1'" in denied(session, session.delete, session.get(Order, 1))
        assert "delete note '7'" in denied(session, session.get(Order, 2).notes.clear)
        assert "delete note '7'" in denied(session, session.delete, session.get(Order, 2))
        assert "create note" in denied(session, session.add, Note(order_id=3))
        denied(session, change, session, 1, id=9)
        denied(session, change, session, 1, total=Decimal("15.01"))
        denied(session, change, session, 1, total=Order.total + 6)
        denied(session, change, session, 1, total=11, scan=b"second")
        assert (session.get(Order, 1).status, session.query(Note).count()) == ("new", 1)

        change(session, 3, status="paid")
        change(session, 1, total=Decimal("15.00"))
        change(session, 1, total=Order.total + 5)
        with guards.acting_as(Actor("auditor")):
            change(session, 1, status="seen")
        denied(session, change, session, 1, status="paid")

        engine.fire(run, "lift")
        change(session, 1, status="paid")
        assert (session.get(Order, 1).status, session.get(Order, 1).total) == ("paid", 20)


def stored(session):
    return [set(session.execute(select(table))) for table in Base.metadata.sorted_tables]


def test_statements_that_pass_no_mapper_event_are_checked_and_undone(url, session):
    order = session.get(Order, 1)
    order.number, order.tags, order.label = 100, [Tag(id=1)], Tag(id=2)
    session.commit()
    upsert = (sqlite if url.startswith("sqlite") else postgresql).insert(Order)
    orders, paid = Order.__table__, {"status": "paid"}
    statements = [
        (update(Order).values(paid),),
        (update(Order).where(Order.id.in_([1, 3])).values(total=Order.total + 6).returning(Order),),
        (update(Order).where(Order.id == links.c.order_id).values(paid),),
        (update(Order), [{"id": 3, **paid}, {"id": 1, **paid}]),
        (update(orders).where(orders.c.id == bindparam("n")).values(state="paid"), [{"n": 3}, {"n": 1}]),
        (select(Order).from_statement(update(Order).values(paid).returning(Order)),),
        (delete(Order).where(Order.number == 100),),
        (delete(Order).where(Order.id == 2),),  # the database deletes its note
        (delete(Tag).where(Tag.id == 1),),
        (delete(Tag).where(Tag.id == 2),),
        (delete(links),),
        (insert(links), [{"order_id": 1, "tag_id": 2}]),
        (insert(Note), [{"order_id": 3}, {"order_id": 3}]),
        (insert(Note).values([{"id": 20, "order_id": 3}, {"id": 21, "order_id": 3}]),),
        (insert(Note).from_select(["order_id"], select(Order.id)),),
        (insert(Note).values(order_id=3).returning(Note.id),),
        (upsert.values(id=1).on_conflict_do_update(index_elements=["id"], set_={"state": "paid"}),),
        (
            upsert.values([{"id": 8, "number": 5}, {"id": 9, "number": 100}]).on_conflict_do_update(
                index_elements=[Order.number], set_={"state": "paid"}
            ),
        ),
        (upsert.values(id=literal(0) + 1).on_conflict_do_update(index_elements=["id"], set_={"state": "paid"}),),
        (
            insert(orders).prefix_with("or replace").values(id=9, number=100)
            if url.startswith("sqlite")
            else select(update(Order).values(paid).returning(Order.id).cte()),
        ),
    ]
    with Engine(url, [audit]) as engine, enforce_guards(engine, Order, Note):
        engine.start(audit, {"order": 1, "note": 7})
        before = stored(session)
        for statement in statements:
            with pytest.raises(GuardDenied):
                session.execute(*statement)
            session.commit()  # the statement alone is undone
            assert stored(session) == before
        denied(session, session.bulk_update_mappings, Order, [{"id": 1, **paid}])
        denied(session, session.query(Order).update, paid)
        denied(session, lambda: order.tags.append(session.get(Tag, 2)))
        denied(session, setattr, order, "label", session.get(Tag, 1))
        denied(session, lambda: (session.delete(order), session.add(Order(id=1, status="swapped"))))
        assert stored(session) == before

        raised = session.scalars(update(Order).values(total=Order.total + 5).returning(Order.total))
        assert list(raised) == [15] * 3
        session.execute(upsert.values(id=1).on_conflict_do_nothing())
        session.execute(insert(Order), [{"id": id} for id in range(10, 1300)])
        assert session.execute(update(Order).where(Order.id > 1).values(paid)).rowcount == 1292
        assert session.execute(delete(Order).where(Order.id > 2)).rowcount == 1291
        session.commit()


def test_an_upsert_is_checked_if_its_conflict_involves_a_default_in_sql(url, session):
    change(session, 1, code="a")
    upsert = (sqlite if url.startswith("sqlite") else postgresql).insert(Order)
    upsert = upsert.on_conflict_do_update(index_elements=["shop", "code"], set_={"state": "paid"})
    with Engine(url, [audit]) as engine, enforce_guards(engine, Order):
        engine.start(audit, {"order": 1})
        assert "update order '1'" in denied(session, session.execute, upsert.values(id=9, code="a"))
        session.execute(upsert.values(id=9, code="b"))


def test_ordinary_writes_work_as_they_do_without_guards(url, session):
    session.add_all([Reminder(id=8, order_id=3), Reminder(id=9, order_id=3)])
    session.commit()
    with Engine(url, [audit]) as engine, enforce_guards(engine, Order, Note), warnings.catch_warnings(action="error"):
        engine.start(audit, {"note": 8})
        session.add(Order(id="5"))  # as a form gives it
        session.execute(update(Reminder), [{"id": 9, "order_id": 5}])
        session.commit()
        denied(session, session.execute, update(Reminder), [{"id": 8, "order_id": 5}])


def test_a_statement_is_checked_in_its_own_schema(url, session):
    class Elsewhere(DeclarativeBase):
        pass

    class Copy(Elsewhere):
        __table__ = Table(ORDERS, Elsewhere.metadata, Column("id", primary_key=True), Column("state"), schema="shop")

    paying = update(Copy).values(state="paid").execution_options(schema_translate_map={"shop": None})
    with Engine(url, [audit]) as engine, enforce_guards(engine, Copy, type="order"):
        engine.start(audit, {"order": 1})
        denied(session, session.execute, paying)
        assert session.execute(paying.where(Copy.id == 2)).rowcount == 1


def test_a_connection_that_commits_each_statement_still_does(url, session):
    with Engine(url, [audit]) as engine, enforce_guards(engine, Order), session.get_bind().connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        engine.start(audit, {"order": 1})
        with pytest.raises(GuardDenied):
            connection.execute(update(Order).values(status="paid"))
        with pytest.raises(sqlalchemy.exc.IntegrityError):
            connection.execute(insert(Order).values(id=1))
        connection.execute(update(Order).values(total=12).returning(Order.id))
        assert set(session.execute(select(Order.status, Order.total))) == {("new", 12)}


def test_the_check_sees_the_sessions_own_transaction(url, session):
    with Engine(url, [audit]) as engine, enforce_guards(engine, Order):
        engine.start(audit, {"order": 1}, connection=session)
        denied(session, change, session, 1, status="paid")
        change(session, 1, status="paid")  # the start was rolled back with the refused write

        run = engine.start(audit, {"order": 1})
        engine.fire(run, "lift", connection=session)
        change(session, 1, status="shipped")
        assert engine.get(run).stage == "done"


def test_the_engine_may_have_a_database_of_its_own_and_hooks_can_be_removed(session, tmp_path):
    user = Actor("clerk")
    with Engine(tmp_path / "own.db", [audit]) as engine:
        engine.start(audit, {"note": 1})
        with enforce_guards(engine, Order, type="note", actor=lambda: user, same_database=False):
            denied(session, change, session, 1, status="paid")
            user = Actor("auditor")
            change(session, 1, status="paid")
            user = None
        change(session, 1, status="shipped")
        with pytest.raises(InvalidInput, match="not a mapped class"):
            enforce_guards(engine, session)


def test_an_async_session_obeys_guards(url, session):
    async def story():
        options = {} if url.startswith("sqlite") else {"prepare_threshold": None}
        database = create_async_engine(address(url, "sqlite+aiosqlite", "postgresql+psycopg"), connect_args=options)
        async with AsyncEngine(url, [audit]) as engine, AsyncSession(database) as own:
            with enforce_guards(engine, Order) as guards:
                await engine.start(audit, {"order": 1}, connection=own)
                with guards.acting_as(Actor("auditor")):
                    (await own.get(Order, 1)).status = "seen"
                    await own.commit()
                (await own.get(Order, 1)).total += 5
                await own.commit()
                (await own.get(Order, 1)).status = "paid"
                with pytest.raises(GuardDenied):
                    await own.commit()
        await database.dispose()

    asyncio.run(story())
    assert (session.get(Order, 1).status, session.get(Order, 1).total) == ("seen", 15)


def test_an_actions_own_code_is_bound_by_guards(url, session):
    def pay(data, ctx):
        ctx.connection.get(Order, data["id"]).status = "paid"

    till = Workflow(
        "till",
        fields=[Field("id", type=int)],
        stages=[Stage("open", actions=[Action("pay", run=pay, to="paid")]), Stage("paid")],
    )
    with Engine(url, [audit, till]) as engine, enforce_guards(engine, Order):
        engine.start(audit, {"order": 1})
        guarded, free = engine.start_many(till, [{"id": 1}, {"id": 3}])
        assert engine.fire(free, "pay", connection=session).stage == "paid"
        with pytest.raises(GuardDenied):
            engine.fire(guarded, "pay", connection=session)
        session.commit()  # a refusal leaves the caller's transaction usable
        assert [engine.get(run).stage for run in (guarded, free)] == ["open", "paid"]
        assert [session.get(Order, id).status for id in (1, 3)] == ["new", "paid"]


def test_a_guard_on_a_type_covers_its_subclasses(url, session):
    session.add(Reminder(id=8, order_id=3))
    session.commit()
    with Engine(url, [audit]) as engine, enforce_guards(engine, Note):
        engine.start(audit, {"note": 8})
        session.get(Reminder, 8).order_id = 1
        assert "update note '8'" in denied(session, session.flush)
