"""Uploads, downloads and comments on a real server."""

import json
import socket

import pytest

from stagework import AsyncEngine, Engine
from tests.files.workflows import claims
from tests.upkeep.tables import dump
from tests.web.clients import mounted

START = "/workflows/claims/instances"
HEAD = b'--x\r\nContent-Disposition: form-data; name="data.invoice"; filename="a"\r\n\r\n'
MULTIPART = {"content-type": "multipart/form-data; boundary=x"}


@pytest.fixture
def site(sqlite_url):
    with mounted(sqlite_url, workflows=[claims]) as site:
        yield site


def start(site, name="a.pdf", content=b"pdf"):
    return site.ann.post(START, status=201, files={"data.invoice": (name, content, "text/html")})


def begin_upload(site, length):
    url = site.http.base_url
    sender = socket.create_connection((url.host, url.port), timeout=30)
    headers = f"Host: x\r\nX-User: ann\r\nContent-Type: {MULTIPART['content-type']}\r\nContent-Length: {length}"
    sender.sendall(f"POST {url.path}api{START} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + HEAD)
    return sender


@pytest.mark.parametrize("kind", [Engine, AsyncEngine])
def test_files_go_up_and_come_down_for_those_who_see_the_instance(url, kind):
    with mounted(url, kind=kind, workflows=[claims]) as site:
        large = bytes(range(256)) * 10_000  # more than `max_body`
        claim = start(site, content=large)
        path, first = f"/instances/{claim['id']}", claim["fields"]["invoice"]
        files = [("params.receipts[]", ("1.txt", b"one")), ("params.receipts[]", ("2.txt", b"two"))]
        body = {"body": json.dumps({"params": {"receipts": [first]}, "reason": "More"})}
        receipts = site.ann.post(f"{path}/actions/attach", files=files, data=body)["fields"]["receipts"]
        site.ann.call("PATCH", path, files={"changes.invoice": ("b.pdf", b"new")})
        downloads = [site.mia.raw("GET", f"{path}/files/{one['sha256']}").content for one in receipts]
        assert downloads == [large, b"one", b"two"]
        assert site.ann.raw("GET", f"{path}/files/invoice").content == b"new"
        site.bob.get(f"{path}/files/invoice", 404)
        site.bob.get(f"{path}/files/{first['sha256']}", 404)
        assert site.bob.post(START, {"data": {"invoice": first}}, 422)["why"]["code"] == "file-not-held"


def test_a_download_is_an_attachment_with_a_safe_name_and_type(site):
    def headers(name):
        return site.ann.raw("GET", f"/instances/{start(site, name)['id']}/files/invoice").headers

    page = headers("../é; x.html")
    assert page["content-disposition"] == "attachment; filename=\"__ x.html\"; filename*=UTF-8''%C3%A9%3B%20x.html"
    assert (page["x-content-type-options"], page["content-security-policy"][-7:]) == ("nosniff", "sandbox")
    types = [headers(name)["content-type"] for name in ("a.html", "a.svg", "a.PDF")]
    assert types == ["application/octet-stream", "application/octet-stream", "application/pdf"]


def test_a_large_upload_is_refused_early_and_a_slow_one_holds_nobody_up(site, sqlite_url):
    with begin_upload(site, 1 << 30) as sender:
        assert sender.recv(12) == b"HTTP/1.1 413"
    with begin_upload(site, 100 << 20) as sender:
        sender.sendall(bytes(1 << 20))
        start(site)
        sender.sendall(bytes((49 << 20) + 100))
        assert sender.recv(12) == b"HTTP/1.1 413"
    assert len(dump(sqlite_url)["file_chunks"]) == 1


def test_a_body_that_cannot_be_read_is_refused(site):
    file = ("a", b"a")
    for options in (
        {"content": HEAD + b"cut short", "headers": MULTIPART},
        {"content": b"junk", "headers": {"content-type": "multipart/form-data"}},
        {"files": {"data.invoice": file}, "data": {"key": "k"}},
        {"files": [("data.invoice", file), ("data.invoice", file)]},
        {"files": {"data.invoice.x.y": file}, "data": {"body": '{"data": {"invoice": []}}'}},
    ):
        assert site.ann.post(START, status=400, **options)["code"] == "invalid-form"
    site.ann.post(START, status=422, files={"key": file})
    site.ann.post(START, status=413, files=[("data.receipts[]", file)] * 101)
    site.ann.post(START, status=413, files={"data.invoice": file}, data={"body": " " * (3 << 20)})
    site.nobody.post(START, status=401, files={"data.invoice": file})
    site.ann.post(f"/instances/{start(site)['id']}/claim", status=415, files={"data.invoice": file})


def test_openapi_names_the_parts(site):
    content = site.ann.get("/openapi.json")["paths"][f"/api{START}"]["post"]["requestBody"]["content"]
    assert list(content["multipart/form-data"]["schema"]["properties"]) == ["body", "data.invoice"]


def test_those_who_see_an_instance_read_and_write_its_comments(site):
    claim = start(site)
    assert site.mia.do(claim, "comments", text="Which project?")["etag"] == claim["etag"]
    site.bob.do(claim, "comments", 404, text="Hello")
    site.ann.do(claim, "comments", 422, text=" ")
    last = site.ann.read(claim, "/history")["items"][-1]
    assert (last["cause"], last["actor"]["id"], last["reason"]) == ("comment", "mia", "Which project?")
    site.engine.abort(claim["id"])
    site.mia.read(claim, status=404)  # commenting did not make her a participant
