import traceback

import pytest
from sqlalchemy import make_url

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
