"""The engine's calls over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from stagework import Action, AsyncEngine, Engine, Stage, Workflow
from tests.web.clients import mounted
from tests.web.workflows import SECRET


@pytest.fixture
def site(sqlite_url, clock):
    with mounted(sqlite_url, clock) as site:
        yield site


@pytest.mark.parametrize("kind", [Engine, AsyncEngine], ids=["sync", "async"])
def test_an_expense_goes_from_start_to_end(url, clock, kind):
    with mounted(url, clock, kind) as site:
        ann, mia = site.ann, site.mia
        assert mia.get("/me") == {"id": "mia", "kind": "person", "roles": ["manager"], "operator": False}
        assert [one["name"] for one in ann.get("/workflows/expense")["inputs"]] == ["what", "amount", "spent_on"]
        assert ann.get("/workflows/expnse", 404)["detail"].endswith("Did you mean 'expense'?")

        body = {"data": {"what": "taxi", "amount": "12.50"}, "key": "a/1"}
        response = ann.raw("POST", "/workflows/expense/instances", json=body)
        claim, began = response.json(), clock.now()
        assert (response.status_code, claim["stage"], claim["fields"]["amount"]) == (201, "draft", "12.50")
        assert response.headers["location"] == f"/flows/v1/api/instances/{claim['id']}"
        assert response.headers["etag"] == f'"{claim["etag"]}"'
        assert ann.read(claim) == ann.get("/workflows/expense/find", key="a/1") == claim

        clock.jump(timedelta(hours=1))
        edited = ann.call("PATCH", f"/instances/{claim['id']}", {"changes": {"note": "late night"}})
        assert edited["fields"]["note"] == "late night"
        ann.fire(claim, "submit", reason="Receipt attached.")
        assert ann.read(claim, "/state", at=began.isoformat())["stage"] == "draft"
        [task] = mia.get("/inbox")["items"]
        assert (task["instance"]["id"], task["actions"][0]) == (claim["id"], "approve")
        options = {one["name"]: one for one in ann.read(claim, "/explain")["actions"]}
        assert (options["approve"]["code"], options["withdraw"]["leads_to"]) == ("not-allowed", "draft")
        assert options["reject"]["inputs"][0]["schema"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}

        assert mia.fire(claim, "send/back")["stage"] == "draft"
        assert mia.do(claim, "undo")["stage"] == "review"
        assert site.bank.do(claim, "send/settled", 202, params={"fee": 0.10}) is None
        mia.post(f"/workflows/values/instances/{claim['id']}/actions/approve", None, 404)
        assert mia.post(f"/workflows/expense/instances/{claim['id']}/actions/approve")["stage"] == "paying"
        site.engine.run_due()
        assert (ann.read(claim)["status"], ann.read(claim)["fields"]["approver"]) == ("completed", "mia")

        pages = list(ann.pages(f"/instances/{claim['id']}/history", limit=4))
        events = [event for page in pages for event in page]
        assert [event["seq"] for event in events] == [event.seq for event in site.engine.history(claim["id"])]
        assert (len(pages[0]), events[2]["actor"]["id"], events[2]["reason"]) == (4, "ann", "Receipt attached.")
        newest = ann.pages(f"/instances/{claim['id']}/history", limit=4, newest_first=True)
        assert [event for page in newest for event in page] == events[::-1]


def test_each_kind_of_refusal_has_its_status_and_code(site, caplog):
    def refusal(problem):
        return problem["status"], problem["title"], problem["code"]

    claim = site.ann.fire(site.ann.start("closed"), "submit")
    assert refusal(site.ann.fire(claim, "approve", 403)) == (403, "Forbidden", "not-allowed")
    assert refusal(site.ann.fire(claim, "submit", 409)) == (409, "Conflict", "not-available")
    refused = site.mia.fire(claim, "approve", 409)
    assert (refused["detail"], refused["instance_id"], refused["stage"]) == (
        "The books are closed.",
        claim["id"],
        "review",
    )
    assert list(site.mia.fire(claim, "reject", 422, params={"note": 7, "score": 1})["fields"]) == ["note", "score"]
    assert site.ann.get("/instances/nonsense", 404)["code"] == site.ann.get("/nothing", 404)["code"] == "not-found"
    wrong = site.ann.raw("PUT", "/instances")
    assert (wrong.status_code, wrong.json()["code"]) == (405, "method-not-allowed")
    assert set(wrong.headers["allow"].split(", ")) == {"GET", "HEAD", "POST"}

    problem = site.mia.fire(site.ann.fire(site.ann.start("buggy"), "submit"), "approve", 500)
    assert problem["code"] == "internal-error"
    assert SECRET not in str(problem)
    assert ("KeyError" in caplog.text, "in audit" in caplog.text, "hunter2" in caplog.text) == (True, True, False)


def test_a_database_that_cannot_be_used_is_a_503_that_does_not_say_where_it_is(tmp_path):
    (tmp_path / "private.db").write_text("This is not a database, though it is long enough to be taken for one. " * 9)
    with mounted(f"sqlite:///{tmp_path}/private.db") as site:
        assert "private" not in str(site.ann.start(status=503))


def test_a_repeated_idempotency_key_does_nothing_twice(site):
    once = {"Idempotency-Key": '"k1"'}
    with ThreadPoolExecutor(4) as pool:
        [claim, *repeats] = pool.map(lambda _: site.ann.start(headers=once), range(4))
    assert repeats == [claim] * 3
    assert site.ann.start("train", 409, once)["code"] == "key-conflict"
    assert site.bob.start(headers=once)["id"] != claim["id"]

    once["If-Match"] = f'"{claim["etag"]}"'
    assert site.ann.fire(claim, "submit", headers=once) == site.ann.fire(claim, "submit", headers=once)
    assert site.ann.fire(claim, "withdraw", 409, once)["code"] == "key-conflict"
    assert [event["name"] for event in site.ann.read(claim, "/history")["items"]] == ["expense", "submit"]
    site.ann.start(status=400, headers={"Idempotency-Key": ""})


def test_if_match_refuses_a_decision_on_what_has_changed(site):
    claim = site.ann.fire(site.ann.start(), "submit")
    seen = {"If-Match": site.mia.raw("GET", f"/instances/{claim['id']}/explain").headers["etag"]}
    site.ann.fire(claim, "withdraw")
    again = site.ann.fire(claim, "submit")
    stale = site.mia.fire(claim, "approve", 412, seen)
    assert (stale["code"], "'withdraw' by 'ann'" in stale["detail"]) == ("conflict", True)
    for nonsense in ("", '""', '"a", "b"'):
        site.mia.fire(claim, "approve", 412, {"If-Match": nonsense})
    site.mia.post("/bulk/fire", {"instances": [claim["id"]], "action": "approve"}, 400, headers=seen)
    assert site.mia.fire(claim, "approve", headers={"If-Match": f'W/"{again["etag"]}"'})["stage"] == "paying"


def test_bulk_calls_start_all_or_none_and_report_each_outcome(site):
    rows = [{"data": {"what": "taxi", "amount": n}, "key": f"k{n}"} for n in range(7)]
    faulty = {"data": {"what": "taxi", "amount": 1, "score": 10}}
    problem = site.ann.post("/workflows/expense/bulk/start", {"instances": [*rows, faulty]}, 422)
    assert (problem["detail"].startswith("rows[7]: score"), site.ops.ids()) == (True, [])
    ids = [one["id"] for one in site.ann.post("/workflows/expense/bulk/start", {"instances": rows}, 201)["items"]]
    assert [len(page) for page in site.ann.pages("/instances", limit=3)] == [3, 3, 1]
    assert site.ann.ids(limit=2) == site.ops.ids(limit=2, newest_first=True)[::-1] == ids

    asked = [ids[0], site.bob.start()["id"], ids[1], ids[0], "nonsense"]
    done = site.ann.post("/bulk/fire", {"instances": asked, "action": "submit"})["items"]
    assert [one["id"] for one in done] == asked
    told = [one["error"]["code"] if one["error"] else one["instance"]["stage"] for one in done]
    assert told == ["review", "not-found", "review", "not-available", "not-found"]
    assert site.ops.get("/workflows/expense/counts") == {"draft": 6, "review": 2}
    site.ann.post("/bulk/fire", {"instances": [ids[0]] * 1001, "action": "submit"}, 422)


def test_an_operator_repairs_and_tidies(site, clock):
    ops = site.ops
    broken, other = (site.mia.fire(site.ann.fire(site.ann.start("broken"), "submit"), "approve") for _ in range(2))
    site.engine.run_due()
    [group] = ops.get("/incidents")["items"]
    assert (group["stage"], group["count"], group["failure"]["message"]) == ("paying", 2, SECRET)
    assert ops.get("/status")["incidents"] == [group]
    assert ops.ids(incident=True) == [broken["id"], other["id"]]
    assert ops.do(broken, "retry")["incident"] is None
    assert ops.post("/incidents/retry", {"workflow": "expense"}) == {"count": 1}
    assert ops.do(broken, "move", stage="review", reason="Look again.")["stage"] == "review"
    assert ops.do(broken, "refresh")["stage"] == "review"
    assert ops.get("/workflows/expense/stats")["review"]["running"] == 1
    assert ops.do(broken, "abort", reason="Void")["status"] == "aborted"
    assert ops.read(broken, "/history", newest_first=True, limit=1)["items"][0]["actor"]["id"] == "ops"
    batch = {"instances": [other["id"]]}
    assert ops.post("/bulk/retry", batch)["items"][0]["error"] is None
    assert (
        ops.post("/bulk/move", batch | {"stage": "draft", "reason": "Redo"})["items"][0]["instance"]["stage"] == "draft"
    )
    assert ops.post("/bulk/abort", batch | {"reason": "Void"})["items"][0]["instance"]["status"] == "aborted"

    assert ops.call("DELETE", f"/instances/{other['id']}", {"reason": "Asked to"}) == {"count": 1}
    assert ops.post("/prune", {"older_than": "1 day"}) == {"count": 0}
    clock.jump(timedelta(days=2))
    assert ops.post("/prune", {"older_than": "1 day"}) == {"count": 1}
    assert ops.ids() == []


def test_an_operator_works_with_effects_activities_and_records(site):
    ops, page = site.ops, {"type": "page", "id": "7"}
    post = site.eve.fire(site.ann.start(workflow="article", data={"page": page, "desk": "news"}), "pass")
    assert ops.ids(subject_type="page", subject_id="7") == [post["id"]]
    assert ops.post("/records/check-write", page | {"action": "delete"}, 409)["code"] == "guard-denied"
    ops.post("/records/check-write", page, 204)
    assert ops.post("/records/changed", page) == {"count": 1}
    [effect] = ops.read(post)["effects"]
    assert ops.do(post, f"effects/{effect['key']}", outputs={"url": "/7"})["effects"] == []
    assert ops.do(post, "reset-activity", activity="edit")["activities"]["edit"] == "active"


def test_instances_of_an_older_version_are_served_and_migrated(sqlite_url):
    def version(first):
        return Workflow("job", stages=[Stage(first, actions=[Action("end", to="z", roles=["manager"])]), Stage("z")])

    with Engine(sqlite_url, [version("old")]) as engine:
        id = engine.start("job").id
    with mounted(sqlite_url, workflows=[version("new")]) as site:
        assert site.mia.get(f"/instances/{id}")["stage"] == "old"
        assert site.mia.ids() == site.mia.inbox() == [id]
        assert site.ops.get("/check")["checked"] == 1
        report = site.ops.post("/workflows/job/migrate", {"stages": {"old": "new"}})
        assert ([one["count"] for one in report["moved"]], report["failures"]) == ([1], [])
        assert site.mia.post(f"/workflows/job/instances/{id}/actions/end")["stage"] == "z"
