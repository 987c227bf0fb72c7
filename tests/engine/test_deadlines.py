"""The deadline decides, not the worker's lag."""

from datetime import datetime

import pytest

from stagework import SYSTEM, Action, Conflict, Field, NotAvailable, Stage, Timeout, Workflow
from tests.engine.kit import DAY, HOUR, T0, TICK, causes, moves, nothing, times, wait
from tests.support.refusals import refused

review = Workflow(
    "review",
    fields=[Field("due", type=datetime, editable=True)],
    stages=[
        Stage(
            "review",
            actions=[Action("approve", to="approved"), Action("rework", to="draft")],
            timers=[Timeout("expire", after="5d", to="expired"), Timeout("cut-off", field="due", to="missed")],
        ),
        Stage("draft", actions=[Action("submit", to="review")]),
        Stage("approved"),
        Stage("expired"),
        Stage("missed"),
    ],
)


def test_a_call_after_an_unprocessed_expiry_loses_to_it_and_the_expiry_stays(make_engine):
    engine = make_engine(review)
    early, late, stale, edited, aborted = engine.start_many(review, [{}] * 5)
    engine.clock.jump(5 * DAY - TICK)
    assert engine.fire(early, "approve").stage == "approved"
    engine.clock.jump(TICK)
    with refused(NotAvailable, "finished", latest_move="timeout 'expire' from 'review' to 'expired'"):
        engine.fire(late.id, "approve")
    with refused(Conflict, "stale", changes="timeout 'expire' from 'review' to 'expired'"):
        engine.fire(stale, "approve")
    with pytest.raises(NotAvailable):
        engine.edit(edited.id, {"due": T0 + 9 * DAY})
    assert engine.abort(aborted.id).status == "completed"
    assert engine.counts(review) == {"approved": 1, "expired": 4}
    assert engine.run_due() == 0
    assert [(e.cause, e.at, e.actor) for e in engine.history(late)[1:]] == [("timeout", T0 + 5 * DAY, None)]


def test_of_overdue_timeouts_the_earliest_wins_and_of_equal_ones_the_first_declared(make_engine):
    engine = make_engine(review)
    started = engine.start_many(review, [{"due": T0 + day * DAY} for day in (4, 5, 6)])
    wait(engine, "30d")
    assert [engine.get(one).stage for one in started] == ["missed", "expired", "expired"]


def test_a_timer_ends_with_its_visit(make_engine):
    engine = make_engine(review)
    one = engine.start(review).id
    engine.clock.jump("4d")
    engine.fire(engine.fire(one, "rework"), "submit")
    assert wait(engine, 5 * DAY - TICK) == 0
    wait(engine, TICK)
    assert times(engine, one, "expire") == [T0 + 9 * DAY]


def test_a_chain_of_timeouts_keeps_its_instants_and_a_loop_collapses(make_engine):
    def hop(name, to):
        return Stage(name, timers=[Timeout("on", after="1d", to=to)])

    last = Stage("c", actions=[Action("take", to="d")], timers=[Timeout("on", after="9d", to="d")])
    chain = Workflow("chain", stages=[hop("a", "b"), hop("b", "c"), last, Stage("d")])
    loop = Workflow("loop", stages=[hop("a", "b"), hop("b", "a")])
    engine = make_engine(chain, loop)
    linked, looping = engine.start(chain).id, engine.start(loop).id
    engine.clock.jump("7d")
    assert engine.fire(linked, "take", actor=SYSTEM).stage == "d"  # offered only because the chain has run
    assert times(engine, linked, "on") == [T0 + DAY, T0 + 2 * DAY]
    wait(engine, "993d")
    assert times(engine, looping, "on") == [T0 + DAY, T0 + 2 * DAY, T0 + 1000 * DAY]
    assert engine.get(looping).incident is None


@pytest.mark.parametrize(("takes", "stage"), [(HOUR - TICK, "done"), (HOUR, "late")], ids=["in-time", "late"])
def test_a_result_is_judged_at_the_time_that_its_handler_finished(make_engine, clock, takes, stage):
    def slow(data):
        clock.jump(takes)
        return {"answer": 42}

    working = Stage("working", run=slow, on_success="done", timers=[Timeout("limit", after="1h", to="late")])
    flow = Workflow("flow", fields=[Field("answer", type=int)], stages=[working, Stage("done"), Stage("late")])
    engine = make_engine(flow)
    one = engine.start(flow)
    engine.run_due()
    assert (engine.get(one).stage, engine.get(one).fields["answer"]) == (stage, 42 if stage == "done" else None)
    assert causes(engine, one)[1:] == (["success"] if stage == "done" else ["timeout", "discard"])


def test_a_handler_does_not_begin_after_its_stage_has_expired(make_engine):
    ran = []
    working = Stage("working", run=ran.append, on_success="done", timers=[Timeout("limit", after="1h", to="late")])
    reminding = Stage(
        "late", timers=[Timeout("remind", after="1h", run=nothing), Timeout("end", after="2h", to="done")]
    )
    engine = make_engine(flow := Workflow("flow", stages=[working, reminding, Stage("done")]))
    one = engine.start(flow)
    wait(engine, "1d")
    assert not ran
    assert causes(engine, one) == ["start", "timeout", "timeout"]
    assert moves(engine, one)[-1] == ("timeout", "end", "done")


def test_results_that_share_a_late_commit_are_each_judged_by_their_own_time(make_engine, clock):
    finished = {}

    def step(data, ctx):
        clock.jump("10m")
        finished[ctx.instance_id] = clock.now()

    working = Stage("working", run=step, on_success="done", timers=[Timeout("limit", after="1h", to="late")])
    engine = make_engine(flow := Workflow("flow", stages=[working, Stage("done"), Stage("late")]))
    engine.start_many(flow, [{}] * 20)
    engine.run_due()
    assert engine.counts(flow) == {"done": 5, "late": 15}
    assert all(one.entered_at == finished[one.id] for one in engine.list(flow, stage="done"))
