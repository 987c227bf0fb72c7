"""What a request can make the server read, hold and send."""

import asyncio
import html
import re
import tracemalloc

import pytest

from stagework import Actor, AsyncEngine, Engine
from stagework.engine import paging
from stagework.web import create_app
from tests.web.clients import PEOPLE, mounted

TEXT = "x" * 20_000


def post_in_chunks(app, path, chunks):
    """The status of the answer, and how many of the body's chunks the app took."""
    waiting, sent = list(chunks), []

    async def receive():
        return {"type": "http.request", "body": waiting.pop(0), "more_body": bool(waiting)}

    async def send(message):
        sent.append(message)

    headers = [(b"content-type", b"application/json")]
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": headers}
    asyncio.run(app(scope, receive, send))
    return sent[0]["status"], len(chunks) - len(waiting)


def test_a_strangers_body_is_not_read(sqlite_url):
    with Engine(sqlite_url) as engine:
        app, chunks = create_app(engine, lambda request: None), [b" " * 10_000] * 100
        assert post_in_chunks(app, "/api/instances", chunks) == (401, 0)
        assert post_in_chunks(app, "/instances/1/task", chunks) == (401, 0)
        assert post_in_chunks(app, "/login", chunks) == (413, 2)


def test_an_authenticator_can_read_the_body_within_the_limit(sqlite_url):
    async def by_signature(request):
        return Actor("hook") if b"signed" in await request.body() else None

    with Engine(sqlite_url) as engine:
        app = create_app(engine, by_signature, max_body=50)
        # The endpoint gets the body too, or it would not know which workflow is missing.
        assert post_in_chunks(app, "/api/instances", [b'{"workflow": ', b'"signed"}']) == (404, 2)
        assert post_in_chunks(app, "/api/instances", [b'{"workflow": ', b'"other"}']) == (401, 2)
        assert post_in_chunks(app, "/api/instances", [b" " * 30] * 9) == (413, 2)


@pytest.mark.parametrize("kind", [Engine, AsyncEngine])
def test_pages_end_at_a_size_and_still_reach_everything(url, kind, monkeypatch):
    monkeypatch.setattr(paging, "MAX_BYTES", 70_000)
    with mounted(url, kind=kind) as site:
        rows = [{"text": TEXT * size} for size in (1, 1, 0, 1, 1, 5, 0, 1, 1, 1, 1, 1)]  # one is larger than a page
        ids = [one.id for one in site.engine.start_many("values", rows, actor=PEOPLE["ann"])]
        for n in range(11):
            site.engine.edit(ids[0], {"text": f"{n}{TEXT}"})

        def collected(caller, path, name, **params):
            pages = list(caller.pages(path, limit=500, **params))
            assert len(pages) > 3
            assert all(len(page) == 1 or len(str(page)) < 75_000 for page in pages)
            return [item.get("instance", item)[name] for page in pages for item in page]

        for caller in site.ann, site.ops:
            assert collected(caller, "/instances", "id") == collected(caller, "/inbox", "id") == ids
            assert collected(caller, "/instances", "id", newest_first=True) == ids[::-1]
            history = f"/instances/{ids[0]}/history"
            assert collected(caller, history, "seq") == list(range(1, 13))
            assert collected(caller, history, "seq", newest_first=True) == list(range(12, 0, -1))

        def console_pages(path):
            while path:
                page = site.http.get(path, headers={"x-user": "ann"}).text
                yield page
                link = re.search(r'rel="next" href="/flows/v1([^"]*)"', page)
                path = link and html.unescape(link[1])

        for path, expected in ("/", ids), ("/instances", ids[::-1]):
            pages = list(console_pages(path))
            assert len(pages) > 3
            assert re.findall(r'class="cover" href="[^"]*/instances/(\w+)', "".join(pages)) == expected
        assert "".join(console_pages(f"/instances/{ids[0]}")).count("edited the details") == 11


def test_a_page_does_not_read_what_it_has_no_room_for(sqlite_url, monkeypatch):
    monkeypatch.setattr(paging, "MAX_BYTES", 200_000)
    with mounted(sqlite_url) as site:
        site.engine.start_many("values", [{"text": TEXT * 5}] * 150, actor=PEOPLE["ann"])  # 15 MB
        for path in "/instances", "/inbox":
            site.ann.get(path, limit=1)  # so that imports and connections are not counted
            tracemalloc.start()
            try:
                site.ann.get(path, limit=500)
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
            assert peak < 6_000_000, path
