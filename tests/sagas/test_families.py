"""A rollback that reaches children and branches."""

import pytest

from stagework import Action, Field, NotAvailable, Retry, Spawn, Stage, Var, Workflow
from stagework.core.stages import rollback
from tests.sagas.kit import CANCEL, raises

NAME = [Field("name", type=str, input=True)]


def leg(log):
    return Workflow(
        "leg",
        fields=NAME,
        stages=[
            log.step("book", "open", label=" {name}", retry=Retry(2, on=TimeoutError)),
            Stage("open", actions=[Action("confirm", to="pay")]),
            log.step("pay", "done", label=" {name}"),
            Stage("done"),
        ],
    )


def tour(log, child=None, **more):
    legs = Spawn(child or leg(log), for_each=["a", "b"], with_={"name": Var.row})
    return Workflow(
        "tour",
        actions=[CANCEL],
        stages=[
            log.step("deposit", "legs"),
            Stage("legs", branches=[legs], on_success="insure", **more),
            log.step("insure", "ready"),
            Stage("ready", actions=[Action("go", to="done")]),
            Stage("done"),
            Stage("cancelled", rollback=True),
        ],
    )


def begun(engine, *confirmed):
    id = engine.start("tour").id
    engine.run_due()
    legs = {one.fields["name"]: one.id for one in engine.list(parent=id)}
    for name in confirmed:
        engine.fire(legs[name], "confirm")
        engine.run_due()
    return id, legs


def done(log):
    return [entry for entry in log if not entry.startswith("-")]


def test_the_whole_family_is_undone_in_one_order(make_engine, log, monkeypatch):
    monkeypatch.setattr(rollback, "PLANNED", 2)
    engine = make_engine(tour(log))
    id, _ = begun(engine, "b", "a")
    engine.fire(id, "cancel")
    engine.run_due()
    assert len(done(log)) == 6 and log.undone == done(log)[::-1]
    assert engine.get(id).status == "completed"


def test_running_branches_are_stopped_waited_for_and_undone_one_at_a_time(engine_of, log):
    engine = engine_of(tour(log))
    id, legs = begun(engine)
    engine.fire(legs["a"], "confirm")
    log.during["pay a"] = lambda _: engine.abort(id)
    log.during["-pay a"] = lambda _: log.append(f"{sum(one.due for one in engine.status().backlog)} others")
    engine.run_due()
    assert log[3:6] == ["pay a", "0 others", "-pay a"]
    assert log.undone == ["pay a", *log[2::-1]]
    assert {engine.get(one).status for one in legs.values()} == {"aborted"}


def test_grandchildren_are_undone_under_a_parent_with_no_steps(engine_of, log):
    inner = Workflow(
        "inner", fields=NAME, stages=[Stage("legs", branches=[leg(log)], on_success="done"), Stage("done")]
    )
    engine = engine_of(tour(log, inner))
    id, _ = begun(engine)
    engine.fire(engine.list("leg")[0].id, "confirm")
    engine.run_due()
    engine.fire(id, "cancel")
    engine.run_due()
    assert len(done(log)) == 4 and log.undone == done(log)[::-1]
    assert engine.list(status="running") == []


def test_a_branch_that_loses_undoes_its_own_steps_once(engine_of, log):
    engine = engine_of(tour(log, join=1))
    id, _ = begun(engine, "a")
    assert log.undone == ["book b"]
    engine.abort(id)
    engine.run_due()
    assert log.undone == ["book b", "insure", "pay a", "book a", "deposit"]


def test_a_failed_join_rolls_back_after_the_branchs_own_rollback(engine_of, log):
    engine = engine_of(tour(log, on_error="cancelled"))
    id, legs = begun(engine, "a")
    engine.abort(legs["b"])
    engine.run_due()
    assert (log.undone, engine.get(id).status) == (["book b", "pay a", "book a", "deposit"], "completed")


def test_abort_without_rollback_reaches_the_children(engine_of, log):
    engine = engine_of(tour(log))
    engine.abort(begun(engine, "a")[0], rollback=False)
    assert engine.run_due() == 0


def stuck(engine, log):
    id, legs = begun(engine, "a")
    log.during["-book b"] = raises(ConnectionError())
    engine.fire(id, "cancel")
    engine.run_due()
    assert engine.get(legs["b"]).incident and legs["b"] in str(engine.explain(id))
    return id, legs["b"]


def test_a_childs_failing_undo_is_retried_given_up_or_erased(engine_of, log):
    engine = engine_of(tour(log))
    for mend in engine.retry, lambda id: engine.abort(id, rollback=False), engine.erase:
        log.clear()
        id, child = stuck(engine, log)
        mend(child)
        engine.run_due()
        assert (log[-1], engine.get(id).status) == ("-deposit", "completed")
        assert ("-book b" in log) == (mend == engine.retry)
    id, _ = stuck(engine, log)
    engine.abort(id, rollback=False)
    assert (engine.incidents(), engine.run_due()) == ([], 0)


def test_a_child_that_the_cancelling_action_starts_is_spared(engine_of, log):
    child = leg(log)

    def spawning(name):
        return Spawn(child, for_each=[name], with_={"name": Var.row})

    actions = [Action("add", spawn=spawning("old")), Action("cancel", to="cancelled", spawn=spawning("new"))]
    engine = engine_of(Workflow("w", stages=[Stage("open", actions=actions), Stage("cancelled", rollback=True)]))
    id = engine.fire(engine.start("w"), "add").id
    engine.run_due()
    engine.fire(id, "cancel")
    engine.run_due()
    assert log.undone == ["book old"]
    assert {one.fields["name"]: one.status for one in engine.list(parent=id)} == {"old": "aborted", "new": "running"}


def left_by_a_completed_child(make_engine):
    """An engine, a running instance, and the running grandchild that its completed child has detached."""
    finish = Action("finish", to="done", undoable=True)
    leaf = Workflow("leaf", stages=[Stage("open", actions=[finish]), Stage("done")])
    parts = Stage("parts", branches=[leaf], on_exit="detach", on_success="done", actions=[Action("skip", to="done")])
    middle = Workflow("middle", stages=[parts, Stage("done")])
    stages = [
        Stage("parts", branches=[middle], on_success="open"),
        Stage("open", actions=[Action("cancel", to="cancelled")]),
        Stage("cancelled", rollback=True),
    ]
    engine = make_engine(top := Workflow("top", stages=stages))
    case = engine.start(top)
    engine.fire(engine.list(middle)[0].id, "skip")
    return engine, case.id, engine.list(leaf)[0].id


@pytest.mark.parametrize(
    "end",
    [
        lambda engine, id: engine.abort(id, "Withdrawn"),
        lambda engine, id: engine.abort(id, "Withdrawn", rollback=False),
        lambda engine, id: engine.fire(id, "cancel"),
    ],
    ids=["abort", "abort-without-rollback", "rollback-stage"],
)
def test_a_descendant_below_a_completed_child_is_aborted_too(make_engine, end):
    engine, case, leaf = left_by_a_completed_child(make_engine)
    assert engine.get(leaf).status == "running"
    end(engine, case)
    assert engine.get(leaf).status == "aborted"
    assert engine.list(status="running") == []


def test_an_undo_reopens_nothing_below_an_aborted_ancestor(make_engine, clock):
    engine, case, leaf = left_by_a_completed_child(make_engine)
    clock.jump("1m")
    engine.fire(leaf, "finish")
    assert engine.explain(leaf).undo_to == "open"
    engine.abort(case, "Withdrawn")
    with pytest.raises(NotAvailable) as refused:
        engine.undo(leaf)
    assert refused.value.code == "not-undoable"
