"""On our own PostgreSQL connections, statements travel together."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psycopg
import pytest

from stagework import AsyncEngine, Engine, StoreError
from tests.store.shop import address, order, review, schema_of, sql, with_options
from tests.support.fronts import eventually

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


def test_a_postgres_call_cancelled_while_its_write_waits_never_commits(direct_url):
    waiting = f"select 1 from pg_locks where not granted and relation = '{schema_of(direct_url)}.events'::regclass"

    async def main():
        async with AsyncEngine(direct_url, [review]) as engine:
            one = await engine.start(review)
            with psycopg.connect(address(direct_url)) as holder:
                holder.execute(f"lock table {schema_of(direct_url)}.events")
                firing = asyncio.create_task(engine.fire(one.id, "approve"))
                await asyncio.to_thread(eventually, lambda: sql(direct_url, waiting))
                firing.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await firing
            await engine.fire(one.id, "reject")
            assert [event.name for event in await engine.history(one.id)] == ["review", "reject"]

    asyncio.run(main())


def test_a_postgres_write_that_fails_before_its_commit_leaves_no_doubt(direct_url):
    with Engine(with_options(direct_url, "timeout=1&pool_size=1"), [review]) as engine:
        one = engine.start(review)
        with psycopg.connect(address(direct_url)) as holder:
            holder.execute(f"lock table {schema_of(direct_url)}.events")
            with pytest.raises(StoreError, match="lock timeout") as caught:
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
