"""Choosing, replacing and downloading files, and commenting, in a browser."""

import pytest

from stagework import Engine, File
from tests.console.browsing import press, text
from tests.console.sample import PEOPLE
from tests.files.workflows import Claim, claims, content


@pytest.fixture
def engine(sqlite_url, clock):
    with Engine(sqlite_url, [claims], clock=clock) as engine:
        yield engine


def choose(page, label, *names):
    files = [{"name": name, "mimeType": "text/plain", "buffer": name.encode()} for name in names]
    page.get_by_label(label).set_input_files(files)


def test_files_are_chosen_kept_removed_and_downloaded(open_as, engine):
    page = open_as("employee", "/workflows/claims/start")
    choose(page, "Invoice", "<i>é.pdf")
    press(page, "Start")
    [claim] = engine.list()
    page = open_as("employee", f"/instances/{claim.id}/task")
    choose(page, "Receipts", "1.txt", "2.txt")
    press(page.locator("form"), "Attach")
    page = open_as("employee", f"/instances/{claim.id}/edit")
    page.get_by_label("Remove 1.txt").check()
    choose(page, "Receipts", "3.txt")
    press(page, "Save")
    data = engine.get(claim.id).data
    assert [content(engine, claim, one) for one in data.receipts] == [b"2.txt", b"3.txt"]
    assert data.invoice == File("<i>é.pdf", "<i>é.pdf".encode())
    page = open_as("employee", f"/instances/{claim.id}")
    for place, name in ("#details", "3.txt"), ("#history", "1.txt"):
        with page.expect_download() as download:
            page.locator(place).get_by_role("link", name=name).click()
        assert (download.value.suggested_filename, download.value.path().read_text()) == (name, name)


def test_a_comment_is_written_and_stays_text(open_as, engine):
    claim = engine.start(claims, Claim(File("a", b"a")), actor=PEOPLE["employee"])
    page = open_as("employee", f"/instances/{claim.id}")
    page.get_by_label("Add a comment").fill("  ")
    press(page.locator("#comments"), "Comment")
    assert page.get_by_role("alert").is_visible()
    page.get_by_label("Add a comment").fill("<script>alert(1)</script>\nThanks")
    press(page.locator("#comments"), "Comment")
    assert text(page, "#comments blockquote") == "<script>alert(1)</script> Thanks"
    assert engine.history(claim)[-1].reason == "<script>alert(1)</script>\nThanks"
