"""Single starts that arrive together share a commit, and each ends as it would have alone."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import psycopg
import pytest

from stagework import Action, Activity, Actor, AsyncEngine, Conflict, Engine, Field, Stage, Transition, Workflow
from tests.store.shop import address, order, review, schema_of, sql
from tests.support.fronts import eventually

tenant = ContextVar("tenant")


def test_starts_from_many_tasks_share_commits_and_keep_their_own_input(url):
    async def main():
        async with AsyncEngine(url, [order, review]) as engine:
            await engine.start(review)
            calls = [engine.start(order, {"note": f"{n}"}, context={"n": n}, actor=Actor(n)) for n in range(200)]
            *started, other = await asyncio.gather(*calls, engine.start(review))
            assert other.workflow == "review" and await engine.counts(order) == {"packing": 200}
            for n, one in enumerate(started):
                assert (one.fields, one.context) == ({"note": f"{n}"}, {"n": n})
                assert await engine.get(one.id) == one and (await engine.history(one.id))[0].actor.id == f"{n}"
            assert len({one.started_at for one in started}) < 200

    asyncio.run(main())


def test_repeated_keys_from_many_threads_start_once_and_only_a_differing_one_is_refused(url):
    def start(n):
        try:
            return engine.start(order, {"note": "other" if n % 10 == 9 else "same"}, key=n // 10)
        except Conflict:
            return None

    with Engine(url, [order]) as engine, ThreadPoolExecutor(16) as pool:
        results = list(pool.map(start, range(300)))
        assert engine.counts(order) == {"packing": 30}
        for n, one in enumerate(results):
            stored = engine.find(order, n // 10)
            assert one == (stored if (stored.fields["note"] == "other") == (n % 10 == 9) else None)


def test_code_that_a_start_runs_sees_its_own_callers_context(url):
    stamp = Action("stamp", when=True, status="done", run=lambda data: {"tenant": tenant.get()})
    first = Stage("new", activities=[Activity("intake", actions=[stamp])], transitions=[Transition("done")])
    flow = Workflow("flow", fields=[Field("tenant", type=int)], stages=[first, Stage("done")])

    async def start(engine, n):
        tenant.set(n)
        return (await engine.start(flow)).fields["tenant"]

    async def main():
        async with AsyncEngine(url, [flow]) as engine:
            assert await asyncio.gather(*(start(engine, n) for n in range(40))) == list(range(40))

    asyncio.run(main())


def test_a_postgres_key_that_is_locked_holds_up_only_its_own_start(direct_url):
    async def main():
        async with AsyncEngine(direct_url, [review]) as engine:
            await engine.start(review)
            async with await psycopg.AsyncConnection.connect(address(direct_url)) as holder:
                held = await engine.start(review, key=5, connection=holder)
                calls = {n: asyncio.create_task(engine.start(review, key=n)) for n in range(10)}
                await asyncio.wait_for(asyncio.gather(*(call for n, call in calls.items() if n != 5)), 20)
                assert not calls[5].done()
            assert (await calls[5]).id == held.id

    asyncio.run(main())


@pytest.mark.parametrize("keyed", [False, True])
def test_a_postgres_start_that_abandons_its_shared_commit_fails_no_other(direct_url, keyed):
    """Cancelled again and again, as anyio does it, the driver leaves while the server is still committing."""
    schema = schema_of(direct_url)
    slow_commits = f"""
        create function {schema}.dawdle() returns trigger language plpgsql as $$ begin
            while new.fields like '%driver%' and clock_timestamp() < now() + '0.5s' loop
                begin perform pg_sleep(0.1); exception when query_canceled then null; end;
            end loop;
            return null;
        end $$;
        create constraint trigger dawdle after insert on {schema}.instances deferrable initially deferred
        for each row execute function {schema}.dawdle()
    """
    committing = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and query = 'commit'"

    async def main():
        async with AsyncEngine(direct_url, [order]) as engine:
            await engine.start(order)
            sql(direct_url, slow_commits)
            notes = ["ahead", "driver", "one", "two"]
            calls = [asyncio.create_task(engine.start(order, {"note": n}, key=n if keyed else None)) for n in notes]
            await asyncio.to_thread(eventually, lambda: sql(direct_url, committing))
            while calls[1].cancel():
                await asyncio.sleep(0)
            assert [(await call).fields["note"] for call in calls[2:]] == notes[2:]
            stored = [one.fields["note"] for one in await engine.list()]
            assert [stored.count(note) for note in notes[2:]] == [1, 1]

    asyncio.run(main())


@pytest.mark.parametrize("victim", [1, 2], ids=["driver", "passenger"])
def test_a_postgres_start_cancelled_at_any_await_costs_the_others_nothing(postgres_url, victim):
    async def main():
        async with AsyncEngine(postgres_url, [order]) as engine:
            await engine.start(order)
            for turns in range(0, 400, 5):
                notes = [f"{turns}-{n}" for n in range(5)]
                calls = [asyncio.create_task(engine.start(order, {"note": note})) for note in notes]
                for _ in range(turns):
                    await asyncio.sleep(0)
                calls[victim].cancel()
                await asyncio.wait(calls)
                stored = [one.fields["note"] for one in await engine.list(newest_first=True, limit=10)]
                for note, call in zip(notes, calls, strict=True):
                    assert stored.count(note) in ((0, 1) if call.cancelled() else (1,))
                    assert call.cancelled() or call.result().fields["note"] == note

    asyncio.run(main())
