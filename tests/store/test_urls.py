import traceback

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, create_engine, make_url

from stagework import Engine, InvalidInput
from stagework.engine.location import url_of
from tests.store.shop import review


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "Name the database"),
        (None, "Name the database"),
        ("sqlite://shop.db", "three slashes"),
        ("sqlite:///shop.db?timout=5", "Did you mean 'timeout'"),
        ("sqlite:///shop.db?timeout=0", "whole number"),
        ("mysql://ada:hunter2@127.0.0.1/shop", "cannot use 'mysql'"),
        ("'postgresql://ada:hunter2@127.0.0.1/shop'", "no URL"),
        ("password=hunter2 host=127.0.0.1", "no URL"),
        ("postgresql://ada:my@hunter2@127.0.0.1/shop", "percent-encode"),
        ("postgresql://ada:my/hunter2@127.0.0.1/shop", "percent-encode"),
        ("postgresql://ada:my?hunter2@127.0.0.1/shop", "percent-encode"),
        ("postgresql://ada:my?a=hunter2@127.0.0.1/shop", "percent-encode"),
        ("postgresql://ada:hunter2%@127.0.0.1/shop", "percent-encode"),
        ("postgresql://ada:hunter2@127.0.0.1/shop?poolsize=3", "Did you mean 'pool_size'"),
        ("postgresql://ada:hunter2@127.0.0.1/shop?notify=no", "'on' or 'off'"),
        ("postgresql://ada:hunter2@127.0.0.1/shop?schema=a%22b", "lower-case letters"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        Engine(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_sqlalchemy_url_keeps_the_password_that_its_text_hides(tmp_path):
    assert url_of(make_url("postgresql+asyncpg://ada:hunter2@db/shop")) == "postgresql+asyncpg://ada:hunter2@db/shop"
    with Engine(make_url(f"sqlite+aiosqlite:///{tmp_path}/a.db"), [review]) as engine:
        started = engine.start(review)
    with Engine(tmp_path / "a.db") as engine:
        assert engine.get(started.id).stage == started.stage


def test_a_path_or_memory_is_a_database_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in "a b.db", tmp_path / "c.db", "sqlite+pysqlite:///d.db\n", "sqlite://", ":memory:":
        engine = Engine(url, [review])
        started = engine.start(review)
        engine.close()
        with engine:
            assert [one.id for one in engine.list()] == [started.id]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a b.db", "c.db", "d.db"]


@pytest.mark.parametrize("name", ["données.db", "José/a b.db", "50%25 off?.db", "a+b#c.db"])
def test_a_sqlalchemy_url_opens_the_file_that_sqlalchemy_opens(tmp_path, name):
    (tmp_path / "José").mkdir()
    url = URL.create("sqlite", database=str(tmp_path / name), query={"check_same_thread": "false", "timeout": "2.5"})
    database = create_engine(url)
    for location in url, str(url):
        with Engine(location, [review]) as engine, database.begin() as connection:
            engine.start(review, connection=connection)
    database.dispose()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]


def test_sqlalchemys_uris_and_memory_make_no_stray_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in "sqlite:///:memory:", "sqlite:///file:a?mode=memory&uri=true", "sqlite:///file:b.db?mode=rwc&uri=true":
        with Engine(make_url(url), [review]) as engine:
            engine.start(review)
    assert [path.name for path in tmp_path.iterdir()] == ["b.db"]


@pytest.mark.parametrize(
    ("driver", "query"),
    [
        ("psycopg", {"options": "-c application_name=a+b -c search_path=public", "prepare_threshold": "0"}),
        ("asyncpg", {"ssl": "prefer", "prepared_statement_cache_size": "0"}),
        ("pg8000", {"tcp_keepalive": "true"}),
    ],
)
def test_sqlalchemys_postgresql_options_are_understood(direct_url, tmp_path, driver, query):
    parts = conninfo_to_dict(direct_url.partition("?")[0])
    hosts = [f"{tmp_path}:5432", f"{parts['host']}:{parts.get('port', 5432)}"]  # nothing listens on the first
    query = query | {"host": hosts, "schema": direct_url.rpartition("=")[2]}
    password = parts.get("password", "correct horse/+@")
    url = URL.create(f"postgresql+{driver}", parts.get("user"), password, database=parts["dbname"], query=query)
    with Engine(url, [review]) as engine, Engine(direct_url) as other:
        engine.start(review)
        assert len(other.list()) == 1
