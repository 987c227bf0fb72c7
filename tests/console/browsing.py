"""Headless Chromium, and a console for it that is mounted beneath a path of another application."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from stagework.web import create_app
from tests.console.sample import PEOPLE
from tests.web.servers import running

DESKTOP, PHONE = {"width": 1360, "height": 860}, {"width": 375, "height": 740}
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


@contextmanager
def mounted(engine, **options):
    """The console's address. The cookie `who` stands in for the application's own sign-in."""
    console = create_app(engine, lambda request: PEOPLE.get(request.cookies.get("who")), **options)
    with running(Starlette(routes=[Mount("/back/office", console)])) as origin:
        yield f"{origin}/back/office"
