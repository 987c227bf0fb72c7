"""SQLite's files and its one write lock."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from stagework import Action, Engine, Field, Stage, StoreError, Workflow
from stagework.store.sqlite import connections
from tests.store.shop import Children, address, order, review, sql, with_options


def refusals(path, **options):
    """What a read and a write say."""
    with Engine(path, [review], **options) as engine:
        for call in engine.list, lambda: engine.start(review):
            with pytest.raises(StoreError) as caught:
                call()
            yield caught.value


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("name", "options", "code", "message"),
    [
        ("letter.txt", {}, "not-a-database", "is not a SQLite database"),
        ("folder", {}, "not-a-database", "is a folder"),
        ("missing/new.db", {}, "store-unavailable", "Check that its folder exists"),
        ("newer.db", {}, "newer-format", "has format 999"),
        ("new.db", {"create_tables": False}, "needs-upgrade", "stagework db upgrade"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_as_it_is(tmp_path, name, options, code, message):
    (tmp_path / "letter.txt").write_text("Dear reader,\n" * 100)
    (tmp_path / "folder").mkdir()
    sql(f"sqlite:///{tmp_path}/newer.db", "create table stagework_format as select 999 as version")
    before = contents(tmp_path)
    for error in refusals(tmp_path / name, **options):
        assert error.code == code and message in str(error) and name in str(error)
    assert contents(tmp_path) == before


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_read_only_file_can_be_read_and_says_why_it_cannot_be_written():
    def child(number):
        if os.geteuid() == 0:  # whom no permission stops
            os.seteuid(65534)
        with Engine(path, [review]) as engine, pytest.raises(StoreError, match="is read-only"):
            assert len(engine.list()) == 1
            engine.start(review)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shop.db")
        with Engine(path, [review]) as engine:
            engine.start(review)
        path.parent.chmod(0o777)
        path.chmod(0o444)
        before = path.read_bytes()
        Children(1, child).results()
        assert path.read_bytes() == before


def test_the_applications_file_is_shared_and_commits_are_synced(sqlite_url):
    for statement in "create table instances as select 'theirs'", "pragma user_version = 7":
        sql(sqlite_url, statement)
    seen = []

    def pay(data, ctx):
        seen.extend(ctx.connection.execute(f"pragma {name}").fetchone()[0] for name in ("synchronous", "foreign_keys"))

    with Engine(sqlite_url, [order], {"order.unpaid.pay": pay}) as engine:
        one = engine.start(order)
        engine.run_due()
        engine.fire(one.id, "pay")
    assert seen == [2, 1]
    assert [sql(sqlite_url, f"pragma {name}") for name in ("journal_mode", "user_version")] == [["wal"], [7]]
    others = "select name from sqlite_master where name not like '%stagework_%'"
    assert sql(sqlite_url, others) + sql(sqlite_url, "select * from instances") == ["instances", "theirs"]


def test_forgetting_the_connection_that_holds_the_lock_is_explained(sqlite_url, caplog, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE", 0.1)
    engine = Engine(with_options(sqlite_url, "timeout=1"), [review])
    with engine, closing(sqlite3.connect(address(sqlite_url))) as connection:
        engine.start(review)
        engine.start(review, connection=connection)
        with pytest.raises(StoreError, match="pass it as `connection=`"):
            engine.start(review)
        assert "pass it as `connection=`" in caplog.text
        connection.commit()
        assert engine.counts(review) == {"open": 2}


def test_a_transaction_that_read_too_early_is_told_what_to_do(sqlite_url):
    with Engine(sqlite_url, [review]) as engine, closing(sqlite3.connect(address(sqlite_url))) as connection:
        engine.start(review)
        connection.execute("begin")
        engine.list(connection=connection)
        engine.start(review)
        with pytest.raises(StoreError, match="BEGIN IMMEDIATE"):
            engine.start(review, connection=connection)
        assert connection.in_transaction


def test_an_idle_poll_needs_no_write_lock(sqlite_url):
    engine = Engine(with_options(sqlite_url, "timeout=1"), [review])
    with engine, closing(sqlite3.connect(address(sqlite_url))) as holder:
        engine.start(review)
        holder.execute("begin immediate")
        assert (engine.run_due(), engine.next_due()) == (0, None)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_the_log_stays_short_under_writers_that_never_pause(sqlite_url):
    log, row = Path(address(sqlite_url) + "-wal"), {"text": "x" * 100_000}
    stages = [Stage("open", actions=[Action("close", to="closed")]), Stage("closed")]
    notes = Workflow("notes", fields=[Field("text", type="string")], stages=stages)

    def write(number):
        with Engine(sqlite_url, [notes]) as engine:
            return max(engine.start_many(notes, [row] * 5) and log.stat().st_size for _ in range(40))

    with Engine(sqlite_url, [notes]) as engine:
        engine.start(notes)
        longest = max(Children(3, write).results())
        assert engine.counts(notes) == {"open": 601}
    assert longest < 40 << 20  # of the 120 MB written
