"""Import `django_db` into a test module, or its conftest.py."""

import pytest

from tests.support.django_app import use_database


@pytest.fixture
def django_db(url):
    with use_database(url) as connection:
        yield connection
