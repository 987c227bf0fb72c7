"""On our own PostgreSQL connections, statements travel together."""

import asyncio
import itertools
import pickle
import signal
import socket
import sys
import threading
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import anyio
import psycopg
import pytest

from stagework import Action, AsyncEngine, Engine, F, Field, Stage, StoreError, Workflow
from stagework.store.postgres import pipeline
from tests.store.shop import address, order, order_workflow, review, schema_of, sql, with_options
from tests.support.fronts import Awaited, eventually

SYNC = b"S\0\0\0\4"  # the message that ends a pipeline


@contextmanager
def relayed(url):
    """The URL through a relay, and a list of each piece that clients have sent through it."""
    server, sent = urlsplit(url), []

    def copy(source, target, seen):
        with source, suppress(OSError):
            while piece := source.recv(1 << 20):
                seen.append(piece)
                target.sendall(piece)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                client, backend = listener.accept()[0], socket.create_connection((server.hostname, server.port))
                for arguments in (client, backend, sent), (backend, client, []):
                    threading.Thread(target=copy, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield with_options(url.replace(f":{server.port}", f":{listener.getsockname()[1]}"), "sslmode=disable"), sent
        listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def events_locked(url):
    """Yields a function that says whether a write is waiting."""
    events = f"{schema_of(url)}.events"
    with psycopg.connect(address(url)) as holder:
        holder.execute(f"lock table {events}")
        yield lambda: sql(url, f"select 1 from pg_locks where not granted and relation = '{events}'::regclass")


@contextmanager
def interrupted(wanted, at):
    """Ctrl-C, when `at` lines of the `wanted` code are reached. Yields a list that is empty until then."""
    lines, hit, before = itertools.count(1), [], sys.gettrace()

    def trace(frame, event, _):
        if event == "line" and next(lines) == at:
            hit.append(frame.f_lineno)
            raise KeyboardInterrupt
        return trace if wanted(frame.f_code) else None

    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            yield hit
    finally:
        sys.settrace(before)


def test_a_postgres_read_is_one_trip_and_a_write_two_each_sent_whole(direct_url):
    with relayed(direct_url) as (url, sent), Engine(with_options(url, "pool_size=1"), [review]) as engine:
        one, *others = (one.id for one in engine.start_many(review, [{}] * 4))
        for trips, call in [
            (1, lambda: engine.get(one)),
            (2, lambda: engine.start(review, key="k")),
            (2, lambda: engine.fire(one, "approve")),
            (2, lambda: engine.fire_many(others, "approve")),
        ]:
            sent.clear()
            call()
            assert [piece.endswith(SYNC) for piece in sent] == [True] * trips


def test_an_inline_postgres_step_is_two_trips(direct_url):
    flow = Workflow("flow", stages=[Stage("working", run=lambda data: None, on_success="done"), Stage("done")])
    with relayed(direct_url) as (url, sent), Engine(with_options(url, "pool_size=1"), [flow]) as engine:
        engine.start(flow)
        sent.clear()
        assert engine.start(flow, inline=True).stage == "done"
        assert len(sent) == 2 + 2  # the start's, and the step's


@pytest.mark.parametrize("how", ["asyncio", "anyio", "ignored at first"])
def test_a_postgres_call_cancelled_while_its_write_waits_never_commits(direct_url, monkeypatch, how):
    """anyio cancels again at every await, and the server ignores a request that comes between two statements."""
    if how == "ignored at first":
        requests, cancel = itertools.count(), psycopg.AsyncConnection.cancel_safe
        monkeypatch.setattr(
            psycopg.AsyncConnection,
            "cancel_safe",
            lambda *a, **k: cancel(*a, **k) if next(requests) else asyncio.sleep(0),
        )

    async def fire(engine, id, scope):
        with scope:
            await engine.fire(id, "approve")

    async def main():
        async with AsyncEngine(direct_url, [review]) as engine:
            one = await engine.start(review)
            with events_locked(direct_url) as waiting:
                firing = asyncio.create_task(fire(engine, one.id, scope := anyio.CancelScope()))
                await asyncio.to_thread(eventually, waiting)
                (scope if how == "anyio" else firing).cancel()
                await asyncio.wait([firing])
                assert (scope.cancelled_caught or firing.cancelled()) and not waiting()
            await engine.fire(one.id, "reject")
            assert [event.name for event in await engine.history(one.id)] == ["review", "reject"]

    asyncio.run(main())


def test_ctrl_c_in_a_postgres_batch_stops_the_writes_that_wait(direct_url):
    with Engine(with_options(direct_url, "timeout=3600"), [review]) as engine:
        engine.start(review)
        with events_locked(direct_url) as waiting:
            with interrupted(lambda code: code.co_name == "is_full", at=200) as hit:
                engine.start_many(review, [{}] * 400)
            assert hit and not waiting()
        assert engine.counts(review) == {"open": 1}


def test_ctrl_c_anywhere_in_a_postgres_pipeline_leaves_all_or_nothing_and_a_usable_pool(direct_url):
    with Engine(with_options(direct_url, "pool_size=1"), [review]) as engine:
        engine.start_many(review, [{}] * 130)
        for at in itertools.count(1, 7):
            with interrupted(lambda code: code.co_filename == pipeline.__file__, at) as hit:
                engine.start_many(review, [{}] * 130)
            assert engine.counts(review)["open"] % 130 == 0
            if not hit:
                break
        assert at > 100


def test_ctrl_c_around_an_actions_code_is_not_taken_for_a_postgres_outage(direct_url):
    with Engine(with_options(direct_url, "pool_size=1"), [order]) as engine:
        for at in itertools.count(1, 23):
            one = engine.start(order)
            engine.run_due()
            with interrupted(lambda code: code.co_filename == pipeline.__file__, at) as hit:
                engine.fire(one.id, "pay")
            if not hit:
                break
        assert at > 100 and engine.get(one.id).stage == "paid"


def test_an_alarm_during_a_postgres_commit_leaves_it_in_doubt(direct_url):
    def ring(*_):
        raise RuntimeError("Time is up")

    def alarm():
        eventually(waiting)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, ring)
    try:
        with Engine(direct_url, [review]) as engine:
            one = engine.start(review)
            with events_locked(direct_url) as waiting, pytest.raises(StoreError, match=r"Time is up.*may or may not"):
                threading.Thread(target=alarm).start()
                engine.fire(one.id, "approve")
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("whose", ["ours", "callers"])
def test_a_loaders_failed_postgres_statement_does_not_silently_undo_its_batch(direct_url, whose):
    go = Action("go", to="gone", filter=F.article.ready)
    article = Field("article", type="subject", types=["article"], required=True)
    flow = Workflow("flow", fields=[article], stages=[Stage("here", actions=[go]), Stage("gone")])
    broken = set()

    def load(id, connection):
        if id in broken:
            connection.execute("select 1 / 0")
        return {"ready": True}

    engine = Engine(direct_url, [flow], documents={"article": load})
    with engine, psycopg.connect(address(direct_url), autocommit=True) as connection:
        started = engine.start_many(flow, [{"article": n} for n in range(129)])
        broken.add("128")  # the first to be decided after the others are written
        outcomes = engine.fire_many(started, "go", connection=connection if whose == "callers" else None)
        assert [one.ok for one in outcomes] == [True] * 128 + [False]
        assert engine.counts(flow) == {"gone": 128, "here": 1}


def test_a_failed_postgres_write_has_the_drivers_error_as_its_cause(direct_url):
    with Engine(with_options(direct_url, "pool_size=1"), [review]) as engine:
        engine.start(review)
        sql(direct_url, f"alter table {schema_of(direct_url)}.events add constraint never check (false) not valid")
        with pytest.raises(StoreError) as caught:
            engine.start_many(review, [{}] * 1000)
        cause = pickle.loads(pickle.dumps(caught.value.__cause__))
        assert isinstance(cause, psycopg.errors.CheckViolation) and cause.diag.constraint_name == "never"
        assert engine.counts(review) == {"open": 1}


@pytest.mark.parametrize("awaits", [False, True])
def test_a_postgres_answer_that_the_socket_no_longer_shows_is_found(direct_url, loop, monkeypatch, awaits):
    """As when TLS has decrypted more than libpq asked for."""

    def send_and_read(self, statements, send=pipeline.Pipeline.send):
        send(self, statements)
        answered = f"select 1 from pg_stat_activity where pid = {self._pgconn.backend_pid} and state = 'idle'"
        eventually(lambda: sql(direct_url, answered))
        self._pgconn.consume_input()

    with closing(
        Awaited(AsyncEngine(direct_url, [review]), loop) if awaits else Engine(direct_url, [review])
    ) as engine:
        one = engine.start(review)
        monkeypatch.setattr(pipeline.Pipeline, "send", send_and_read)
        assert engine.get(one.id).stage == "open"


@pytest.mark.parametrize("awaits", [False, True])
@pytest.mark.parametrize("statement", ["deallocate all", "set local client_encoding = latin1"])
def test_an_action_may_change_its_postgres_connections_state(direct_url, loop, statement, awaits):
    def pay(data, ctx):
        data["note"] = "café"
        ctx.connection.execute(statement)

    async def pay_awaiting(data, ctx):
        data["note"] = "café"
        await ctx.connection.execute(statement)

    url, flows = with_options(direct_url, "pool_size=1"), [order_workflow(pay=pay_awaiting if awaits else pay)]
    with closing(Awaited(AsyncEngine(url, flows), loop) if awaits else Engine(url, flows)) as engine:
        one = engine.start("order")
        engine.run_due()
        engine.fire(one.id, "pay")
        assert engine.get(one.id).data["note"] == "café"


def test_a_postgres_connection_prepares_only_so_many_statements(direct_url, monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_PREPARED", 3)
    seen = []
    flow = order_workflow(pay=lambda data, ctx: seen.extend(ctx.connection.execute("table pg_prepared_statements")))
    with Engine(with_options(direct_url, "pool_size=1"), [flow]) as engine:
        one = engine.start(flow)
        engine.run_due()
        assert engine.fire(one.id, "pay").stage == "paid" and len(seen) == 3


def test_a_postgres_write_that_fails_before_its_commit_leaves_no_doubt(direct_url):
    with Engine(with_options(direct_url, "timeout=1&pool_size=1"), [review]) as engine:
        one = engine.start(review)
        with events_locked(direct_url), pytest.raises(StoreError, match="lock timeout") as caught:
            engine.fire(one.id, "approve")
        assert caught.value.code == "store-unavailable" and "may or may not" not in str(caught.value)
        assert engine.fire(one.id, "reject").stage == "filing"


def test_an_actions_own_postgres_rollbacks_leave_our_statements_prepared(direct_url):
    def pay(data, ctx):
        for _ in range(10):
            ctx.connection.execute("select %s", [1])
        with ctx.connection.transaction(force_rollback=True):
            ctx.connection.execute("create temporary table scratch ()")

    with Engine(with_options(direct_url, "pool_size=1"), [order], {"order.unpaid.pay": pay}) as engine:
        ids = [one.id for one in engine.start_many(order, [{}] * 3)]
        engine.run_due()
        assert [engine.fire(id, "pay").stage for id in ids] == ["paid"] * 3
