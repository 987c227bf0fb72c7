"""Notices where two tenants' people have the same ids."""

import pytest

from stagework import Action, Actor, Engine, Field, Notify, Stage, Workflow

TENANTS = ("acme", "globex")
claim = Workflow(
    "claim",
    fields=[Field("title", type=str), Field("salary", type=int, visible=["hr"])],
    stages=[Stage("review", roles="manager", actions=[Action("approve", to="paid")]), Stage("paid")],
)


class Directory:
    """Each tenant has its own Mia, and only Acme's may see salaries. Only Globex has an Ann."""

    def get(self, id):
        return Actor("ann", name="Ann of Globex", tenant="globex") if id == "ann" else None

    def with_role(self, role, tenant):
        return [Actor("mia", [role, *["hr"] * (tenant == "acme")], email=f"mia@{tenant}.example", tenant=tenant)]

    def search(self, text, tenant):
        return []


@pytest.fixture
def sent():
    return []


@pytest.fixture
def engine(sqlite_url, clock, sent):
    with Engine(sqlite_url, [claim], people=Directory(), notify=Notify(sent.append), clock=clock) as engine:
        yield engine


@pytest.mark.parametrize("count", [1, 6], ids=["one each", "a digest"])
def test_each_person_hears_only_of_their_own_tenant(engine, sent, count):
    rows = [{"title": "Hotel", "salary": 4711}] * count
    ids = {tenant: {one.id for one in engine.start_many(claim, rows, tenant=tenant)} for tenant in TENANTS}
    engine.run_due()
    told = [(one.to.email, set(one.instances), "salary" in one.instance.fields) for one in sent]
    assert sorted(told) == [("mia@acme.example", ids["acme"], True), ("mia@globex.example", ids["globex"], False)]


def test_nobody_goes_by_the_name_of_another_tenants_person(engine, sent):
    for tenant in TENANTS:
        engine.comment(engine.start(claim, tenant=tenant), "Any news?", actor=Actor("ann", tenant=tenant))
    engine.run_due()
    named = {one.instance.tenant: "Ann of Globex" in one.text for one in sent if one.kind == "comment"}
    assert named == {"acme": False, "globex": True}
