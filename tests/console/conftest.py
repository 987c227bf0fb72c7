"""One browser for the session. Every test also checks that its pages kept to their origin and raised no error."""

from contextlib import ExitStack

import pytest

from stagework import Engine
from stagework.testing import ManualClock
from tests.console import sample
from tests.console.browsing import DESKTOP, chromium, find_chromium, serving


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running in this thread, so it must end before other packages' tests begin."""
    if not find_chromium():
        pytest.skip("Install Chromium (apt-get install chromium-headless-shell).")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def site():
    with serving() as site:
        yield site


@pytest.fixture(scope="package")
def tab(browser, site):
    """A new tab costs as much as ten pages."""
    return site.open_tab(browser)


@pytest.fixture
def clock():
    return ManualClock(sample.MONDAY)


@pytest.fixture
def supplier():
    return sample.Supplier()


@pytest.fixture
def engine(sqlite_url, supplier, clock):
    with Engine(sqlite_url, [sample.purchases(supplier), sample.contracts, sample.every_kind], clock=clock) as engine:
        yield engine


@pytest.fixture
def open_as(browser, site, tab, engine):
    """`open_as(who, path)` shows a page in the shared tab; with options for the browser, in a tab of its own."""
    faults = []
    watchers = {
        "request": lambda request: request.url.startswith(f"{site.origin}/") or faults.append(request.url),
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Content Security Policy" in line.text and faults.append(line.text),
    }

    def watched(page):
        for event, watcher in watchers.items():
            page.on(event, watcher)
            stack.callback(page.remove_listener, event, watcher)
        return page

    def open_as(who, path="/", **options):
        page = watched(stack.enter_context(site.open_tab(browser, **options))) if options else tab
        site.visit(page, who, path)
        return page

    site.mount(engine)
    tab.set_viewport_size(DESKTOP)
    with ExitStack() as stack:
        watched(tab)
        yield open_as
    assert faults == []
