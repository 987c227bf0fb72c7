"""Names, stand-ins, hand-overs and the reasons for repairs, over HTTP."""

import pytest

from stagework import Action, AsyncEngine, Engine, Stage, Workflow
from tests.support.office import LEASE, PEOPLE, Counted, contract
from tests.upkeep.tables import mentions
from tests.web.clients import mounted

chore = Workflow("chore", stages=[Stage("open", actions=[Action("do", to="done", undoable=True)]), Stage("done")])


@pytest.fixture
def people():
    return Counted()


@pytest.fixture(params=[Engine, AsyncEngine])
def site(request, sqlite_url, clock, people):
    def authenticate(request):
        return PEOPLE.get(request.headers["x-user"])

    with mounted(sqlite_url, clock, request.param, [contract, chore], people=people, authenticate=authenticate) as site:
        yield site


@pytest.fixture
def lease(site):
    return site.u1.start(workflow="contract", data=LEASE | {"contact": {"id": "u5"}})


def test_names_stand_beside_ids_and_a_directory_that_fails_breaks_no_reply(site, lease, people):
    assert lease["fields"]["signers"] == ["u3", "u4"]
    assert lease["names"] == {"u3": "Bea <b>Bold</b>", "u4": "Cat Diaz", "u5": "Dan Roy"}
    assert site.u1.read(lease, "/explain")["names"]["u2"] == "Max Müller"
    assert site.u1.do(lease, "claim", 403)["names"]["u1"] == "Ann Lee"
    site.u1.start(workflow="contract", data=LEASE)
    people.asked.clear()
    assert len(site.u1.get("/instances")["items"]) == 2
    assert sorted(people.asked) == ["u3", "u4", "u5"]

    assert site.u1.read(lease, "/history")["items"][0]["actor"]["name"] == "Ann Lee"
    assert site.ops.get("/feed")["items"][0]["names"]["u1"] == "Ann Lee"
    del people.people["u5"]
    assert "u5" not in site.u1.read(lease)["names"]
    people.is_down, people.asked = True, []
    assert "name" not in site.u1.read(lease, "/history")["items"][0]["actor"]
    assert len(people.asked) == 1
    site.u1.get("/people", 503, text="max")


def test_a_search_finds_only_the_people_of_ones_own_tenant(site):
    assert site.u1.get("/people", text="max")["items"] == [{"id": "u2", "name": "Max Müller"}]
    assert site.far.get("/people", text="max")["items"] == [{"id": "far", "name": "Max Faraway"}]


def test_a_stand_in_does_the_task_and_the_one_who_was_away_sees_it_afterwards(site, lease):
    path = "/people/u2/stand-in"
    for method, body in ("GET", None), ("PUT", {"to": "u5"}), ("DELETE", None):
        assert site.u5.call(method, path, body, 403)["why"]["code"] == "not-own-stand-in"
    assert site.u2.call("PUT", path, {"to": "nobody"}, 422)["why"]["code"] == "person-unknown"
    site.u2.call("PUT", path, {"to": "u5", "until": "2099-01-01T00:00:00"}, 422)
    site.u5.read(lease, status=404)

    assert site.u2.call("PUT", path, {"to": "u5", "until": "2099-01-01T00:00:00Z"})["names"]["u5"] == "Dan Roy"
    assert site.u5.inbox() == site.u5.ids() == [lease["id"]]
    site.u5.fire(lease, "endorse")
    last = site.u2.read(lease, "/history")["items"][-1]
    assert (last["actor"]["id"], last["on_behalf_of"], last["names"]["u2"]) == ("u5", "u2", "Max Müller")
    assert site.u2.ids() == [lease["id"]]
    assert site.ops.call("DELETE", path)["to"] is None
    assert site.u2.get(path)["to"] is None


def test_a_stand_in_gets_a_task_that_is_only_held(site):
    task = site.u1.start(workflow="chore", data={})
    site.u1.do(task, "claim")
    site.u1.call("PUT", "/people/u1/stand-in", {"to": "u5"})
    assert (site.u5.inbox(), site.u4.inbox()) == ([task["id"]], [])
    site.u4.read(task, status=404)
    assert site.u5.fire(task, "do")["stage"] == "done"


def test_those_whom_a_task_names_hand_it_over_and_take_it_back(site, lease):
    site.u1.do(lease, "assign", 403, to="u5")
    site.u2.do(lease, "assign", to="u5")
    assert (site.u2.inbox(), site.u5.inbox()) == ([], [lease["id"]])
    site.u2.do(lease, "claim")
    site.u2.fire(lease, "endorse")

    assert site.u3.do(lease, "assign", 403, to="u4")["why"]["code"] == "counts-twice"
    site.u3.do(lease, "assign", to="u5")
    [task] = site.u3.read(lease, "/explain")["tasks"]
    assert task["given_to"] == "u5"
    assert [(part["holder"], part["status"]) for part in task["parts"]] == [("u5", "asked"), ("u4", "later")]
    site.u3.do(lease, "claim")
    site.u3.do(lease, "assign", to="u6")
    site.u6.fire(lease, "sign")
    site.u3.do(lease, "assign", 403, to="u5")
    assert site.u4.fire(lease, "sign")["stage"] == "signed"


def test_an_operator_gives_back_their_own_part_of_a_vote_before_everyones(site, lease):
    def holders():
        return [part["holder"] for part in site.ops.read(lease, "/explain")["tasks"][0]["parts"]]

    site.u2.fire(lease, "endorse")
    site.engine.assign(lease["id"], "ops", actor=PEOPLE["u3"])
    site.engine.assign(lease["id"], "u5", actor=PEOPLE["u4"])
    site.ops.do(lease, "release")
    assert holders() == ["u3", "u5"]
    site.ops.do(lease, "release")
    assert holders() == ["u3", "u4"]


def test_the_role_operator_overrules_nothing_where_operators_are_called_otherwise(sqlite_url, people):
    options = {"authenticate": lambda request: PEOPLE["ops"], "operator_role": "admin"}
    with mounted(sqlite_url, workflows=[contract], people=people, **options) as site:
        id = site.engine.start(contract, LEASE, actor=PEOPLE["ops"]).id
        site.engine.move(id, "signing")
        del people.people["u3"]
        site.ops.do({"id": id}, "assign", 403, to="u5")


def test_an_undo_can_be_repeated_after_anothers_move(site):
    task, key = site.u1.start(workflow="chore", data={}), {"Idempotency-Key": "once"}
    path = f"/instances/{task['id']}/undo"
    site.u1.fire(task, "do")
    site.u1.post(path, {}, headers=key)
    site.engine.fire(task["id"], "do", actor=PEOPLE["u2"])
    assert site.u1.post(path, {}, headers=key)["stage"] == "done"
    site.u1.post(path, {}, 403, headers={"Idempotency-Key": "twice"})


def test_overruling_needs_a_reason(site, lease):
    id = lease["id"]
    calls = [
        ("POST", f"/instances/{id}/move", {"stage": "signing"}),
        ("POST", "/bulk/move", {"instances": [id], "stage": "manager"}),
        ("POST", f"/instances/{id}/abort", {}),
        ("POST", "/bulk/abort", {"instances": [id]}),
        ("DELETE", f"/instances/{id}", {}),
    ]
    for method, path, body in calls:
        site.ops.call(method, path, body, 422)
        assert site.ops.call(method, path, body | {"reason": " "}, 422)["why"]["code"] == "reason-needed"
    assert site.ops.read(lease)["etag"] == lease["etag"]
    assert site.ops.call("DELETE", f"/instances/{id}", params={"reason": "Asked to"}) == {"count": 1}


def test_erasing_forgets_in_whose_name_a_stand_in_acted(make_engine, url):
    engine = make_engine(contract, people=PEOPLE.values())
    engine.delegate("u2", "u5")
    id = engine.fire(engine.start(contract, LEASE, actor=PEOPLE["u1"]), "endorse", actor=PEOPLE["u5"]).id
    assert engine.took_part(id, PEOPLE["u2"])
    engine.erase(id)
    assert "lookups" not in mentions(url, id)
