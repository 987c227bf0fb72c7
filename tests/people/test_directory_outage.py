"""A directory that fails is an outage, whichever call asks it."""

import pytest
from starlette.testclient import TestClient

from stagework import Action, Engine, Stage, StageworkError, Workflow
from stagework.web import create_app
from stagework.web.login import Login
from tests.people.office import MAX, OPS

flow = Workflow("flow", stages=[Stage("open", actions=[Action("end", to="done")]), Stage("done")])


class Failing:
    """It knows Max, and fails on anyone else."""

    def get(self, id):
        if id == "max":
            return MAX
        if id == "odd":
            return {"id": id}
        raise ConnectionError("no answer")

    def with_role(self, role, tenant):
        return []

    search = with_role


@pytest.mark.parametrize("who", ["sue", "odd"])
def test_each_call_that_looks_someone_up_reports_the_outage(make_engine, who):
    engine = make_engine(flow, people=Failing())
    id = engine.start(flow).id
    for call in (
        lambda: engine.delegate(who, "max"),
        lambda: engine.delegate("max", who),
        lambda: engine.delegate(who, None),
        lambda: engine.stand_in(who),
        lambda: engine.assign(id, who),
    ):
        with pytest.raises(StageworkError) as raised:
            call()
        assert raised.value.code == "records-unavailable"


def test_over_http_it_is_503(sqlite_url):
    with Engine(sqlite_url, [flow], people=Failing()) as engine:
        client = TestClient(create_app(engine, lambda request: OPS))
        assert client.put("/api/people/max/stand-in", json={"to": "sue"}).status_code == 503
        login = Login(dev=True, people=engine.people)
        headers = {"Authorization": f"Bearer {login.token}", "Stagework-Actor": "sue"}
        client = TestClient(create_app(engine, login), base_url="http://localhost")
        assert client.get("/api/instances", headers=headers).status_code == 503
