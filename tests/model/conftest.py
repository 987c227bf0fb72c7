from contextlib import ExitStack

import pytest

from stagework import Engine


@pytest.fixture
def local(sqlite_url, clock):
    """Like `make_engine`, for rules that neither the database nor the kind of engine has a part in."""
    with ExitStack() as stack:
        yield lambda *workflows, **options: stack.enter_context(Engine(sqlite_url, workflows, clock=clock, **options))
