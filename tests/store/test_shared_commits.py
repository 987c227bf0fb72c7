"""Single calls that arrive together share a commit, and each ends as it would have alone."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import psycopg
import pytest

from stagework import Action, Activity, Actor, AsyncEngine, Conflict, Engine, F, Field, Stage, Transition, Workflow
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
    """Cancelled again and again, as anyio does it, the leader leaves while the server is still committing."""
    schema = schema_of(direct_url)
    slow_commits = f"""
        create function {schema}.dawdle() returns trigger language plpgsql as $$ begin
            while new.fields like '%leader%' and clock_timestamp() < now() + '0.5s' loop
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
            notes = ["ahead", "leader", "one", "two"]
            calls = [asyncio.create_task(engine.start(order, {"note": n}, key=n if keyed else None)) for n in notes]
            await asyncio.to_thread(eventually, lambda: sql(direct_url, committing))
            while calls[1].cancel():
                await asyncio.sleep(0)
            assert [(await call).fields["note"] for call in calls[2:]] == notes[2:]
            stored = [one.fields["note"] for one in await engine.list()]
            assert [stored.count(note) for note in notes[2:]] == [1, 1]

    asyncio.run(main())


@pytest.mark.parametrize("victim", [1, 2], ids=["leader", "follower"])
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


counter = Workflow(
    "counter",
    fields=[Field("n", type=int, initial_value=0), Field("tenant", type=int)],
    stages=[
        Stage(
            "open",
            actions=[
                Action("count", set={"n": F.n + 1}),
                Action("stamp", run=lambda data: {"tenant": tenant.get()}),
                Action("close", to="closed"),
            ],
        ),
        Stage("closed"),
    ],
)


def test_calls_of_every_kind_share_commits_and_each_gets_its_own_outcome(url):
    async def main():
        async with AsyncEngine(url, [counter]) as engine:
            hot, once, closed, *rest = await engine.start_many(counter, [{}] * 43)
            await engine.abort(closed)
            calls = [engine.fire(hot.id, "count") for _ in range(40)]
            calls += [engine.fire(once.id, "count", idempotency_key="k") for _ in range(10)]
            calls += [engine.fire(closed.id, "count"), engine.start(counter), *map(engine.abort, rest)]
            *counted, refused, new = (outcomes := await asyncio.gather(*calls, return_exceptions=True))[:52]
            assert sorted(one.fields["n"] for one in counted[:40]) == list(range(1, 41))
            assert {one.fields["n"] for one in counted[40:]} == {1}
            assert (refused.code, refused.instance, new.stage) == ("finished", closed.id, "open")
            assert {one.status for one in outcomes[52:]} == {"aborted"}
            assert len({one.updated_at for one in outcomes[52:]}) < 40
            assert [event.seq for event in await engine.history(hot.id)] == list(range(1, 42))

    asyncio.run(main())


def test_an_actions_code_runs_once_in_its_own_callers_context(url):
    async def stamp(engine, id, n):
        tenant.set(n)
        return (await engine.fire(id, "stamp")).fields["tenant"]

    async def main():
        async with AsyncEngine(url, [counter]) as engine:
            ids = [one.id for one in await engine.start_many(counter, [{}] * 30)]
            await asyncio.gather(*(engine.fire(id, "count") for id in ids))
            calls = [call for n, id in enumerate(ids) for call in (engine.fire(id, "count"), stamp(engine, id, n))]
            assert (await asyncio.gather(*calls))[1::2] == list(range(30))
            assert {one.fields["n"] for one in await engine.list()} == {2}

    asyncio.run(main())


def test_a_postgres_instance_that_is_locked_holds_up_only_the_calls_on_it(direct_url):
    async def main():
        async with AsyncEngine(direct_url, [counter]) as engine:
            held, *rest = await engine.start_many(counter, [{}] * 10)
            async with await psycopg.AsyncConnection.connect(address(direct_url)) as holder:
                await engine.fire(held.id, "count", connection=holder)
                first, waiting, *others = (
                    asyncio.create_task(engine.fire(one.id, "count")) for one in (rest[0], held, *rest[1:])
                )
                await asyncio.wait_for(asyncio.gather(first, *others), 20)
                assert not waiting.done()
            assert (await waiting).fields["n"] == 2

    asyncio.run(main())


@pytest.mark.all_variants
def test_a_single_starts_key_is_not_that_of_a_row_in_a_bulk_start(make_engine):
    engine = make_engine(review)
    [row] = engine.start_many(review, [{}], idempotency_key="q")
    single = engine.start(review, idempotency_key="q/0")
    assert single.id != row.id
    assert engine.start_many(review, [{}], idempotency_key="q") == [row]
    assert engine.start(review, idempotency_key="q/0") == single
