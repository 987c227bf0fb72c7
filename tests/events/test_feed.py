"""The feed has one order, and a reader misses nothing."""

import random
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    Engine,
    Forbidden,
    InvalidInput,
    Spawn,
    Stage,
    Subscription,
    Transition,
    Workflow,
)
from tests.events.kit import ANN, assert_whole_and_in_order, closed, keys, read_on, ticket
from tests.support import postgres
from tests.upkeep.tables import connect, dump, is_sqlite, mentions, prefix, schema_of


@pytest.mark.all_variants
def test_it_gives_every_event_with_its_instance_and_a_cursor_to_go_on_from(make_engine):
    engine = make_engine(ticket)
    empty = engine.feed()
    first = closed(engine)
    page = engine.feed(empty.next)
    assert [(one.instance, one.workflow, one.cause) for one in page] == [
        (first, "ticket", c) for c in ("start", "action")
    ]
    assert page[1].actor.id == "ann" and page[1].to_dict()["instance"] == first
    assert engine.feed(page[0].cursor) == page[1:]
    assert engine.feed(page.next) == [] and engine.feed(limit=0) == []
    engine.start_many(ticket, [{}] * 120)
    now = engine.feed("now")
    last = closed(engine)
    assert now == [] and keys(engine.feed(now.next)) == [(last, 1), (last, 2)]
    events, _ = read_on(engine)
    assert events == engine.feed(limit=None)
    assert_whole_and_in_order(engine, events)


@pytest.mark.parametrize("after", ["", "7", 7, "1-2-3", "f" * 16 + "-0", "1-1\n"])
def test_a_bad_cursor_is_refused(sqlite_url, after):
    with Engine(sqlite_url) as engine, pytest.raises(InvalidInput):
        engine.feed(after)


@pytest.fixture(params=["direct", "pooled"])
def any_postgres(request, postgres_url):
    if request.param == "direct":
        return postgres_url
    return f"{request.getfixturevalue('pgbouncer')}?schema={schema_of(postgres_url)}"


def test_an_open_transaction_stops_nobody_and_its_events_come_when_it_commits(any_postgres):
    with Engine(any_postgres, [ticket]) as engine:
        engine.feed()
        before = closed(engine)
        with connect(any_postgres) as slow:
            late = closed(engine, connection=slow)
            early = closed(engine)
            page = engine.feed(connection=slow)
            assert page == engine.feed()
            assert keys(page) == [(before, 1), (before, 2), (early, 1), (early, 2)]
        assert keys(engine.feed(page.next)) == [(late, 1), (late, 2)]


def test_a_cursor_from_a_transaction_that_is_rolled_back_skips_nothing(url):
    with Engine(url, [ticket]) as engine:
        closed(engine)
        with connect(url) as connection:
            closed(engine, connection=connection)
            cursor = engine.feed(connection=connection).next
            connection.rollback()
        time.sleep(0.002)
        kept = closed(engine)
        assert keys(engine.feed(cursor)) == [(kept, 1), (kept, 2)]


def test_readers_agree_and_miss_nothing_among_many_slow_writers(url):
    def write(seed):
        chance = random.Random(seed)
        for n in range(12):
            with connect(url) as connection:
                engine.edit(chance.choice(ids), {"count": seed * 100 + n}, connection=connection)
                engine.start(ticket, connection=connection)
                time.sleep(chance.random() * 0.005)
                if chance.random() < 0.3:
                    connection.rollback()

    def follow():
        events, cursor = [], None
        while True:
            is_last = all(writer.done() for writer in writers)
            more, cursor = read_on(engine, cursor)
            events += more
            if is_last:
                return events

    with Engine(url, [ticket]) as engine, ThreadPoolExecutor(8) as pool:
        ids = [engine.start(ticket).id for _ in range(4)]
        writers = [pool.submit(write, seed) for seed in range(5)]
        readers = [pool.submit(follow) for _ in range(2)]
        for writer in writers:
            writer.result()
        assert readers[0].result() == readers[1].result() == engine.feed()
        assert_whole_and_in_order(engine, readers[0].result())


@pytest.mark.all_variants
def test_cursors_hold_across_prune_which_takes_the_feeds_rows(make_engine, url, clock):
    engine = make_engine(ticket)
    ids = [one.id for one in engine.start_many(ticket, [{}] * 6)]
    engine.fire_many(ids[:2] + ids[3:4], "close", actor=ANN)
    cursor, end = engine.feed(limit=3).next, engine.feed().next
    clock.jump("2d")
    assert engine.prune("1d") == 3
    assert keys(engine.feed(cursor, limit=2)) == [(ids[4], 1), (ids[5], 1)]
    assert mentions(url, ids[0]) == set()
    engine.fire_many([ids[2], *ids[4:]], "close", actor=ANN)
    assert engine.prune(clock.now().replace(year=2040)) == 3
    assert len(dump(url)["feed"]) == 1
    new = engine.start(ticket).id
    assert keys(engine.feed(end)) == keys(engine.feed()) == [(new, 1)]


@pytest.mark.all_variants
def test_an_erasure_leaves_who_when_and_why_and_nothing_else(make_engine, url, clock):
    actions = [Action("file", when=True, spawn=Spawn(ticket, for_each="[1]")), Action("close", status="done")]
    opening = Stage("open", activities=[Activity("tickets", actions=actions)], transitions=[Transition("closed")])
    folder = Workflow("folder", stages=[opening, Stage("closed")])
    engine = make_engine(folder)
    parent = engine.start(folder, key="a secret")
    [child] = engine.list(parent=parent)
    cursor = engine.feed().next
    clock.jump("1h")
    engine.erase(parent.id, actor=ANN, reason="She asked")
    entries = engine.feed()
    assert entries == engine.feed(cursor)
    assert [(one.instance, one.workflow) for one in entries] == [(parent.id, "folder"), (child.id, "ticket")]
    assert {(one.cause, one.actor.id, one.at, one.reason) for one in entries} == {
        ("erase", "ann", clock.now(), "She asked")
    }
    assert mentions(url, "a secret") == set()


def test_a_reader_that_is_ahead_of_a_restored_backup_misses_nothing_new(url):
    with Engine(url, [ticket]) as engine:
        closed(engine)
        engine.feed()
        kept = len(dump(url)["feed"])
        for _ in range(3):
            closed(engine)
        cursor = engine.feed().next
        with connect(url) as connection:
            table = f"{prefix(url)}feed"
            connection.execute(
                f"delete from {table} where position not in (select position from {table} order by 1 limit {kept})"
            )
        time.sleep(0.01)
        new = closed(engine)
        assert keys(engine.feed(cursor)) == [(new, 1), (new, 2)]


def test_cursors_and_subscriptions_go_on_in_a_copy_made_from_a_dump(url, tmp_path, postgres_server):
    got = []
    options = {"workflows": [ticket], "subscriptions": [Subscription("all", run=got.append)]}
    with Engine(url, **options) as engine:
        closed(engine)
        engine.run_due()
        cursor = engine.feed().next
        unread = closed(engine)

    def check(copy):
        with Engine(copy, **options) as engine:
            new = closed(engine)
            assert keys(engine.feed(cursor)) == [(unread, 1), (unread, 2), (new, 1), (new, 2)]
            engine.run_due()
            assert got == engine.feed()

    if is_sqlite(url):
        with connect(url) as source, closing(sqlite3.connect(tmp_path / "copy.db")) as target:
            target.executescript("\n".join(source.iterdump()))
        return check(tmp_path / "copy.db")
    script = subprocess.check_output([postgres.find("pg_dump"), "-O", "-n", schema_of(url), postgres_server])
    with postgres.Cluster(durable=False) as other:
        subprocess.run([postgres.find("psql"), "-qv", "ON_ERROR_STOP=1", other.url], input=script, check=True)
        return check(f"{other.url}?schema={schema_of(url)}")


@pytest.mark.all_variants
def test_an_actor_reads_only_what_they_see_and_a_tenant_only_its_own(make_engine):
    engine = make_engine(ticket)
    bob, acme = Actor("bob"), Actor("op", ["operator"], tenant="acme")
    engine.start_many(ticket, [{}] * 30)
    own = [engine.start(ticket, actor=bob, context={"token": "t"}).id for _ in range(3)]
    theirs, gone = (engine.start(ticket, tenant="acme").id for _ in range(2))
    engine.erase(gone)
    engine.erase(own.pop())
    first = engine.feed(limit=1, actor=bob)
    rest = engine.feed(first.next, actor=bob)
    assert [(one.instance, one.input) for one in first + rest] == [(id, {}) for id in own]
    assert (first.more, rest.more) == (True, False)
    assert keys(engine.feed(actor=acme)) == [(theirs, 1), (gone, 2)]
    assert {one.tenant for one in engine.feed(actor=Actor("op", ["operator"]))} == {None}
    for actor in bob, acme:
        with pytest.raises(Forbidden):
            engine.drop_subscription("any", actor=actor)
