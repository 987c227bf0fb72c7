import pytest

from tests.sagas.kit import Log


@pytest.fixture
def log():
    return Log()
