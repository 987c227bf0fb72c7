"""What is kept for each tenant, and what the application and the provider's staff reach."""

import asyncio

import pytest
from starlette.testclient import TestClient

from stagework import (
    ALL_TENANTS,
    SYSTEM,
    Action,
    Activity,
    Actor,
    AsyncEngine,
    Conflict,
    Engine,
    F,
    Field,
    GuardDenied,
    InvalidInput,
    NotFound,
    Refused,
    Requirement,
    Spawn,
    Stage,
    Start,
    Worker,
    Workflow,
)
from stagework.web import create_app
from tests.support.refusals import refused
from tests.tenants.kit import ACME, GLOBEX, RECORD, RECORDS, STAFF, UNATTACHED, case

ODD = "Müller & Söhne #1/@*"


def ids(found):
    return list(dict.fromkeys(one.id for one in found))


def test_an_instance_has_its_starters_tenant_or_the_one_named(make_engine):
    engine = make_engine(case)
    ways = {"actor": ACME}, {"tenant": ODD}, {"tenant": 7, "actor": STAFF}, {"actor": STAFF}, {"actor": SYSTEM}, {}
    started = [engine.start(case, **way) for way in ways]

    assert [engine.get(one).tenant for one in started] == ["acme", ODD, "7", None, None, None]
    assert engine.list(actor=STAFF) == engine.list(case, actor=SYSTEM) == engine.list() == started
    assert ids(engine.inbox(actor=STAFF)) == ids(started)
    assert engine.list(case, actor=UNATTACHED) == engine.list(actor=UNATTACHED) == started[3:]
    assert engine.list(actor=Actor("x", "operator", tenant=ODD)) == started[1:2]
    assert [engine.counts(case, actor=who)["open"] for who in (ACME, UNATTACHED, STAFF, None)] == [1, 3, 6, 6]
    for who in GLOBEX, UNATTACHED:
        with pytest.raises(NotFound):
            engine.start(case, tenant="acme", actor=who)
        with pytest.raises(NotFound):
            engine.get(started[0], actor=who)


def test_a_confined_engine_cannot_be_widened(sqlite_url):
    with Engine(sqlite_url, [case]) as engine:
        acme, theirs = engine.tenant("acme"), engine.start(case, actor=GLOBEX)
        ours = acme.start(case, actor=STAFF)
        assert acme.list(actor=STAFF) == acme.tenant(ALL_TENANTS).list() == acme.bind(case).list() == [ours]
        assert acme.list(actor=GLOBEX) == acme.tenant("globex").list() == acme.inbox(GLOBEX) == []
        for attempt in lambda: acme.start(case, actor=GLOBEX), lambda: acme.abort(theirs, actor=SYSTEM):
            with pytest.raises(NotFound):
                attempt()


def test_keys_are_for_each_tenant(make_engine):
    engine = make_engine(case)
    ours = engine.start(case, {"note": "a"}, key="k", actor=ACME)
    engine.start(case, key="k@acme", tenant=ODD)
    assert engine.find(case, "k") == engine.start(case, {"note": "a"}, key="k", tenant="acme") == ours

    theirs = engine.start(case, {"note": "b"}, key="k", actor=GLOBEX)
    assert [engine.find(case, "k", actor=who) for who in (ACME, GLOBEX, UNATTACHED)] == [ours, theirs, None]
    with refused(Conflict, "key-ambiguous"):
        engine.find(case, "k")
    once = [engine.start(case, actor=who, idempotency_key="i").id for who in (ACME, GLOBEX, ACME)]
    assert once[0] == once[2] != once[1]


def test_guards_subjects_and_start_requirements_are_for_each_tenant(make_engine):
    single = Workflow(
        "single",
        fields=[Field("about", type="subject", types=["contract"], required=True)],
        start=Start(requirements=[Requirement("one", type="singleSubject")]),
        stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")],
    )
    engine = make_engine(case, single, documents=RECORDS)
    for tenant in "acme", "globex", None:
        engine.start(single, {"about": RECORD}, tenant=tenant)
    with pytest.raises(Refused):
        engine.start(single, {"about": RECORD}, tenant="acme")
    assert [len(engine.list(subject=RECORD, actor=who)) for who in (ACME, None)] == [1, 3]

    engine.start(case, {"about": RECORD}, actor=ACME)
    engine.check_write("contract", "7", actor=GLOBEX)
    for who in ACME, STAFF, None:
        with pytest.raises(GuardDenied):
            engine.check_write("contract", "7", actor=who)


def test_children_handlers_and_waiting_messages_keep_the_tenant(make_engine):
    seen = []

    def note(data, ctx):
        seen.append((ctx.tenant, ctx.actor and ctx.actor.tenant))

    child = Workflow("child", stages=[Stage("work", run=note, on_success="done"), Stage("done")])
    split = Action("split", spawn=Spawn(child, for_each="[1]"), status="done")
    parent = Workflow(
        "parent",
        stages=[
            Stage("new", activities=[Activity("a", actions=[split])], actions=[Action("go", to="waiting")]),
            Stage("waiting", actions=[Action("paid", to="done", run=note)]),
            Stage("done"),
        ],
    )
    engine = make_engine(parent)
    id = engine.start(parent, actor=ACME).id
    engine.send(id, "paid", actor=STAFF)
    engine.fire(id, "split", actor=ACME)
    engine.run_due()
    engine.fire(id, "go")

    assert seen == [("acme", "acme"), ("acme", ALL_TENANTS)]
    assert [one.tenant for one in engine.list(actor=ACME)] == ["acme", "acme"]
    assert engine.erase(id, actor=ACME) == 2
    assert engine.counts(child) == engine.counts(child, actor=ACME) == {}


def test_a_person_of_another_tenant_cannot_be_named_assigned_or_made_a_stand_in(make_engine):
    ann, bob, gus = Actor("ann", tenant="acme"), Actor("bob", tenant="acme"), Actor("gus", tenant="globex")
    signing = Workflow(
        "signing",
        fields=[Field("signer", type="actor", required=True)],
        stages=[Stage("open", by=F.signer, actions=[Action("sign", to="signed")]), Stage("signed")],
    )
    engine = make_engine(signing, people=[ann, bob, gus, STAFF])
    id = engine.start(signing, {"signer": ann}, tenant="acme").id
    attempts = (
        lambda: engine.start(signing, {"signer": gus}, tenant="acme"),
        lambda: engine.assign(id, "gus"),
        lambda: engine.delegate("ann", "gus"),
        lambda: engine.delegate("ann", "gus", actor=GLOBEX),
    )
    for attempt in attempts:
        with refused(InvalidInput, "person-unknown"):
            attempt()

    engine.delegate("ann", "bob")
    assert (ids(engine.inbox(bob)), engine.stand_in("ann", actor=GLOBEX)) == ([id], None)
    engine.assign(id, "sam")
    assert engine.fire(id, "sign", actor=STAFF).stage == "signed"

    without_directory = make_engine(signing)
    other = without_directory.start(signing, {"signer": ann}, tenant="acme")
    for attempt in lambda: without_directory.assign(other, gus), lambda: without_directory.delegate(ann, gus):
        with refused(InvalidInput, "other-tenant"):
            attempt()


def test_calls_of_several_tenants_that_share_a_commit_stay_apart(url):
    async def race():
        async with AsyncEngine(url, [case]) as engine:
            ours = await engine.start_many(case, [{}] * 20, tenant="acme")
            calls = [engine.fire(one.id, "close", actor=who) for one in ours for who in (GLOBEX, ACME)]
            return await asyncio.gather(*calls, return_exceptions=True)

    outcomes = asyncio.run(race())
    assert {type(one) for one in outcomes[::2]} == {NotFound}
    assert {one.stage for one in outcomes[1::2]} == {"closed"}


@pytest.mark.parametrize("concurrency", [None, 1])
def test_one_tenants_backlog_does_not_come_before_anothers_jobs(url, concurrency):
    order = []

    def work(data, ctx):
        order.append(ctx.tenant)
        if order.count("small") == 3:
            worker.stop()

    stage = Stage("work", run=work, concurrency=concurrency, on_success="done")
    flow = Workflow("flow", stages=[stage, Stage("done")])
    with Engine(url, [flow]) as engine:
        engine.start_many(flow, [{}] * 2000, tenant="large")
        engine.start_many(flow, [{}] * 3, tenant="small")
        assert [one.due for one in engine.tenant("small").status().backlog] == [3]
        worker = Worker(engine)
        worker.run()
    last_small = max(n for n, tenant in enumerate(order) if tenant == "small")
    assert last_small < (10 if concurrency else 1100)  # a worker holds up to 512 jobs at once


def test_a_header_narrows_a_request_and_never_widens_it(sqlite_url):
    with Engine(sqlite_url, [case]) as engine:
        staff, acme = (TestClient(create_app(engine, lambda request, who=who: who)) for who in (STAFF, ACME))
        globex = {"Stagework-Tenant": "globex"}
        assert staff.post("/api/instances", json={"workflow": "case"}, headers=globex).json()["tenant"] == "globex"
        assert acme.post("/api/instances", json={"workflow": "case"}, headers=globex).status_code == 404
        assert acme.post("/api/instances", json={"workflow": "case"}).json()["tenant"] == "acme"

        def tenants(client, **options):
            return [one["tenant"] for one in client.get("/api/instances", **options).json()["items"]]

        assert (tenants(staff), tenants(staff, headers=globex)) == (["globex", "acme"], ["globex"])
        assert (tenants(acme), tenants(acme, headers=globex)) == (["acme"], [])
        assert staff.get("/api/instances", headers={"Stagework-Tenant": ""}).status_code == 400


def test_staff_who_choose_a_tenant_find_only_its_people(sqlite_url):
    people = [Actor("ann", name="Ann", tenant="acme"), Actor("gus", name="Gus", tenant="globex"), STAFF]
    with Engine(sqlite_url, [case], people=people) as engine:
        staff = TestClient(create_app(engine, lambda request: STAFF))

        def found(**headers):
            return {one["id"] for one in staff.get("/api/people", headers=headers).json()["items"]} - {STAFF.id}

        assert (found(), found(**{"Stagework-Tenant": "globex"})) == ({"ann", "gus"}, {"gus"})


@pytest.mark.parametrize("path", ["/", "/instances"])
def test_the_consoles_lists_tell_staff_whose_case_each_is(sqlite_url, path):
    work = Workflow("work", stages=[Stage("open", actions=[Action("end", to="done", roles="operator")]), Stage("done")])
    with Engine(sqlite_url, [work]) as engine:
        for tenant in "acme", "globex":
            engine.start(work, tenant=tenant)
        for reach, named in (ALL_TENANTS, [True, True]), ("acme", [False, False]):
            reader = Actor("ops", ["operator"], tenant=reach)
            page = TestClient(create_app(engine, lambda request, who=reader: who)).get(path).text
            assert [tenant in page for tenant in ("acme", "globex")] == named
