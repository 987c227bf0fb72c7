from contextlib import ExitStack

import pytest

from stagework import Engine
from tests.sagas.kit import Log


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def engine_of(clock):
    """Makes engines in memory, for the rules that no database affects."""
    with ExitStack() as stack:
        yield lambda *workflows, url="sqlite://", **more: stack.enter_context(
            Engine(url, workflows, clock=clock, **more)
        )
