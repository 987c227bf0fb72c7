"""Automatic, manual, wait and terminal stages, and the routes between them."""

import asyncio
from dataclasses import asdict, dataclass, replace
from datetime import datetime

import pytest
from pydantic import BaseModel

from stagework import (
    SYSTEM,
    Action,
    Actor,
    F,
    Field,
    Forbidden,
    InvalidInput,
    NoMatchingRoute,
    NotAvailable,
    NotFound,
    Retry,
    Route,
    Stage,
    Timeout,
    Workflow,
)
from tests.engine.kit import DAY, HOUR, MIA, MINUTE, T0, TICK, broken, causes, moves, nothing, refused, wait
from tests.support.fronts import advance


@dataclass
class Candidate:
    name: str
    score: int | None = None
    reason: str | None = None


class Model(BaseModel):
    name: str
    score: int | None = None
    reason: str | None = None


FIELDS = [Field("name", type=str, required=True), Field("score", type=int), Field("reason", type=str)]


def set_attribute(candidate):
    candidate.score = 7


def set_item(candidate):
    candidate["score"] = 7


async def return_changes(candidate, ctx):
    await asyncio.sleep(0)
    return {"score": 7}


def hiring_with(screen, **data):
    routes = [Route("interview", when=F.score >= 5), Route("rejected")]
    actions = [Action("offer", to="hired", roles=["manager"]), Action("reject", to="rejected", accept=["reason"])]
    stages = [
        Stage("screening", run=screen, retry=Retry(3), on_error="interview", on_success=routes),
        Stage("interview", actions=actions, timers=[Timeout("expire", after=14 * DAY, to="rejected")]),
        Stage("hired"),
        Stage("rejected"),
    ]
    return Workflow("hiring", stages=stages, **data)


DOCUMENT = hiring_with(set_item, fields=FIELDS).to_dict()
SPELLINGS = {
    "dataclass": (hiring_with(set_attribute, data=Candidate), Candidate),
    "dataclass-copy": (hiring_with(lambda candidate: replace(candidate, score=7), data=Candidate), Candidate),
    "pydantic": (hiring_with(set_attribute, data=Model), Model),
    "pydantic-coroutine": (hiring_with(return_changes, data=Model), Model),
    "dict": (hiring_with(set_item, fields=FIELDS), dict),
    "document-coroutine": (Workflow.from_dict(DOCUMENT, handlers={"hiring.screening": return_changes}), dict),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_hiring_runs_alike_in_every_spelling(make_engine, spelling):
    hiring, make = SPELLINGS[spelling]
    engine = make_engine(hiring)
    ada, bob, cy = (engine.start(hiring, data) for data in (make(name="Ada"), {"name": "Bob"}, {"name": "Cy"}))
    assert (ada.stage, ada.status, ada.visit, ada.entered_at) == ("screening", "running", 1, T0)
    assert (engine.run_due(), engine.run_due()) == (3, 0)

    for nobody in None, Actor("sam"):
        with refused(engine, ada, Forbidden):
            engine.fire(ada.id, "offer", actor=nobody)
    ada = engine.fire(ada.id, "offer", actor=MIA)
    assert (ada.stage, ada.status, ada.visit, ada.incident) == ("hired", "completed", 3, None)
    assert ada.data == make(name="Ada", score=7, reason=None)
    assert moves(engine, ada) == [("success", "screening", "interview"), ("action", "offer", "hired")]
    assert engine.fire(bob.id, "reject", {"reason": "Not qualified"}).fields["reason"] == "Not qualified"
    advance(engine, 14 * DAY)
    assert moves(engine, cy)[-1] == ("timeout", "expire", "rejected")
    assert engine.counts(hiring) == {"hired": 1, "rejected": 2}


@pytest.mark.all_variants
def test_bind_gives_each_action_a_method(make_engine):
    hiring = SPELLINGS["dataclass"][0]
    actions = [Action("send-back", to="open"), Action("reject", to="shut"), Action("start", to="shut")]
    other = Workflow("other", stages=[Stage("open", actions=actions), Stage("shut")])
    engine = make_engine(hiring, other)
    Hiring, Other = engine.bind(hiring), engine.bind("other")
    Hiring.start(Candidate("Ada"), key="ada")
    engine.run_due()
    ada = Hiring.find("ada")
    with refused(engine, ada, NotFound, "belongs to workflow 'hiring'"):
        Other.reject(ada)
    assert Hiring.reject(ada, {"reason": "No"}, actor=MIA).data == Candidate("Ada", 7, "No")
    assert Hiring.get(ada.id).stage == "rejected"
    with refused(engine, ada, NotFound, "belongs to workflow 'hiring'"):
        Other.get(ada.id)
    with refused(engine, ada, NotFound, "belongs to workflow 'hiring'"):
        engine.send(ada.id, "reject", workflow=other)
    assert Other["start"](Other.start()).stage == "shut"
    assert Hiring.counts() == {"rejected": 1}
    assert Other.send_back(Other.start()).visit == 2
    with pytest.raises(AttributeError, match="Did you mean 'offer'"):
        Hiring.ofer(ada)


def test_success_routes_see_what_the_handler_wrote_and_the_first_match_wins(make_engine):
    routes = [Route("top", when=F.score >= 9), Route("interview", when=F.score >= 5), Route("out", when=F.score < 5)]
    screening = Stage("screening", run=lambda data: {"score": 10 // data["n"]}, on_success=routes, on_error="failed")
    stages = [screening, *map(Stage, ("top", "interview", "out", "failed"))]
    flow = Workflow("flow", fields=[Field("n", type=int), Field("score", type=int)], stages=stages)
    engine = make_engine(flow)
    started = engine.start_many(flow, [{"n": n} for n in (1, 2, 3, 0)])
    engine.run_due()
    assert [engine.get(one).stage for one in started] == ["top", "interview", "out", "failed"]


def test_a_null_condition_does_not_match_and_no_match_is_a_failure(make_engine):
    routes = [Route("escalated", when=F.priority == "high"), Route("queued", when=F.priority != "high")]
    fields = [Field("priority", type=str), Field("seen", type=bool)]

    def triage(name, **how):
        stage = Stage("triaging", run=lambda data: {"seen": True}, **how)
        return Workflow(name, fields=fields, stages=[stage, Stage("escalated"), Stage("queued"), Stage("other")])

    fallback = triage("fallback", on_success=[*routes, Route("other")])
    erring = triage("erring", on_success=routes, on_error="other")
    timed = triage("timed", on_success=routes, timers=[Timeout("give-up", after="1h", to="other")])
    engine = make_engine(fallback, erring, timed)
    a, b, c, low = *map(engine.start, (fallback, erring, timed)), engine.start(erring, {"priority": "low"})
    engine.run_due()
    assert moves(engine, low) == [("success", "triaging", "queued")]
    assert moves(engine, a) == [("success", "triaging", "other")]
    assert moves(engine, b) == [("error", "triaging", "other")]
    error = engine.history(b)[-1].error
    assert (error.type, error.code) == ("NoMatchingRoute", "no-matching-route")
    assert "stage 'triaging'" in error.message and "priority" in error.message
    assert engine.get(b).fields["seen"] is None
    assert (engine.get(c).stage, engine.get(c).incident.code) == ("triaging", "no-matching-route")
    wait(engine, "1h")
    assert (engine.get(c).stage, engine.get(c).incident) == ("other", None)


def test_a_route_may_lead_to_its_own_stage_or_an_earlier_one(make_engine):
    def count(name):
        return lambda data: {name: data[name] + 1}

    again = [Route("attempting", when=F.attempts < 3), Route("checking")]
    stages = [
        Stage("attempting", run=count("attempts"), on_success=again),
        Stage("checking", run=count("checks"), on_success=[Route("attempting", when=F.checks < 2), Route("done")]),
        Stage("done"),
    ]
    flow = Workflow("flow", fields=[Field(n, type=int, initial_value=0) for n in ("attempts", "checks")], stages=stages)
    engine = make_engine(flow)
    one = engine.start(flow)
    assert engine.run_due() == 6
    one = engine.get(one)
    assert (one.stage, one.visit, one.fields) == ("done", 7, {"attempts": 4, "checks": 2})


def test_a_wait_stage_offers_nothing_and_is_left_by_the_clock(make_engine):
    stages = [
        Stage("cooling_off", timers=[Timeout("period_elapsed", after="14d", to="scheduled")]),
        Stage("scheduled", timers=[Timeout("due", after="1m", field="run_at", to="running")]),
        Stage("running"),
    ]
    flow = Workflow("flow", fields=[Field("run_at", type=datetime)], stages=stages)
    engine = make_engine(flow)
    soon, late = engine.start_many(flow, [{"run_at": T0 + 15 * DAY}, {"run_at": T0 + 20 * DAY + HOUR}])
    with refused(engine, soon, NotAvailable):
        engine.fire(soon, "period_elapsed")
    assert wait(engine, 14 * DAY - TICK) == 0
    assert wait(engine, TICK) == 2
    advance(engine, "30d")
    assert [engine.get(one).entered_at - T0 for one in (soon, late)] == [15 * DAY + MINUTE, 20 * DAY + HOUR + MINUTE]


def test_a_shared_action_name_has_the_target_roles_and_input_of_the_present_stage(make_engine):
    reject = Action("reject", to="rejected")
    stages = [
        Stage("initial_review", roles="agent", actions=[Action("complete", to="detailed_review"), reject]),
        Stage("detailed_review", roles="manager", actions=[Action("complete", to="done", accept="note"), reject]),
        Stage("done"),
        Stage("rejected"),
    ]
    flow = Workflow("flow", fields=[Field("note", type=str)], stages=stages)
    engine, agent = make_engine(flow), Actor("al", roles=["agent"])
    one, two, three = (started.id for started in engine.start_many(flow, [{}] * 3))
    with refused(engine, one, Forbidden, "'agent'"):
        engine.fire(one, "complete", actor=MIA)
    with refused(engine, one, InvalidInput, "note"):
        engine.fire(one, "complete", {"note": "early"}, actor=agent)
    assert [o.instance.stage for o in engine.fire_many([one, two], "complete", actor=agent)] == ["detailed_review"] * 2
    with refused(engine, one, Forbidden, "'manager'"):
        engine.fire(one, "complete", actor=agent)
    assert engine.fire(one, "complete", {"note": "fine"}, actor=MIA).stage == "done"
    assert engine.fire(two, "reject", actor=MIA).stage == engine.fire(three, "reject", actor=agent).stage == "rejected"
    with refused(engine, one, NotAvailable, "already completed"):
        engine.fire(one, "reject", actor=MIA)


def test_an_actions_routes_see_its_input_but_not_its_writes(make_engine):
    routes = [Route("fast_track", when=F.priority == "urgent"), Route("standard", when=F.priority == "normal")]
    actions = [
        Action("complete", accept="priority", to=routes),
        Action("by-set", set={"priority": "urgent"}, to=routes),
        Action("by-code", run=lambda data: {"priority": "urgent"}, to=routes),
    ]
    stages = [Stage("review", actions=actions), Stage("fast_track"), Stage("standard")]
    flow = Workflow("flow", fields=[Field("priority", type=str)], stages=stages)
    engine = make_engine(flow)

    def outcome(*call):
        one = engine.fire(engine.start(flow, {"priority": "normal"}), *call)
        return one.stage, one.fields["priority"]

    assert outcome("complete") == ("standard", "normal")
    assert outcome("complete", {"priority": "urgent"}) == ("fast_track", "urgent")
    assert outcome("by-set") == outcome("by-code") == ("standard", "urgent")
    unset = engine.start(flow)
    for params in None, {"priority": "low"}:
        with refused(engine, unset, NoMatchingRoute, "action 'complete'"):
            engine.fire(unset, "complete", params)


def test_a_loop_back_route_belongs_to_the_stage_that_declares_it(make_engine):
    def approve(stage):
        return Action("approve", to=[Route("approved", when=F.ready), Route(stage)])

    stages = [
        Stage("pending", actions=[approve("pending")], timers=[Timeout("late", after="1d", to="overdue")]),
        Stage("overdue", actions=[approve("overdue")]),
        Stage("approved"),
    ]
    flow = Workflow("flow", fields=[Field("ready", type=bool)], stages=stages)
    engine = make_engine(flow)
    one = engine.start(flow).id
    engine.clock.jump("1d")
    assert engine.explain(one).actions[0].leads_to == engine.fire(one, "approve").stage == "overdue"


def test_a_route_reads_the_present_value_of_a_record_and_a_failed_read_is_no_false(make_engine):
    accounts = {"a": {"vip": False}}
    go = Action("go", to=[Route("vip", when=F.account.vip), Route("open")])
    fields = [Field("account", type="doc.ref", types=["account"])]
    flow = Workflow("flow", fields=fields, stages=[Stage("open", actions=[go]), Stage("vip")])
    engine = make_engine(flow, documents={"account": lambda id: accounts[id]})
    one = engine.start(flow, {"account": {"type": "account", "id": "a"}}).id
    assert engine.fire(one, "go").stage == "open"
    del accounts["a"]
    with refused(engine, one, Exception, "KeyError") as caught:
        engine.fire(one, "go")
    assert caught.value.code == "records-unavailable"
    accounts["a"] = {"vip": True}
    assert engine.fire(one, "go").stage == "vip"


def test_the_initial_stage_is_the_marked_one_else_the_first_that_is_not_terminal(make_engine):
    def flow(name, initial):
        review = Stage("review", initial=initial, actions=[Action("approve", to="done"), Action("redo", to="intake")])
        return Workflow(name, stages=[Stage("done"), Stage("intake", run=nothing, on_success="review"), review])

    engine = make_engine(flow("marked", True), flow("plain", False))
    assert (engine.start("marked").stage, engine.start("plain").stage) == ("review", "intake")


@pytest.mark.parametrize("style", ["in-place", "whole-dict", "object", "object-as-dict"])
def test_only_what_a_handler_changed_is_written(make_engine, style):
    def screen(data, ctx):
        other.edit(ctx.instance_id, {"reason": "edited meanwhile"}, actor=SYSTEM)
        if style == "in-place":
            return set_item(data)
        if style == "object":
            return replace(data, score=7)
        return (data if style == "whole-dict" else asdict(data)) | {"score": 7}

    hiring = hiring_with(screen, **{"data": Candidate} if "object" in style else {"fields": FIELDS})
    engine, other = make_engine(hiring), make_engine(hiring)
    ada = engine.start(hiring, {"name": "Ada", "reason": "old"})
    engine.run_due()
    assert engine.get(ada).fields == {"name": "Ada", "score": 7, "reason": "edited meanwhile"}
    assert engine.history(ada)[-1].changes == {"score": 7}


def test_a_handler_is_found_by_its_place_and_is_never_replayed(make_engine):
    seen = []

    def fake(candidate, ctx):
        seen.append((ctx.instance_id, ctx.attempt, ctx.actor, ctx.now, ctx.cancelled, ctx.params))
        candidate.score = 5

    hiring = hiring_with(broken, data=Candidate)
    first = make_engine(hiring, handlers={"hiring.screening": fake})
    ada = first.start(hiring, {"name": "Ada"}, key="ada", actor=MIA)
    wait(first, "1m")
    first.close()
    restarted = make_engine(hiring, handlers={"hiring.screening": fake})
    assert restarted.start(hiring, {"name": "Ada"}, key="ada").stage == "interview"
    assert restarted.run_due() == 0
    assert restarted.fire(ada.id, "offer", actor=MIA).stage == "hired"
    assert seen == [(ada.id, 1, MIA, T0 + MINUTE, False, {})]
    assert causes(restarted, ada) == ["start", "success", "action"]
