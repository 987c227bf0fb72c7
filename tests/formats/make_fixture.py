"""Writes the latest format's fixtures, for both databases: `python -m tests.formats.make_fixture`.

A fixture is what a release left in a database, with instances in every kind of state, each under a key that says which.
Those of a format that has been released are never made again: every later release must still run them.
Until then, make them again whenever the migration is amended.
"""

import sqlite3
import tempfile
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from psycopg.sql import quote

from stagework import Actor, Engine, RetryLater
from stagework.testing import ManualClock
from tests.formats.workflows import DOCUMENTS, WORKFLOWS, Order, article, edition, order
from tests.support.postgres import Cluster

FOLDER = Path(__file__).parent / "fixtures"
SCHEMA = "fixture_schema"
START = datetime(2030, 1, 1, tzinfo=UTC)  # the fixture is taken two hours later


def misbehave(data):
    faults = {"backing-off": OSError("Try later."), "incident": ValueError("No card."), "lost": RetryLater("1d")}
    if data.mode in faults:
        raise faults[data.mode]


def hold(stack, url, now, key):
    """Start an instance whose handler is still running when the fixture is taken, on a clock that has stopped."""
    begun, go = threading.Event(), threading.Event()

    def wait(data):
        begun.set()
        go.wait()

    engine = stack.enter_context(Engine(url, [order], {"order.charge": wait}, clock=ManualClock(now)))
    engine.start(order, Order(key), key=key)
    thread = threading.Thread(target=engine.run_due)
    thread.start()
    stack.callback(thread.join)
    stack.callback(go.set)
    begun.wait()


def populate(stack, url):
    clock, ann = ManualClock(START), Actor("ann", roles=["editor"])
    engine = stack.enter_context(Engine(url, WORKFLOWS, {"order.charge": misbehave}, DOCUMENTS, clock))

    hold(stack, url, clock.now(), "lost")
    for key in "backing-off", "incident", "timers", "completed", "aborted":
        engine.start(order, Order(key), key=key, context={"shop": 7})
    engine.run_due()
    engine.fire(engine.find(order, "completed"), "sign", actor=ann, idempotency_key="signed-once")
    engine.abort(engine.find(order, "aborted"), "Cancelled by phone")
    engine.send(engine.find(order, "backing-off"), "sign", actor=ann, ttl="30d")
    clock.jump("2h")
    engine.run_due()
    hold(stack, url, clock.now(), "running")
    engine.start(order, Order("queued"), key="queued")

    for key in "undoable", "review":
        engine.fire(
            engine.start(article, {"headline": "Draft", "page": {"type": "page", "id": key}}, key=key), "submit"
        )
    review = engine.find(article, "review").id
    engine.edit(review, {"mood": "calm", "typos": 3})
    engine.fire(review, "agree", actor=ann)
    engine.claim(review, activity="proof", actor=Actor("cy"))
    engine.fire(engine.start(article, {"headline": "Stop press " * 800}, key="effect"), "rush")
    parent = engine.start(edition, key="parent", actor=ann)
    engine.fire(engine.list(parent=parent)[0], "rush")
    engine.feed("now")  # which leaves no row whose position came from a sequence
    return engine


def sqlite_script():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        engine = populate(stack, f"sqlite:///{folder}/fixture.db")
        with closing(sqlite3.connect(f"{folder}/fixture.db")) as connection:
            return engine.status().format, "".join(f"{statement}\n" for statement in connection.iterdump())


def postgres_script():
    """Without pg_dump, whose output only psql reads, and only that of some versions."""
    with Cluster(durable=False) as cluster, ExitStack() as stack:
        engine = populate(stack, f"{cluster.url}?schema={SCHEMA}")
        with psycopg.connect(cluster.url) as connection:
            unfilled = "tablename not in ('format', 'feed_state')"  # the migrations give those their rows
            listing = f"select tablename from pg_tables where schemaname = %s and {unfilled} order by 1"
            inserts = [
                f"insert into {SCHEMA}.{table} values ({','.join(quote(value, connection) for value in row)});\n"
                for (table,) in connection.execute(listing, [SCHEMA]).fetchall()
                for row in connection.execute(f"select * from {SCHEMA}.{table}").fetchall()
            ]
        return engine.status().format, engine.upgrade_sql() + "".join(inserts)


if __name__ == "__main__":
    for database, make in {"sqlite": sqlite_script, "postgres": postgres_script}.items():
        number, script = make()
        script = script.replace(f"{FOLDER.parents[2]}/", "")  # stored tracebacks name files
        path = FOLDER / f"{number:03}.{database}.sql"
        path.write_text(f"-- Made by tests/formats/make_fixture.py.\n{script}", encoding="utf-8", newline="\n")
        print(path)
