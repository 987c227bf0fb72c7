"""SQLite's files and its one write lock."""

import asyncio
import os
import shutil
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy.ext.asyncio import create_async_engine

from stagework import AsyncEngine, Engine, StoreError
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


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere an idle worker polls.")
def test_an_idle_worker_is_woken_by_another_connections_commit(sqlite_url):
    written = threading.Event()
    with Engine(sqlite_url) as engine, closing(sqlite3.connect(address(sqlite_url), isolation_level=None)) as other:
        engine.upgrade()
        other.execute("create table notes (text)")
        with closing(engine._runtime.database.watch(written.set)) as watch:
            watch.changed()
            watch.pause(is_idle=True)
            while not written.wait(0.005):  # it begins to listen on a thread of its own
                other.execute("insert into notes values ('hello')")
            assert watch.changed()


def test_an_idle_poll_needs_no_write_lock(sqlite_url):
    engine = Engine(with_options(sqlite_url, "timeout=1"), [review])
    with engine, closing(sqlite3.connect(address(sqlite_url))) as holder:
        engine.start(review)
        holder.execute("begin immediate")
        assert (engine.run_due(), engine.next_due()) == (0, None)


@pytest.mark.parametrize("lost", ["", "-wal", "-shm"])
@pytest.mark.parametrize("replaced", [False, True])
def test_no_write_is_acknowledged_once_a_file_is_gone(tmp_path, lost, replaced):
    path = tmp_path / "shop.db"
    with Engine(path, [review]) as engine:
        engine.start(review)
        os.utime(tmp_path, (0, 0))  # as if the files had been there for long
        engine.start(review)
        file = tmp_path / f"shop.db{lost}"
        shutil.copy(file, tmp_path / "copy")
        file.unlink()
        if replaced:
            (tmp_path / "copy").rename(file)
        with pytest.raises(StoreError, match="deleted or replaced") as caught:
            engine.start(review)
        assert caught.value.code == "store-unavailable"


def test_a_replaced_file_is_refused_in_mid_call_and_on_a_callers_connection_until_the_engine_closes(tmp_path):
    path = tmp_path / "shop.db"

    def restore(data):
        for suffix in "-wal", "-shm":
            Path(f"{path}{suffix}").unlink()
        (tmp_path / "backup.db").replace(path)

    with Engine(path, [order], {"order.unpaid.pay": restore}) as engine:
        with closing(sqlite3.connect(path)) as connection:
            one = engine.start(order).id
            engine.run_due()
            connection.execute(f"vacuum into '{tmp_path}/backup.db'")
            for call in (
                lambda: engine.fire(one, "pay"),
                engine.list,
                lambda: engine.start(order, connection=connection),
            ):
                with pytest.raises(StoreError, match="deleted or replaced"):
                    call()
        engine.close()
        assert engine.fire(one, "cancel").stage == "cancelled"


class Autocommitting(sqlite3.Connection):
    """What `autocommit=True` gives, which Python has from 3.12."""

    def commit(self):
        pass

    rollback = commit


def test_a_start_on_aiosqlite_with_autocommit_is_committed(sqlite_url):
    async def story():
        options = {"autocommit": True} if sys.version_info >= (3, 12) else {"factory": Autocommitting}
        database = create_async_engine(sqlite_url.replace("sqlite", "sqlite+aiosqlite", 1), connect_args=options)
        async with AsyncEngine(sqlite_url, [review]) as engine:
            async with database.begin() as connection:
                await engine.start(review, connection=connection)
            await database.dispose()
            return await engine.counts(review)

    assert asyncio.run(story()) == {"open": 1}
