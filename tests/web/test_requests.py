"""What a request may hold, and where it may come from."""

import pytest

from tests.web.clients import mounted

JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('web')}/test.db"
    with mounted(url, max_body=300_000, trusted_origins=["https://app.example/"]) as site:
        yield site


def start(site, data):
    return site.ann.raw("POST", "/workflows/values/instances", JSON, content=b'{"data": %s}' % data)


def test_numbers_and_text_arrive_exactly(site):
    def stored(data):
        return {name: value for name, value in start(site, data).json()["fields"].items() if value is not None}

    assert stored(b'{"exact": 19.90, "real": 19.90, "free": [19.90]}') == {
        "exact": "19.90",
        "real": 19.9,
        "free": [19.9],
    }
    assert stored(b'{"exact": 0.12345678901234567890123}') == {"exact": "0.12345678901234567890123"}
    assert stored(b'{"whole": 9007199254740993.0, "free": %d}' % 10**40) == {"whole": 2**53 + 1, "free": 10**40}
    assert stored('{"text": "<b>é\\ud83d\\ude00"}'.encode()) == {"text": "<b>é😀"}
    assert start(site, b'{"free": %s}' % (b"[" * 60 + b"]" * 60)).status_code == 201
    assert site.ann.raw("POST", "/workflows/values/instances", JSON, content=b"\xef\xbb\xbf{}").status_code == 201


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (b'{"text": "a", "text": "b"}', 400, "'text' is given twice"),
        (b'{"real": NaN}', 400, "no NaN"),
        (b'{"real": -Infinity}', 400, "no -Infinity"),
        (b'{"text": "\xff"}', 400, "UTF-8"),
        (b'{"text": ', 400, "not valid JSON"),
        (b'{"whole": %s}' % (b"9" * 5000), 400, "digits"),
        (b'{"free": %s}' % (b"[" * 100_000 + b"]" * 100_000), 400, "nested"),
        (b'{"free": %s}' % (b"[" * 70 + b"]" * 70), 422, "nested"),
        (b'{"real": 1e999}', 422, "inf"),
        (b'{"exact": 1e-99999999999999999999}', 400, "digits"),
        (b'{"whole": 1.0000000000000000001}', 422, "whole number"),
        (b'{"whole": true}', 422, "whole number"),
        (b'{"text": "a\\u0000"}', 422, "NUL"),
        (b'{"text": "\\ud800"}', 422, "surrogate"),
        (b'{"\\ud800": 1}', 422, "surrogate"),
        (b"[]", 422, "$.data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_json_is_refused_cleanly(site, data, status, words):
    response = start(site, data)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/instances?limit=0", 422),
        ("/instances?limit=501", 422),
        ("/instances?limit=1&limit=2", 400),
        ("/instances?stage=%ff", 400),
        ("/instances?stage=%00", 422),
        ("/instances?workflow=valeus", 404),
        ("/instances?statsu=running", 422),
        ("/instances?status=null", 422),
        ("/instances?workflow=null", 404),
        ("/instances?subject_id=1", 422),
        ("/instances?after=nonsense", 422),
        ("/inbox?after=nonsense", 422),
        ("/workflows/%00/find?key=1", 422),
        ("/workflows/%ff", 404),
    ],
)
def test_a_faulty_address_is_refused_cleanly(site, path, status):
    assert site.ann.raw("GET", path).json()["status"] == status


def test_a_body_must_be_json_and_within_the_limit(site):
    assert site.ann.raw("POST", "/instances", data={"workflow": "values"}).json()["status"] == 415
    assert start(site, b'{"text": "%s"}' % (b"x" * 299_000)).status_code == 201
    assert start(site, b'{"text": "%s"}' % (b"x" * 300_000)).json()["code"] == "too-large"
    chunks = iter([b" " * 100_001] * 3)  # no Content-Length announces these
    assert site.ann.raw("POST", "/instances", JSON, content=chunks).json()["code"] == "too-large"


@pytest.mark.parametrize(
    ("headers", "passes"),
    [
        ({"sec-fetch-site": "same-origin"}, True),
        ({"sec-fetch-site": "cross-site", **JSON}, False),
        ({"sec-fetch-site": "same-site"}, False),
        ({"sec-fetch-site": "cross-site", "origin": "https://app.example"}, True),
        ({"origin": "{own}"}, True),
        ({"origin": "{own}.other.example"}, False),
        ({"origin": "null"}, False),
        ({"referer": "{own}/page"}, True),
        ({"referer": "https://other.example/{own}"}, False),
        ({}, False),
        (JSON, True),
    ],
    ids=str,
)
def test_a_cookie_counts_only_from_the_sites_own_pages(site, headers, passes):
    own = f"http://{site.http.base_url.netloc.decode()}"
    claim = site.ann.start()
    sent = {name: value.format(own=own) for name, value in headers.items()} | {"cookie": "user=ann"}
    response = site.http.post(f"/api/instances/{claim['id']}/actions/submit", headers=sent)
    assert (response.status_code, site.ann.read(claim)["stage"]) == ((200, "review") if passes else (403, "draft"))


def test_every_reply_has_the_security_headers(site):
    for response in (site.ann.raw("GET", "/me"), site.stranger.raw("GET", "/me"), site.http.get("/nothing")):
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("method", "path", "body", "unknown", "remedies"),
    [
        ("GET", "/instances?statsu=running", None, ["statsu"], ["'status'"]),
        ("POST", "/instances", {"workflow": "values", "text": "a", "whole": 1}, ["text", "whole"], ["`data`"]),
        ("PATCH", "/instances/{id}", {"text": "a"}, ["text"], ["'mode'", "`changes`"]),
        ("POST", "/instances/{id}/actions/close", {"param": {}}, ["param"], ["`params`"]),
    ],
)
def test_an_unknown_name_is_refused_with_those_that_the_call_takes(site, method, path, body, unknown, remedies):
    problem = site.ann.call(method, path.format(id=start(site, b"{}").json()["id"]), body, 422)
    assert (problem["code"], list(problem["fields"])) == ("invalid-input", unknown)
    assert [one for one in remedies if one not in problem["detail"]] == []


def test_a_missing_input_is_refused_with_the_member_that_holds_it(site):
    problem = site.ann.post("/workflows/expense/instances", {}, 422)
    assert (problem["why"]["code"], "`data`" in problem["detail"]) == ("inputs-missing", True)
