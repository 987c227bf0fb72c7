import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest

from stagework import Action, Engine, InvalidInput, Stage, StoreError, Workflow
from tests.formats.test_fixtures import load
from tests.support.postgres import find
from tests.upkeep.tables import connect, dump, is_sqlite, prefix, server_of

flow = Workflow("flow", stages=[Stage("a", actions=[Action("go", to="b")]), Stage("b")])


@pytest.mark.all_variants
def test_upgrade_makes_the_tables_that_an_engine_may_not(make_engine):
    engine = make_engine(flow, create_tables=False)
    with pytest.raises(StoreError, match="stagework db upgrade"):
        engine.start(flow)
    before, latest = engine.upgrade()
    assert (before, engine.upgrade()) == (0, (latest, latest))
    assert engine.fire(engine.start(flow), "go").stage == "b"


@pytest.mark.all_variants
def test_the_script_applied_by_hand_gives_a_database_that_opens(make_engine, url, tmp_path):
    engine = make_engine(flow, create_tables=False)
    script = engine.upgrade_sql()
    if is_sqlite(url):
        assert list(tmp_path.iterdir()) == []
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        psql = [find("psql"), "-qX", "-v", "ON_ERROR_STOP=1", server_of(url)]
        subprocess.run(psql, input=script, text=True, check=True)
    assert engine.fire(engine.start(flow), "go").stage == "b"
    assert "insert" not in engine.upgrade_sql(engine.status().format)
    with pytest.raises(InvalidInput):
        engine.upgrade_sql(999)


@pytest.mark.all_variants
def test_a_newer_format_is_refused_and_left_alone(make_engine, url):
    one = make_engine(flow).start(flow)
    with connect(url) as connection:
        connection.execute(f"insert into {prefix(url)}format values (999)")
    stored, engine = dump(url), make_engine(flow)
    for call in engine.upgrade, engine.check, engine.run_due, lambda: engine.get(one.id), lambda: engine.start(flow):
        with pytest.raises(StoreError, match=r"has format 999.*Upgrade Stagework") as refusal:
            call()
        assert refusal.value.code == "newer-format"
    assert dump(url) == stored


def test_an_upgrade_rewrites_no_row_and_keeps_the_views(url):
    load(url, 1)

    def observe():
        with connect(url) as connection:
            place = "rowid" if is_sqlite(url) else "ctid::text, xmin::text"
            return [
                connection.execute(f"select {columns} from {prefix(url)}{table} order by 1, 2").fetchall()
                for table, columns in [
                    ("instances", f"id, state, {place}"),
                    ("events", f"instance, seq, detail, {place}"),
                    ("instance_view", "id, stage, started_at, fields"),
                    ("event_view", "instance, seq, actor, detail"),
                ]
            ]

    before = observe()
    with Engine(url) as engine:
        assert engine.upgrade()[0] == 1
    assert all(before) and observe() == before


def test_an_upgrade_takes_away_the_column_that_the_first_release_reads_and_writes_with_every_instance(url):
    load(url, 1)
    with Engine(url) as engine:
        engine.upgrade()
    with connect(url) as connection, pytest.raises((sqlite3.OperationalError, psycopg.errors.UndefinedColumn)):
        connection.execute(f"select i.serial from {prefix(url)}instances as i")


def test_an_applications_broken_sqlite_view_does_not_stop_an_upgrade(sqlite_url):
    load(sqlite_url, 1)
    with connect(sqlite_url) as connection:
        connection.execute("create view stale as select * from dropped_long_ago")
    with Engine(sqlite_url, [flow]) as engine:
        assert engine.fire(engine.start(flow), "go").stage == "b"


def test_an_upgraded_file_passes_sqlites_own_check(sqlite_url):
    load(sqlite_url, 1)
    with Engine(sqlite_url, [flow]) as engine:
        engine.fire(engine.start(flow), "go")
        engine.run_due()
    with connect(sqlite_url) as connection:
        assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
