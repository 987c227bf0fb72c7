import sqlite3
import subprocess
from contextlib import closing

import pytest

from stagework import Action, InvalidInput, Stage, StoreError, Workflow
from tests.support.postgres import find
from tests.upkeep.tables import connect, dump, is_sqlite, prefix, server_of

flow = Workflow("flow", stages=[Stage("a", actions=[Action("go", to="b")]), Stage("b")])


def test_upgrade_makes_the_tables_that_an_engine_may_not(make_engine):
    engine = make_engine(flow, create_tables=False)
    with pytest.raises(StoreError, match="stagework db upgrade"):
        engine.start(flow)
    before, latest = engine.upgrade()
    assert (before, engine.upgrade()) == (0, (latest, latest))
    assert engine.fire(engine.start(flow), "go").stage == "b"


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
