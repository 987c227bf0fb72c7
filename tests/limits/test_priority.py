"""Higher priority goes first, and lower is not starved."""

import pytest

from stagework import Action, Engine, F, Field, InvalidInput, Limit, Spawn, Stage, Workflow
from stagework.testing import advance
from tests.web.clients import mounted


def noting(order, name="job", **options):
    stage = Stage("work", run=lambda data, ctx: order.append(ctx.fields["n"]), on_success="done", **options)
    return Workflow(name, fields=[Field("n", type=int)], stages=[stage, Stage("done")])


def test_higher_goes_first_across_workflows(make_engine, clock):
    order = []
    flows = noting(order), noting(order, "other")
    engine = make_engine(*flows)
    for turn, priority in enumerate([0, -5, 3, 1000, 1, -1]):
        started = engine.start_many(flows[turn % 2], [{"n": priority}] * 3, priority=priority)
        assert engine.get(started[0]).priority == priority
        clock.jump("1h")
    engine.run_due()
    assert order == [n for n in (1000, 3, 1, 0, -1, -5) for _ in range(3)]


@pytest.mark.parametrize("per", [None, "$context.supplier"])
def test_higher_goes_first_under_a_limit(sqlite_url, clock, per):
    order = []
    flow = noting(order, limit=Limit("erp", rate="1/s", per=per))
    with Engine(sqlite_url, [flow], clock=clock) as engine:
        engine.start_many(flow, [{"n": 0}] * 3)
        engine.run_due()
        engine.start_many(flow, [{"n": 1}] * 3, priority=1)
        advance(engine, "1m")
    assert order == [0, 1, 1, 1, 0, 0]


def test_higher_goes_first_though_it_is_behind_a_job_whose_key_is_full(make_engine, clock):
    order = []
    engine = make_engine(noting(order, limit=[Limit("erp", rate="1/s"), Limit("each", rate="1/m", per=F.n)]))
    engine.start("job", {"n": 1}, inline=True)
    for n, priority in (1, 5), (2, 5), (3, 0):
        engine.start("job", {"n": n}, priority=priority)
        clock.jump("1s")
    engine.run_due()
    assert order == [1, 2]


def test_low_priority_has_its_share_under_a_stream_of_high(sqlite_url, clock):
    order = []
    flow = noting(order, limit=Limit("erp", rate="10/m"))
    with Engine(sqlite_url, [flow], clock=clock) as engine:
        engine.start_many(flow, [{"n": 0}] * 50)
        engine.start_many(flow, [{"n": 1}] * 200, priority=1)
        advance(engine, "9m")
    assert order[:20] == [1] * 20
    assert 3 <= order.count(0) <= 5


def test_children_inherit_it(sqlite_url, clock):
    order = []
    child = noting(order)
    spawn = Action("go", to="done", spawn=Spawn(child, for_each=["a"], with_={"n": F.n}))
    parent = Workflow("parent", fields=[Field("n", type=int)], stages=[Stage("wait", actions=[spawn]), Stage("done")])
    with Engine(sqlite_url, [parent], clock=clock) as engine:
        for n in 0, 7:
            engine.fire(engine.start(parent, {"n": n}, priority=n), "go")
        engine.run_due()
    assert order == [7, 0]


@pytest.mark.parametrize("priority", ["high", 1.5, True, None, 1001, -(10**30)])
def test_what_is_no_priority_is_refused(sqlite_url, priority):
    with Engine(sqlite_url, [noting([])]) as engine, pytest.raises(InvalidInput, match="from -1000 to 1000"):
        engine.start("job", priority=priority)


def test_requests_give_it(sqlite_url, clock):
    with mounted(sqlite_url, clock) as site:
        row = {"data": {"what": "taxi", "amount": "12.50"}}
        one = site.ann.raw("POST", "/workflows/expense/instances", json=row | {"priority": 3})
        many = site.ann.raw("POST", "/workflows/expense/bulk/start", json={"instances": [row], "priority": -3})
        assert (one.json()["priority"], many.json()["items"][0]["priority"]) == (3, -3)
