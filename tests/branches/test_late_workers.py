"""A family's overdue moves are made in the order in which they fell due, whoever comes to them and however late."""

from datetime import timedelta

import pytest

from stagework import Action, F, Field, NotAvailable, Spawn, Stage, Timeout, Workflow
from stagework.testing import advance
from tests.branches.kit import children, parent, statuses

GIVE_UP = Timeout("give-up", after="10d", to="late")
CANCEL = Action("cancel", to="late")


def lapsing(name, after):
    timers = [Timeout("lapse", after=after, to="lapsed")]
    stages = [Stage("open", actions=[Action("clear", to="cleared")], timers=timers), Stage("cleared"), Stage("lapsed")]
    return Workflow(name, stages=stages)


@pytest.fixture(params=["punctual", "late"])
def let_pass(request, clock):
    def let_pass(engine, delta):
        if request.param == "late":
            clock.jump(delta)
        advance(engine, delta if request.param == "punctual" else "0s")

    return let_pass


def ending(engine, instance):
    """Its stage, and on which day it got there."""
    instance = engine.get(instance)
    return instance.stage, (instance.entered_at - instance.started_at) / timedelta(days=1)


@pytest.mark.parametrize("rows", [3, 120])
def test_rows_in_sequence_lapse_before_the_parents_later_deadline(on_sqlite, let_pass, rows):
    each = Spawn(lapsing("part", "1h"), for_each=F.rows, at_once=1)
    flow = parent(each, fields=[Field("rows", type=list[int])], timers=[GIVE_UP], ends=["late"])
    engine = on_sqlite(flow)
    case = engine.start(flow, {"rows": list(range(rows))})
    let_pass(engine, "20d")
    assert ending(engine, case) == ("done", rows / 24)
    assert statuses(engine, case) == ["completed"] * rows


def test_branches_that_a_late_move_starts_lapse_before_the_next_deadline(make_engine, let_pass):
    stages = [
        Stage("waiting", timers=[Timeout("begin", after="1d", to="parts")]),
        Stage("parts", branches=[lapsing("part", "2d")], timers=[GIVE_UP], on_success="done"),
        Stage("done"),
        Stage("late"),
    ]
    flow = Workflow("parent", stages=stages)
    engine = make_engine(flow)
    case = engine.start(flow)
    let_pass(engine, "20d")
    assert ending(engine, case) == ("done", 3)


@pytest.mark.parametrize(("first", "second"), [("2d", "5d"), ("5d", "2d")])
def test_the_branch_that_lapses_first_decides_a_join_of_one(on_sqlite, let_pass, first, second):
    flow = parent(lapsing("first", first), lapsing("second", second), join=1)
    engine = on_sqlite(flow)
    case = engine.start(flow)
    let_pass(engine, "20d")
    assert ending(engine, case) == ("done", 2)
    assert statuses(engine, case) == ["completed" if after == "2d" else "aborted" for after in (first, second)]


@pytest.mark.parametrize("depth", [1, 2])
def test_an_action_on_a_parent_loses_to_its_branchs_deadline(make_engine, clock, depth):
    part = lapsing("part", "2d")
    flow = parent(part if depth == 1 else parent(part, name="middle"), actions=[CANCEL], ends=["late"])
    engine = make_engine(flow)
    case = engine.start(flow)
    clock.jump("3d")
    assert engine.explain(case.id).stage == "done"
    with pytest.raises(NotAvailable):
        engine.fire(case.id, "cancel")
    assert ending(engine, case) == ("done", 2)


def test_an_action_on_a_branch_loses_to_the_deadline_of_a_sibling_that_ends_the_stage(make_engine, clock):
    flow = parent(lapsing("quick", "2d"), lapsing("slow", "9d"), join=1)
    engine = make_engine(flow)
    case = engine.start(flow)
    clock.jump("3d")
    with pytest.raises(NotAvailable):
        engine.fire(children(engine, case)[1].id, "clear")
    assert statuses(engine, case) == ["completed", "aborted"]


def test_the_missed_rounds_of_a_branchs_loop_still_collapse(on_sqlite, clock):
    again = Timeout("again", after="1s", to="open")
    nagging = Workflow(
        "nagging",
        stages=[Stage("open", timers=[again], actions=[Action("clear", to="cleared")]), Stage("cleared")],
    )
    flow = parent(nagging, timers=[GIVE_UP], ends=["late"])
    engine = on_sqlite(flow)
    case = engine.start(flow)
    clock.jump("20d")
    engine.run_due()
    [child] = children(engine, case)
    assert (ending(engine, case), child.status) == (("late", 10), "aborted")
    assert child.visit < 5
