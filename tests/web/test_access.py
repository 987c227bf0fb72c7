"""Closed by default: who sees what, and who may do what."""

import pytest
from starlette.testclient import TestClient

from stagework import Action, Actor, AsyncEngine, Engine, F, Field, InvalidInput, Stage, Var, Workflow
from stagework.engine import paging
from stagework.engine.search import candidates
from stagework.web import create_app
from stagework.web.api import ENDPOINTS
from stagework.web.api.operating import operating
from tests.web.clients import PEOPLE, mounted
from tests.web.workflows import SECRET

NOWHERE = "0" * 24


@pytest.fixture
def site(sqlite_url, clock):
    with mounted(sqlite_url, clock) as site:
        yield site


def path_of(endpoint, id):
    return endpoint.path.format(
        person="ann", id=id, workflow="expense", action="submit", effect="index", file="scan", subscription="audit"
    )


def test_the_app_refuses_to_start_without_an_authenticator(sqlite_url):
    with pytest.raises(InvalidInput, match="authenticate="):
        create_app(Engine(sqlite_url))


def test_every_endpoint_needs_an_actor_and_operating_needs_the_role(site):
    id = site.ann.start()["id"]
    for endpoint in ENDPOINTS:
        site.stranger.call(endpoint.method, path_of(endpoint, id), status=401)
    site.stranger.get("/openapi.json", 401)
    for endpoint in operating:
        assert site.ann.call(endpoint.method, path_of(endpoint, id), status=403)["why"]["code"] == "operator-needed"
    assert {"abort", "move", "retry", "erase", "counts"} < {endpoint.function.__name__ for endpoint in operating}


def test_no_request_names_its_actor_or_is_the_system(site):
    claim = site.ann.fire(site.ann.start(), "submit")
    site.ann.fire(claim, "approve", 422, actor={"id": "mia", "roles": ["manager"]})
    site.ann.post(f"/instances/{claim['id']}/actions/approve?actor=mia", None, 422)
    site.ann.fire(claim, "approve", 403, {"Stagework-Actor": "mia", "Stagework-Roles": "manager"})
    site.ann.get("/inbox", 422, actor="mia")
    site.system.get("/me", 403)
    site.ops.fire(claim, "approve", 403)
    site.ops.call("PATCH", f"/instances/{claim['id']}", {"changes": {"score": 10}}, 403)


def test_a_start_sets_only_inputs(site):
    for caller in (site.ann, site.ops):
        problem = caller.start(status=422, data={"what": "taxi", "amount": 1, "score": 10, "approver": "mia"})
        assert list(problem["fields"]) == ["score", "approver"]
        caller.start(status=422, context={"trusted": True})
    site.ann.start(status=403, workflow="translation", data={})  # only its parent should start it
    assert site.ops.ids() == []


def test_a_hidden_instance_answers_like_a_missing_one(site):
    claim = site.ann.start(key="k")
    bodies = {"edit": {"changes": {"note": "x"}}, "assign": {"to": "bob"}, "comment": {"text": "x"}}
    for endpoint in ENDPOINTS:
        if "{id}" in endpoint.path:
            name = endpoint.function.__name__
            options = {"json": bodies.get(name), "params": {"at": "2999-01-01T00:00:00Z"} if name == "state_at" else {}}
            hidden, missing = (
                site.bob.raw(endpoint.method, path_of(endpoint, id), **options) for id in (claim["id"], NOWHERE)
            )
            assert hidden.status_code == (403 if endpoint in operating else 404), name
            assert hidden.text.replace(claim["id"], NOWHERE) == missing.text, name
    site.bob.get("/workflows/expense/find", 404, key="k")
    assert site.bob.ids() == site.bob.ids(workflow="expense", stage="draft") == site.bob.inbox() == []
    assert len(site.engine.history(claim["id"])) == 1


def test_an_instance_is_seen_by_those_who_took_part_and_those_it_waits_for(site):
    def seers():
        found = [
            name for name in ("ann", "bob", "mia", "max", "bank", "ops") if claim["id"] in getattr(site, name).ids()
        ]
        for name in ("ann", "bob", "mia", "max", "bank", "ops"):
            getattr(site, name).read(claim, status=200 if name in found else 404)
        return found

    claim = site.ann.start()
    assert (seers(), site.ann.inbox(), site.mia.inbox()) == (["ann", "ops"], [claim["id"]], [])
    site.ann.fire(claim, "submit")
    assert (seers(), site.max.inbox(), site.bob.inbox()) == (["ann", "mia", "max", "ops"], [claim["id"]], [])
    site.bob.fire(claim, "withdraw", 404)
    site.bob.fire(claim, "cancel", 404)
    site.mia.fire(claim, "approve")
    assert seers() == ["ann", "mia", "ops"]

    late = site.max.fire(claim, "reject", 409)
    assert (late["code"], "mia" in late["detail"], "paying" in late["detail"]) == ("not-available", False, False)
    site.max.fire(claim, "reject", 412, {"If-Match": claim["etag"]})
    site.engine.run_due()
    assert seers() == ["ann", "mia", "bank", "ops"]
    site.bank.fire(claim, "settled", params={"fee": 1})
    assert site.max.do(claim, "send/reject", 409) | {"code": ""} == late | {"code": ""}


def test_filters_assignees_and_children_each_have_their_own_audience(site):
    data = {"page": "7", "desk": "news", "markets": ["de"]}
    post = site.ann.start(workflow="article", data=data)
    assert (site.eve.ids(), site.lee.ids(), site.lee.inbox()) == ([post["id"]],) * 3
    assert (site.ed.ids(), site.ed.inbox(), site.bob.ids(subject_type="page", subject_id="7")) == ([], [], [])
    site.ed.fire(post, "pass", 404)
    site.ed.do(post, "send/pass", 404)
    assert post["id"] not in site.bob.start(status=409, workflow="article", data=data)["detail"]

    site.eve.fire(post, "pass")
    [child] = site.ops.ids(parent=post["id"])
    assert (site.tom.ids(parent=post["id"]), site.lee.ids(parent=post["id"])) == ([child], [])
    site.tom.read(post, status=404)


@pytest.mark.parametrize(
    ("rule", "seen_by"),
    [
        ({}, []),
        ({"filter": F.owner != "nobody"}, []),
        ({"filter": Var.actor.id == F.owner}, ["ann"]),
        ({"exclude": F.owner}, ["bob", "mia"]),
        ({"roles": ["manager"]}, ["mia"]),
    ],
)
def test_a_workflows_own_action_reveals_instances_only_to_those_whom_it_names(sqlite_url, rule, seen_by):
    stages = [Stage("busy", run=lambda data: None, on_success="done"), Stage("done")]
    job = Workflow("job", fields=[Field("owner", type=str)], actions=[Action("stop", to="done", **rule)], stages=stages)
    with mounted(sqlite_url, workflows=[job]) as site:
        site.engine.start(job, {"owner": "ann"})
        assert [name for name in ("ann", "bob", "mia") if getattr(site, name).ids()] == seen_by


def test_anothers_business_key_gives_nothing_away(site):
    claim = site.ann.start(key="k")
    assert site.ann.start(key="k") == claim
    assert "what" in site.ann.start("train", 409, key="k")["detail"]
    right_guess, wrong_guess = site.bob.start(status=409, key="k"), site.bob.start("train", 409, key="k")
    rows = [{"data": {"what": "taxi", "amount": "12.50"}, "key": key} for key in ("new", "k")]
    assert right_guess == wrong_guess == site.bob.post("/workflows/expense/bulk/start", {"instances": rows}, 409)
    assert (claim["id"] in str(right_guess), site.bob.ids()) == (False, [])


def test_only_operators_read_exceptions_contexts_and_effects(site):
    broken = site.engine.start("expense", {"what": "broken", "amount": 1}, context={"dsn": SECRET}, actor=PEOPLE["ann"])
    broken = site.mia.fire(site.ann.fire({"id": broken.id}, "submit"), "approve")
    site.engine.run_due()
    post = site.eve.fire(site.ann.start(workflow="article", data={"page": "7", "desk": "news"}), "pass")
    paths = [f"/instances/{broken['id']}{part}" for part in ("", "/history", "/explain")]
    for path in [*paths, f"/instances/{post['id']}", "/instances"]:
        assert "hunter2" in site.ops.raw("GET", path).text, path
        assert not {word for word in ("hunter2", "Traceback", "RuntimeError") if word in str(site.ann.get(path))}, path
    assert site.ann.read(broken)["incident"]["code"] == "handler-failed"


def test_a_task_is_handed_on_by_its_holder_or_an_operator(site):
    claim = site.ann.fire(site.ann.start(), "submit")
    site.mia.do(claim, "assign", 403, to="max")
    site.mia.do(claim, "claim")
    site.max.do(claim, "claim", 409)
    site.ann.do(claim, "assign", 403, to="ann")
    site.ann.do(claim, "release", 403)
    for key, status in (("k", 200), ("k", 200), ("other", 403)):
        site.mia.post(f"/instances/{claim['id']}/assign", {"to": "max"}, status, headers={"Idempotency-Key": key})
    assert (site.mia.inbox(), site.max.inbox()) == ([], [claim["id"]])
    site.ops.do(claim, "release")
    site.ops.do(claim, "assign", to="mia")
    site.mia.do(claim, "release")
    site.mia.fire(claim, "send/back")
    assert (site.max.read(claim, status=404)["code"], site.mia.read(claim, "/explain")["undo_to"]) == (
        "not-found",
        "review",
    )
    site.ann.do(claim, "undo", 403)
    site.ann.do(claim, "send/settled", 403, params={"fee": 1})

    draft = site.ann.start()
    site.ops.do(draft, "assign", to="bob")
    assert site.bob.inbox() == site.bob.ids() == [draft["id"]]


def test_paging_loses_nothing_among_many_hidden_instances(site, monkeypatch):
    monkeypatch.setattr(paging, "MAX_SKIPPED", 3)
    mine = []
    for n in range(30):
        desk, starter = ("news", "eve") if n % 7 == 0 else ("sport", "bob")
        mine += [site.engine.start("article", {"page": n + 1, "desk": desk}).id][: starter == "eve"]
        mine += [site.engine.start("values", actor=Actor(starter)).id][: starter == "eve"]
    assert site.ann.get("/inbox") == site.ann.get("/instances") == {"items": [], "next": None}  # none was even tried
    monkeypatch.setattr(candidates, "ALWAYS_GATHERED", 5)
    monkeypatch.setattr(candidates, "MOST_GATHERED", 5)
    assert site.lee.ids(limit=7) == site.ops.ids(workflow="article")
    for limit in (1, 4, 50):
        assert site.eve.ids(limit=limit) == site.eve.ids(limit=limit, newest_first=True)[::-1] == mine
        assert site.eve.inbox(limit=limit) == mine


def test_an_inbox_does_not_look_empty_behind_tasks_that_the_application_hides(engine_of, monkeypatch):
    monkeypatch.setattr(paging, "MAX_SKIPPED", 3)
    stages = [Stage("open", roles="legal", actions=[Action("clear", to="done")]), Stage("done")]
    engine = engine_of(Workflow("review", fields=[Field("customer", type=str)], stages=stages))
    engine.start_many("review", [{"customer": "globex"}] * 10)
    mine = engine.start("review", {"customer": "acme"}).id
    lawyer = Actor("lee", ["legal"])
    client = TestClient(create_app(engine, lambda _: lawyer, visible=lambda _, one: one.fields["customer"] == "acme"))
    assert [task["instance"]["id"] for task in client.get("/api/inbox").json()["items"]] == [mine]
    assert mine in client.get("/").text

    monkeypatch.setattr(paging, "EMPTY_SECONDS", 0)
    page = client.get("/api/inbox").json()
    assert page["items"] == [] and page["next"]
    for path in "/", "/next":
        text = client.get(path).text
        assert "Keep looking" in text and "0 found so far" in text
    assert "1 found so far" in client.get("/instances").text  # the newest comes first


@pytest.mark.parametrize("kind", [Engine, AsyncEngine])
def test_the_application_can_say_otherwise(url, kind):
    async def authenticate(request):
        return Actor(request.headers["x-user"], ["admin"] if request.headers["x-user"] == "root" else ["manager"])

    async def visible(actor, instance):
        return {"auditor": True, "outsider": False}.get(actor.id)

    def may_start(actor, workflow):
        return {"auditor": False, "mia": True}.get(actor.id)

    rules = {"authenticate": authenticate, "visible": visible, "may_start": may_start, "operator_role": "admin"}
    with mounted(url, kind=kind, **rules) as site:
        draft, sent = site.ann.start(), site.ann.fire(site.ann.start(), "submit")
        assert site.auditor.ids() == site.root.ids() == [draft["id"], sent["id"]]
        assert (site.mia.ids(), site.outsider.ids(), site.outsider.inbox()) == ([sent["id"]], [], [])
        site.outsider.fire(sent, "approve", 404)
        site.outsider.do(sent, "send/approve", 404)
        site.auditor.start(status=403)
        site.mia.start(workflow="translation", data={})
        site.auditor.do(draft, "abort", 403, reason="Void")
        site.root.do(draft, "abort", reason="Void")


@pytest.mark.parametrize("most", [3, 1000])
@pytest.mark.parametrize("is_given", [True, False])
def test_a_list_has_all_the_tasks_of_someone_with_many(tmp_path, monkeypatch, most, is_given):
    monkeypatch.setattr(candidates, "ALWAYS_GATHERED", 3)
    monkeypatch.setattr(candidates, "MOST_GATHERED", most)
    stages = [Stage("open", by=F.buyer, actions=[Action("approve", to="done")]), Stage("done")]
    purchase = Workflow("purchase", fields=[Field("buyer", type=str)], stages=stages)
    with Engine(tmp_path / "many.db", [purchase]) as engine:
        started = engine.start_many(purchase, [{"buyer": "bea"}, {"buyer": "bob"}] * 8)
    with Engine(tmp_path / "many.db", [purchase] if is_given else []) as engine:
        assert [one.id for one in engine.list("purchase", actor=Actor("bea"))] == [one.id for one in started[::2]]
        assert engine.report("purchase", actor=Actor("bea")).started == 8
