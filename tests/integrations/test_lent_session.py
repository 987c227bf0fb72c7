"""A SQLAlchemy session in the engine's own transaction."""

import pytest
from sqlalchemy import JSON, create_engine, select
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


def test_a_session_that_blocks_is_not_given_to_a_coroutine(sqlite_url):
    async def write(session):
        pass

    flow = one_step(lambda data, ctx: ctx.transact(write, session=True))
    with Engine(sqlite_url, [flow]) as engine:
        case = engine.start(flow)
        engine.run_due()
        assert "plain `def`" in engine.history(case)[-1].error.message
