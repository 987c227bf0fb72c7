"""The feed and `wait` over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from stagework import AsyncEngine, Engine
from tests.web.clients import mounted


@pytest.fixture(params=[Engine, AsyncEngine], ids=["sync", "async"])
def site(sqlite_url, request):
    with mounted(sqlite_url, kind=request.param) as site:
        yield site


def messages(lines):
    """The id and data of each server-sent event."""
    fields = {}
    for line in lines:
        if line:
            name, _, fields[name] = line.partition(": ")
        elif "data" in fields:
            yield fields["id"], json.loads(fields.pop("data"))


def test_pages_show_each_caller_their_own(site):
    anns, bobs = site.ann.start(), site.bob.start()
    first = site.ops.get("/feed", limit=1)
    rest = site.ops.get("/feed", after=first["next"])
    assert [one["instance"] for one in first["items"] + rest["items"]] == [anns["id"], bobs["id"]]
    assert (first["more"], rest["more"]) == (True, False)
    assert site.bob.get("/feed")["items"] == rest["items"]
    assert site.lee.get("/feed") == {"items": [], "next": rest["next"], "more": False}
    site.ann.get("/feed", 422, after="nonsense")
    site.ann.get("/feed/stream", 422, after="nonsense")


def test_a_stream_brings_new_events_and_goes_on_from_the_last_id(site):
    old = site.ann.start()
    with site.http.stream("GET", "/api/feed/stream", headers={"x-user": "ann"}) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        events = messages(response.iter_lines())
        cursor, first = next(events)
        site.bob.start()
        new = site.ann.start("two\n\ndata: lines")
        assert (first["instance"], next(events)[1]["instance"]) == (old["id"], new["id"])
    again = site.ann.raw("GET", "/feed/stream", {"last-event-id": cursor}, params={"after": "now", "timeout": 0})
    assert [data["changes"]["what"] for _, data in messages(again.iter_lines())] == ["two\n\ndata: lines"]


def test_waiting_for_an_instance(site):
    claim = site.ann.start()
    path = f"/instances/{claim['id']}/wait"
    assert site.ann.get(path) == {"reached": True, "instance": site.ann.get(f"/instances/{claim['id']}")}
    assert site.ann.get(path, stage="review", timeout=0)["reached"] is False
    site.bob.get(path, 404)
    site.ann.get(path, 404, stage="nowhere")
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(site.ann.get, path, stage="review")
        site.ann.fire(claim, "submit")
        assert (waited.result()["reached"], waited.result()["instance"]["stage"]) == (True, "review")


def test_skipping_a_long_backlog_is_bounded_and_loses_nothing(postgres_url, monkeypatch):
    monkeypatch.setattr("stagework.store.queries.feed.MOST_PLACED", 2)
    monkeypatch.setattr("stagework.engine.calls.feed.MOST_ROUNDS", 2)
    with mounted(postgres_url) as site:
        for _ in range(5):
            site.ann.start()
        site.ann.get("/feed", 503, after="now")
        now = site.ann.get("/feed", after="now")
        new = site.ann.start()
        assert now["items"] == []
        assert [one["instance"] for one in site.ann.get("/feed", after=now["next"])["items"]] == [new["id"]]
