"""Real databases for every test.

`url` gives an empty SQLite file, then an empty PostgreSQL schema. `make_engine` builds engines on it: an `Engine` on
SQLite, then an `AsyncEngine` on PostgreSQL. A test marked `all_variants` also gets the other two pairs, and so does
every test with `--all-variants`.

STAGEWORK_TEST_POSTGRES names a server to use instead of a throwaway one, and STAGEWORK_TEST_PGBOUNCER=1 sends every
PostgreSQL case through PgBouncer.
"""

import compileall
import gc
import os
import secrets
import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest

import stagework
from stagework import AsyncEngine, Engine
from stagework.core.instance.state import EMPTY
from stagework.testing import ManualClock
from tests.support import postgres
from tests.support.fronts import Awaited, Loop
from tests.support.schemas import ReusedSchema
from tests.support.scratch import in_memory

# Each call is written once for both engines, so a rule needs each database and each engine, but not each pair of them.
OTHER_PAIRS = [("sync", "postgres"), ("async", "sqlite")]
# The packages whose tests begin with no tables on PostgreSQL, as all tests do on SQLite. `no_tables` marks any other.
FIRST_USE = {"cli", "formats", "integrations", "store"}


def pytest_addoption(parser):
    parser.addoption("--all-variants", action="store_true", help="Run each engine on each database in every test.")
    parser.addoption("--other-variants", action="store_true", help="Run only the cases that a plain run leaves out.")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        pair = params.get("make_engine"), params.get("url")
        is_other = pair in OTHER_PAIRS and not item.get_closest_marker("all_variants")
        return is_other == config.getoption("--other-variants")

    if not config.getoption("--all-variants"):
        config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
        items[:] = filter(is_wanted, items)


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the processes to which the tests send it.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(config, "workerinput"):  # the process that started this xdist worker has done the rest
        return
    if folder := in_memory():
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", folder)  # where `tmp_path` is
    # Container images often set PYTHONDONTWRITEBYTECODE. Each process that a test starts would compile the package.
    compileall.compile_dir(Path(stagework.__file__).parent, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the compiled test modules for the next run, and never look for garbage among what importing them makes.

    One such search stops every thread for up to a second, which a test of a short lease cannot survive.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", False)
        gc.disable()
        try:
            return (yield)
        finally:
            gc.freeze()
            gc.set_threshold(20_000)  # with the default of 700, searches take a tenth of the tests' time
            gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("STAGEWORK_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped in this run: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def quick_subprocesses():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent / "support/startup"), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def no_state_is_changed_in_place():
    """All states share one empty dict, so a write into it would reach every instance."""
    yield
    written = EMPTY.copy()
    EMPTY.clear()
    assert not written, f"A state's dict was changed in place, and not replaced: {written}"


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a server, with no pooler in front of it."""
    if given := os.environ.get("STAGEWORK_TEST_POSTGRES"):
        yield given
    elif postgres.find("initdb"):
        with postgres.Cluster(durable=False) as cluster:
            yield cluster.url
    else:
        pytest.skip("Install PostgreSQL (apt-get install postgresql), or set STAGEWORK_TEST_POSTGRES to a URL.")


def bounced(server, connections):
    if not postgres.find("pgbouncer"):
        pytest.skip("Install PgBouncer (apt-get install pgbouncer).")
    with postgres.Bouncer(server, connections) as bouncer:
        yield bouncer.url


@pytest.fixture(scope="session")
def pgbouncer(postgres_server):
    """With two server connections, so that a test can look at all of them."""
    yield from bounced(postgres_server, 2)


@pytest.fixture(scope="session")
def large_pgbouncer(postgres_server):
    """With enough server connections for the tests that keep many transactions open at once."""
    yield from bounced(postgres_server, 30)


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.fixture(scope="session")
def reused_schema(postgres_server):
    with closing(ReusedSchema(postgres_server)) as schema:
        yield schema


@pytest.fixture
def postgres_url(request, postgres_server):
    is_bounced = os.environ.get("STAGEWORK_TEST_PGBOUNCER") and not request.node.get_closest_marker("no_pooler")
    server = request.getfixturevalue("large_pgbouncer") if is_bounced else postgres_server
    schema = f"test_{secrets.token_hex(6)}"
    is_first_use = request.path.parent.name in FIRST_USE or request.node.get_closest_marker("no_tables")
    if not is_first_use and not os.environ.get("STAGEWORK_TEST_POSTGRES"):
        request.getfixturevalue("reused_schema").prepare(schema)
    yield f"{server}{'&' if '?' in server else '?'}schema={schema}"
    if os.environ.get("STAGEWORK_TEST_POSTGRES"):
        with psycopg.connect(postgres_server, autocommit=True) as connection:
            connection.execute(f"drop schema if exists {schema} cascade")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture(scope="session")
def loop():
    return Loop()


@pytest.fixture(params=["sync", "async"])
def make_engine(request, url, clock, loop):
    """`make_engine(*workflows, **options)`, with the manual clock. Engines of one test share a database."""
    with ExitStack() as stack:

        def make(*workflows, **options):
            options.setdefault("clock", clock)
            if request.param == "sync":
                engine = Engine(url, workflows, **options)
            else:
                engine = Awaited(AsyncEngine(url, workflows, **options), loop)
            stack.callback(engine.close)
            return engine

        yield make


@pytest.fixture
def engine_of(clock):
    """Makes engines in memory, for the rules that no database affects."""
    with ExitStack() as stack:
        yield lambda *workflows, url="sqlite://", **more: stack.enter_context(
            Engine(url, workflows, clock=clock, **more)
        )
