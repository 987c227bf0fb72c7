"""Headless Chromium, and a console for it that is mounted beneath a path of another application."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from stagework.web import create_app
from tests.console.sample import PEOPLE
from tests.web.servers import running

DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 375, "height": 740}
AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


def find_chromium():
    """The headless shell comes first, because it loads a page in half the time."""
    names = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


class Site:
    """A loopback server whose application can be changed, so that one browser tab serves many tests."""

    app = origin = None

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            await self.app(scope, receive, send)

    @property
    def home(self):
        return f"{self.origin}/back/office/"

    def mount(self, engine, people=PEOPLE, **options):
        """The cookie `who` stands in for the application's own sign-in."""
        console = create_app(engine, lambda request: people.get(request.cookies.get("who")), **options)
        self.app = Starlette(routes=[Mount("/back/office", console)])

    def open_tab(self, browser, **options):
        return browser.new_page(
            **{"viewport": DESKTOP, "timezone_id": "UTC", "locale": "en-GB", "base_url": self.home} | options
        )

    def visit(self, page, who, path):
        page.context.add_cookies([{"name": "who", "value": who, "url": self.origin}])
        return page.goto(self.home + path.removeprefix("/"))


@contextmanager
def serving():
    site = Site()
    with running(site) as site.origin:
        yield site


def press(within, name):
    """Click a button or link, and wait for the page that it leads to."""
    target = within.get_by_role("button", name=name).or_(within.get_by_role("link", name=name))
    with target.page.expect_navigation():
        target.click()


def refresh(page):
    """Has the page bring itself up to date now, and not in a few seconds."""
    page.evaluate("() => { lastPointed = 0; return refresh(); }")


def text(page, selector="main"):
    return " ".join(" ".join(page.locator(selector).all_inner_texts()).split())
