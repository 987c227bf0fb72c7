import secrets

import pytest

from tests.store.shop import sql
from tests.support.django_app.fixtures import django_db  # noqa: F401


@pytest.fixture
def orders(url):
    """The name of an empty table of the application's, in the test's database."""
    name = f"orders_{secrets.token_hex(4)}"
    sql(url, f"create table {name} (reference text primary key)")
    yield name
    sql(url, f"drop table {name}")


@pytest.fixture
def direct_url(postgres_url, postgres_server):
    """`postgres_url`, but never through a pooler."""
    return f"{postgres_server.partition('?')[0]}?{postgres_url.partition('?')[2]}"
