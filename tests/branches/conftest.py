from contextlib import ExitStack

import pytest

from stagework import Engine


@pytest.fixture
def on_sqlite(sqlite_url, clock):
    """Makes engines on one SQLite file, for the rules that no database or kind of engine affects."""
    with ExitStack() as stack:
        yield lambda *workflows, **options: stack.enter_context(Engine(sqlite_url, workflows, clock=clock, **options))
