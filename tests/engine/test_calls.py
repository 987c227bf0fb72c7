"""One operation, one commit: stale snapshots, idempotency keys, races, an action's own code, and repairs."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import psycopg
import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    Conflict,
    Effect,
    Engine,
    Every,
    F,
    Field,
    InvalidInput,
    NotAvailable,
    NotFound,
    Param,
    Refused,
    Stage,
    StageworkError,
    Timeout,
    Transition,
    Workflow,
)
from tests.engine.kit import MIA, causes, moves, nothing, refused, wait
from tests.support.fronts import eventually

paper = Workflow(
    "paper",
    fields=[Field("text", type=str, editable=True), Field("rounds", type=int, initial_value=0)],
    stages=[
        Stage(
            "review",
            fields=[Field("remark", type=str, editable=True)],
            actions=[
                Action("approve", to="publishing", params=[Param("fee", type=Decimal)]),
                Action("reject", to="rejected"),
                Action("rework", to="review", set={"rounds": F.rounds + 1}),
            ],
            timers=[Every("nudge", interval="1d", run=nothing), Timeout("expire", after="9d", to="rejected")],
        ),
        Stage("publishing", run=nothing, on_success="published"),
        Stage("published"),
        Stage("rejected"),
    ],
)


def test_a_decision_applies_to_what_the_person_saw(make_engine):
    engine = make_engine(paper)
    seen = engine.start(paper)
    wait(engine, "1d")  # an event that changes nothing makes nothing stale
    edited = engine.edit(seen, {"text": "new", "remark": "fresh at each visit"}, actor=MIA)
    with refused(engine, seen, Conflict, "by 'mia' changing text, remark") as caught:
        engine.fire(seen, "approve")
    assert (caught.value.instance, caught.value.stage) == (seen.id, "review")
    again = engine.fire(edited, "rework")
    assert (again.stage, again.visit, again.fields["remark"]) == ("review", 2, None)
    for call in engine.abort, engine.retry, engine.undo, lambda *target, **how: engine.send(*target, "reject", **how):
        with refused(engine, seen, Conflict, "'rework'"):
            call(edited)
        with refused(engine, seen, Conflict, "'rework'"):
            call(seen.id, expect=edited.etag)
    with refused(engine, seen, Conflict, "not one of this instance"):
        engine.fire(seen.id, "approve", expect=engine.start(paper).etag)
    assert engine.fire(seen.id, "approve", expect=again.etag).stage == "publishing"


def test_an_idempotency_key_belongs_to_one_call_on_one_instance(make_engine):
    engine = make_engine(paper)
    one, other = engine.start_many(paper, [{}, {}])
    with refused(engine, one, NotAvailable):
        engine.fire(one, "aprove", idempotency_key="k")
    first = engine.fire(one, "rework", idempotency_key="k")
    assert engine.fire(one, "rework", {}, idempotency_key="k") == first  # a double click, with the same snapshot
    for call in (
        lambda: engine.fire(one.id, "reject", idempotency_key="k"),
        lambda: engine.fire(one.id, "rework", actor=MIA, idempotency_key="k"),
        lambda: engine.abort(one.id, idempotency_key="k"),
    ):
        with refused(engine, one, Conflict, "another call"):
            call()
    assert engine.fire(other, "reject", idempotency_key="k").stage == "rejected"
    engine.fire(one.id, "approve", {"fee": Decimal("1.10")}, idempotency_key="fee")
    engine.run_due()
    assert engine.fire(one.id, "approve", {"fee": Decimal("1.10")}, idempotency_key="fee").stage == "published"
    assert causes(engine, one) == ["start", "action", "action", "success"]


def test_a_repeated_start_changes_nothing(make_engine):
    engine = make_engine(paper)
    first = engine.start(paper, {"text": "a"}, key=7)
    engine.clock.jump("12h")
    due = engine.next_due()
    assert engine.start(paper, {"text": "a"}, key="7") == first
    with refused(engine, first, Conflict, "different text"):
        engine.start(paper, {"text": "b"}, key=7)
    assert (engine.next_due(), engine.counts(paper)) == (due, {"review": 1})


@pytest.mark.all_variants
def test_people_and_a_timer_who_race_have_one_winner(make_engine):
    engines = [make_engine(paper) for _ in range(3)]
    ids = [one.id for one in engines[0].start_many(paper, [{}] * 30)]
    wins = []

    def decide(engine, action):
        for n, id in enumerate(ids):
            if (n, action) == (15, "approve"):
                engine.clock.jump("9d")
            try:
                wins.append(engine.fire(id, action).id)
            except NotAvailable as error:
                assert "Latest move" in error.message

    with ThreadPoolExecutor() as pool:
        racers = [pool.submit(decide, engines[0], "approve"), pool.submit(decide, engines[1], "reject")]
        while not all(racer.done() for racer in racers):
            engines[2].run_due()
        assert [racer.result() for racer in racers] == [None, None]
    exits = {id: [e.cause for e in engines[0].history(id) if e.from_stage == "review"] for id in ids}
    assert exits == {id: ["action" if id in wins else "timeout"] for id in ids}
    assert len(wins) == len(set(wins)) >= 15


def test_fire_many_reports_each_outcome_in_the_order_given(make_engine):
    engine = make_engine(paper)
    fine, stale, done = engine.start_many(paper, [{}] * 3)
    engine.edit(stale, {"text": "changed"})
    engine.fire(done, "reject")
    outcomes = engine.fire_many([done.id, "nonsense", stale, fine, "0" * 24, fine.id], "reject")
    assert [type(one.error).__name__ for one in outcomes] == (
        ["NotAvailable", "NotFound", "Conflict", "NoneType", "NotFound", "NotAvailable"]
    )
    assert (outcomes[3].ok, outcomes[3].instance.stage, engine.get(stale).stage) == (True, "rejected", "review")
    assert engine.fire_many([], "reject") == []


@pytest.mark.all_variants
@pytest.mark.parametrize("style", ["def", "async"])
def test_an_actions_code_runs_in_the_transaction_and_may_refuse(make_engine, style):
    seen = []

    def check(data, ctx):
        seen.append((data["amount"], data["stamped"], ctx.actor, ctx.params, ctx.connection is not None))
        if data["amount"] > 100:
            raise Refused("Over your limit.")
        data["share"] = 100 // data["amount"]

    async def check_later(data, ctx):
        await asyncio.sleep(0)
        return check(data, ctx)

    run = check if style == "def" else check_later
    pay = Action("pay", accept="amount", set={"stamped": True}, run=run, effects=[Effect("receipt")], to="paid")
    fields = [Field("amount", type=int), Field("share", type=int), Field("stamped", type=bool)]
    engine = make_engine(flow := Workflow("flow", fields=fields, stages=[Stage("open", actions=[pay]), Stage("paid")]))
    one = engine.start(flow)
    with refused(engine, one, Refused, "Over your limit") as caught:
        engine.fire(one, "pay", {"amount": 101}, actor=MIA)
    assert (caught.value.instance, caught.value.stage) == (one.id, "open")
    with refused(engine, one, ZeroDivisionError):
        engine.fire(one, "pay", {"amount": 0})
    engine.explain(one)
    paid = engine.fire(one, "pay", {"amount": 50}, actor=MIA)
    assert (paid.fields["share"], [effect.name for effect in paid.effects]) == (2, ["receipt"])
    assert seen[2:] == [(50, True, MIA, {"amount": 50}, True)]


def test_repairs_overrule_the_workflow_and_do_nothing_where_there_is_nothing_to_do(make_engine):
    engine = make_engine(paper)
    one, two = (started.id for started in engine.start_many(paper, [{}, {}]))
    assert engine.move(one, "review").visit == 1
    assert engine.move(one, "publishing", actor=MIA, reason="Signed on paper").stage == "publishing"
    aborted = engine.abort(one, "Duplicate")
    assert (aborted.stage, aborted.status) == ("publishing", "aborted")
    assert engine.abort(one) == engine.move(one, "review") == engine.retry(one) == aborted
    assert engine.move(two, "published").status == "completed"
    assert wait(engine, "30d") == 0
    assert [(e.cause, e.reason) for e in engine.history(one)[1:]] == [
        ("move", "Signed on paper"),
        ("abort", "Duplicate"),
    ]


def test_a_finished_activity_can_be_reset(make_engine):
    works = [
        Activity(name, actions=[Action(f"fail-{name}", status="failed"), Action(name, status="done")]) for name in "ab"
    ]
    flow = Workflow("flow", stages=[Stage("open", activities=works, transitions=[Transition("done")]), Stage("done")])
    engine = make_engine(flow)
    one = engine.start(flow).id
    with refused(engine, one, NotAvailable, "still active"):
        engine.reset_activity(one, "a", "skipped")
    engine.fire(engine.fire(one, "fail-a"), "fail-b")
    assert engine.reset_activity(one, "a").activities == {"a": "active", "b": "failed"}
    engine.fire(one, "a")
    assert engine.reset_activity(one, "b", "skipped") == engine.reset_activity(one, "b")  # finished: nothing to do
    assert moves(engine, one) == [("transition", "to-done", "done")]


@dataclass
class Basket:
    items: list[dict[str, Any]] = field(default_factory=list)
    extra: Any = None


def test_nothing_that_a_snapshot_gives_or_was_given_can_change_it(make_engine):
    send = Action("go", when=True, status="done", effects=[Effect("mail", bindings={"items": F.items})])
    work = Activity("pack", fields=[Field("tags", type=list[str], initial_value=["a"])], actions=[send])
    stage = Stage("open", activities=[work], transitions=[Transition("done", when="$effectStatus.mail == 'done'")])
    engine = make_engine(flow := Workflow("flow", data=Basket, stages=[stage, Stage("done")]))
    given, context = Basket([{"sizes": [1]}], {"deep": [1]}), {"tenant": ["a"]}
    one = engine.start(flow, given, context=context)

    def spoil(value):
        if isinstance(value, dict | list):
            for part in list(value.values() if isinstance(value, dict) else value):
                spoil(part)
            value.clear()

    spoil([vars(given), context, vars(one.data), one.fields, one.context, one.activities, one.activity_fields])
    spoil([one.to_dict(), one.effects[0].input, *(event.changes for event in engine.history(one))])
    assert one == engine.get(one.id)
    assert (one.data, one.effects[0].input) == (Basket([{"sizes": [1]}], {"deep": [1]}), {"items": [{"sizes": [1]}]})
    for snapshot, name in (one, "stage"), (one, "fields"), (one, "other"), (engine.history(one)[0], "cause"):
        with pytest.raises(AttributeError):
            setattr(snapshot, name, None)
    assert engine.start(flow).activity_fields == {"pack": {"tags": ["a"]}}


def test_an_effect_is_finished_from_outside_once(make_engine):
    go = Action("go", effects=[Effect("sign", outputs=[Field("by", type=str)])])
    signed = Transition("done", when="$effects.sign.by == 'ann'")
    flow = Workflow("flow", stages=[Stage("open", actions=[go], transitions=[signed]), Stage("done")])
    engine = make_engine(flow)
    one = engine.fire(engine.start(flow), "go")
    for outputs, how in ({"by": 1}, {}), ({"who": "ann"}, {}), ({"by": "ann"}, {"status": "failed"}):
        with refused(engine, one, InvalidInput):
            engine.complete_effect(one, "sign", outputs, **how)
    assert engine.complete_effect(one, one.effects[0].key, {"by": "ann"}, actor=Actor("notary")).stage == "done"
    with refused(engine, one, NotFound, "completed already"):
        engine.complete_effect(one.id, "sign")


def test_an_actions_code_may_call_the_engine_and_those_calls_share_its_fate(url):
    def sweep(data, ctx):
        others = [one for one in engine.list(connection=ctx.connection) if one.id != ctx.instance_id]
        engine.fire_many(others, "lose", connection=ctx.connection)
        if not ctx.actor:
            raise Refused("Say who you are.")

    def own(data, ctx):
        engine.fire(ctx.instance_id, "lose", connection=ctx.connection)

    actions = [Action("win", run=sweep, to="won"), Action("lose", to="lost"), Action("both", run=own, to="won")]
    with Engine(
        url, [Workflow("race", stages=[Stage("open", actions=actions), Stage("won"), Stage("lost")])]
    ) as engine:
        one, *_ = engine.start_many("race", [{}] * 3)
        with refused(engine, one, Refused):
            engine.fire(one, "win")
        with refused(engine, one, StageworkError):
            engine.fire(one, "both")
        assert engine.counts("race") == {"open": 3}
        engine.fire(one, "win", actor=MIA)
        assert engine.counts("race") == {"won": 1, "lost": 2}


def test_a_start_that_waits_on_a_key_wins_if_the_first_rolls_back(postgres_url, postgres_server):
    with Engine(postgres_url, [paper]) as engine, ThreadPoolExecutor() as pool:
        engine.start(paper)
        with psycopg.connect(postgres_server) as first, psycopg.connect(postgres_server, autocommit=True) as watcher:
            engine.start(paper, {"text": "first"}, key="k", connection=first)
            second = pool.submit(engine.start, paper, {"text": "second"}, key="k")
            blocked = "select 1 from pg_stat_activity where %s = any(pg_blocking_pids(pid))"
            eventually(lambda: watcher.execute(blocked, [first.info.backend_pid]).fetchone())
            first.rollback()
        assert second.result() == engine.find(paper, "k")
        assert (second.result().fields["text"], engine.counts(paper)) == ("second", {"review": 2})
