"""AsyncEngine under load, cancellation, and the coming and going of loops."""

import asyncio
import itertools
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import psycopg
import pytest

from stagework import AsyncEngine, InvalidInput
from tests.store.shop import address, order_workflow, review, schema_of, sql, with_options
from tests.support.fronts import eventually


def test_many_first_calls_at_once(url):
    async def pay(data, ctx):
        await asyncio.to_thread(int)  # the loop's own threads stay free
        await engine.start(review, connection=ctx.connection)

    async def main():
        async with engine:
            started = await asyncio.gather(*(engine.start("order", key=n % 100) for n in range(200)))
            await engine.run_due()
            await asyncio.gather(*(engine.fire(one.id, "pay") for one in started[:100]))
            assert (await engine.counts("order"), await engine.counts(review)) == ({"paid": 100}, {"open": 100})

    engine = AsyncEngine(with_options(url, "timeout=20"), [order_workflow(pay=pay), review])
    asyncio.run(main())


async def cancelled_after(call, awaits, insistent):
    """Cancel a call at its nth suspension and, if `insistent`, at the later ones. Returns whether it got that far."""
    count = itertools.count()

    class Counting:
        def __await__(self):
            steps, step, value = call.__await__(), "send", None
            while True:
                try:
                    waited = getattr(steps, step)(value)
                except StopIteration:
                    return
                if (n := next(count)) == awaits or (insistent and awaits < n < awaits + 50):
                    task.cancel()
                try:
                    step, value = "send", (yield waited)
                except asyncio.CancelledError as error:
                    step, value = "throw", error

    async def counted():
        await Counting()

    task = asyncio.create_task(counted())
    with suppress(asyncio.CancelledError):
        await task
    return next(count) > awaits


@pytest.mark.parametrize("insistent", [False, True])
def test_a_call_cancelled_at_any_await_leaves_nothing_behind(url, insistent):
    async def pay(data, ctx):
        await asyncio.sleep(0)
        await engine.start(review, connection=ctx.connection)

    async def main():
        async with engine:
            started = await engine.start_many("order", [{}] * 60)
            await engine.run_due()
            for awaits, one in enumerate(started):
                if not await cancelled_after(engine.fire(one.id, "pay"), awaits, insistent):
                    break
                await engine.refresh(one.id)  # needs the lock, and the pool's only connection
            assert awaits > 0
            assert (await engine.counts("order"))["paid"] == (await engine.counts(review))["open"]

    options = "timeout=10" if url.startswith("sqlite") else "timeout=10&pool_size=1"
    engine = AsyncEngine(with_options(url, options), [order_workflow(pay=pay), review])
    asyncio.run(main())


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_cancelled_call_leaves_a_postgres_callers_transaction_as_it_was(direct_url, autocommit):
    async def main():
        connection = await psycopg.AsyncConnection.connect(address(direct_url), autocommit=autocommit)
        async with connection, AsyncEngine(direct_url, [review]) as engine:
            await engine.start(review)
            for awaits in itertools.count():
                if not autocommit:
                    await engine.start(review, key=awaits, connection=connection)
                went_on = await cancelled_after(engine.start(review, connection=connection), awaits, insistent=False)
                assert connection.info.transaction_status.name == ("IDLE" if autocommit else "INTRANS")
                await connection.commit()
                assert autocommit or await engine.find(review, awaits)
                if not went_on:
                    break
            with pytest.raises(InvalidInput, match="one call at a time"):
                first = asyncio.create_task(engine.start(review, connection=connection))
                await asyncio.gather(first, engine.start(review, connection=connection), asyncio.sleep(0))
            await first

    asyncio.run(main())


def test_waiting_for_sqlites_lock_neither_blocks_the_loop_nor_survives_cancellation(sqlite_url):
    async def main():
        async with AsyncEngine(sqlite_url, [review]) as engine:
            await engine.start(review, key="first")
            with closing(sqlite3.connect(address(sqlite_url), isolation_level=None)) as holder:
                holder.execute("begin immediate")
                dropped, wanted = (asyncio.create_task(engine.start(review, key=key)) for key in ("dropped", "wanted"))
                await asyncio.sleep(0.02)
                assert len(await engine.list()) == 1
                dropped.cancel()
                await asyncio.wait([dropped])
                holder.execute("commit")
            await wanted

    asyncio.run(main())
    assert sorted(sql(sqlite_url, "select key from stagework_instance_view")) == ["first", "wanted"]


def test_one_postgres_engine_serves_loop_after_loop_without_leaking(direct_url):
    name = schema_of(direct_url)
    engine = AsyncEngine(with_options(direct_url, f"application_name={name}"), [review])

    def connections():
        return sql(direct_url, f"select count(*) from pg_stat_activity where application_name = '{name}'")[0]

    for _ in range(6):
        asyncio.run(engine.start(review))
    eventually(lambda: connections() <= 2)
    asyncio.run(engine.close())
    eventually(lambda: connections() == 0)


NEVER_CLOSED = """
import asyncio, gc, sys
from stagework import *

async def work(data): pass
flow = Workflow("flow", stages=[Stage("a", run=work, on_success="b"), Stage("b")])
kept, blocking = AsyncEngine(sys.argv[1], [flow]), Engine(sys.argv[1], [flow])

async def main():
    await kept.start(flow)
    await AsyncEngine(sys.argv[1], [flow]).start(flow)
    gc.collect()
    local = AsyncEngine(sys.argv[1], [flow])
    await local.run_due()

asyncio.run(main())
asyncio.run(main())
blocking.start(flow)
blocking.run_due()
print(blocking.counts(flow))
"""


def test_a_program_that_never_closes_its_engines_exits_cleanly(url):
    program = f"import atexit, gc; atexit.unregister(gc.freeze)\n{NEVER_CLOSED}"  # undoes tests/support/startup
    ended = subprocess.run([sys.executable, "-X", "dev", "-c", program, url], capture_output=True, text=True)
    complaints = [line for line in ended.stderr.splitlines() if not line.startswith("Executing <")]  # a slow machine
    assert (ended.stdout, complaints, ended.returncode) == ("{'b': 5}\n", [], 0)
