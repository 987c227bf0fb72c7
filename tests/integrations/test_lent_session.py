"""A SQLAlchemy session in the engine's own transaction."""

import asyncio

import pytest
from sqlalchemy import JSON, create_engine, select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from stagework import Action, Engine, Stage, Workflow
from stagework.integrations.sqlalchemy import session_on


class Base(DeclarativeBase):
    pass


class Receipt(Base):
    __tablename__ = "lent_receipts"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]
    details: Mapped[dict] = mapped_column(JSON, default={"a": 1})


@pytest.fixture
def sessions(url):
    bind = create_engine(url.partition("?")[0].replace("postgresql://", "postgresql+psycopg://") + options_of(url))
    Base.metadata.create_all(bind)
    yield sessionmaker(bind)
    Base.metadata.drop_all(bind)
    bind.dispose()


def options_of(url):
    theirs = [one for one in url.partition("?")[2].split("&") if one.startswith(("host=", "port=", "user="))]
    return "?" + "&".join(theirs)


def receipts(sessions):
    with sessions() as session:
        return [(one.text, one.details) for one in session.scalars(select(Receipt).order_by(Receipt.id))]


def one_step(run, name="pay"):
    return Workflow(
        name, stages=[Stage("work", run=run, on_success="done", on_error="failed"), Stage("done"), Stage("failed")]
    )


def test_a_sessions_writes_commit_with_the_result_or_not_at_all(url, sessions):
    def write(session):
        session.add(Receipt(text="undone"))
        session.flush()
        session.rollback()
        session.add(Receipt(text="first"))
        session.commit()
        session.add(Receipt(text="second"))
        engine.start("other", connection=session)

    def fail(data, ctx):
        ctx.transact(write, session=True)
        ctx.transact(lambda session: session.add(Receipt(text=None)), session=True)

    flows = one_step(lambda data, ctx: ctx.transact(write, session=sessions)), one_step(fail, "fail")
    with Engine(url, [*flows, one_step(lambda data: None, "other")]) as engine:
        started = [engine.start(flow) for flow in flows]
        engine.run_due()
        assert [engine.get(one).stage for one in started] == ["done", "failed"]
        assert engine.counts("other") == {"done": 1}
    assert receipts(sessions) == [("first", {"a": 1}), ("second", {"a": 1})]


def test_an_action_has_a_session_whichever_connection_it_is_lent(url, sessions):
    def note(data, ctx):
        with session_on(ctx.connection) as session:
            assert isinstance(session, Session)
            session.add(Receipt(text="noted"))

    flow = Workflow("w", stages=[Stage("a", actions=[Action("note", run=note), Action("end", to="b")]), Stage("b")])
    with Engine(url, [flow]) as engine:
        case = engine.fire(engine.start(flow), "note")
        with sessions.begin() as session:
            engine.fire(case, "note", connection=session)
            engine.fire(case, "note", connection=session.connection())
        with sessions() as session:
            engine.fire(case, "note", connection=session.connection())
    assert len(receipts(sessions)) == 3


@pytest.mark.parametrize("own_maker", [False, True])
def test_a_coroutine_is_given_an_async_session(url, sessions, own_maker):
    maker = async_sessionmaker(create_async_engine("sqlite+aiosqlite://"), autoflush=False) if own_maker else True

    async def write(session):
        assert (type(session), session.autoflush) == (AsyncSession, not own_maker)
        async with session.begin_nested():
            session.add(Receipt(text="first"))
        session.add(Receipt(text=f"after {await session.scalar(select(Receipt.text))}"))
        await session.commit()

    async def dawdle(session):
        await write(session)
        await asyncio.sleep(0)

    async def pay(data, ctx):
        ctx.transact(write, session=maker)

    flows = one_step(pay), one_step(lambda data, ctx: ctx.transact(dawdle, session=maker), "dawdle")
    with Engine(url, flows) as engine:
        paid, failed = (engine.start(flow) for flow in flows)
        engine.run_due()
        assert engine.get(paid).stage == "done"
        assert "may await only its session" in engine.history(failed)[-1].error.message
    assert [text for text, _ in receipts(sessions)] == ["first", "after first"]
