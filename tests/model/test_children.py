"""Child workflows: spawning, adoption, joins and aborts."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal

import pytest

from stagework import SYSTEM, Action, Engine, F, Field, NotAvailable, Spawn, Stage, Timeout, Transition, Var, Workflow
from tests.model.support import JOINED, desk, path, refusal
from tests.support.fronts import advance

leaf = desk(name="leaf", fields=[Field("row", type="json")])


def parent_of(child, *actions, name="parent", rows=("a", "b"), when=JOINED, on_exit=None, timers=None):
    spawn = Spawn(child, for_each=F.rows, with_={"row": Var.row}, context={"from": Var.self}, on_exit=on_exit)
    transitions = [Transition("open", when="$anyActivityFailed"), Transition("closed", when=when)]
    return desk(
        Action("fan-out", when=True, spawn=spawn),
        Action("restart", status="failed"),
        *actions,
        name=name,
        fields=[Field("row", type="json"), Field("rows", type="json", initial_value=list(rows), editable=True)],
        stage={"transitions": transitions, "timers": timers},
    )


def children_of(engine, parent):
    return [(child.fields["row"], child.status) for child in engine.list(parent=parent)]


def test_a_stage_that_is_entered_again_adopts_its_running_children(make_engine):
    engine = make_engine(flow := parent_of(leaf))
    run = engine.start(flow)
    a, b = engine.list(parent=run)
    assert (a.parent, a.context) == (run.id, {"from": run.id})
    engine.fire(a, "close")
    engine.edit(run.id, {"rows": ["a", "b", "c"]})
    engine.fire(run.id, "restart")
    assert children_of(engine, run) == [("a", "completed"), ("b", "running"), ("a", "running"), ("c", "running")]
    engine.fire_many(engine.list(parent=run)[2:], "close")
    assert engine.get(run).status == "running"  # it waits for the one that it adopted
    engine.abort(b.id)
    assert path(engine, run) == ["open", "open", "closed"]
    ends = [event.input["status"] for event in engine.history(run) if event.cause == "child"]
    assert ends == ["completed", "completed", "completed", "aborted"]


@pytest.mark.parametrize(("on_exit", "status"), [("detach", "running"), ("abort", "aborted")])
def test_leaving_the_stage_detaches_or_aborts_the_descendants(make_engine, on_exit, status):
    middle = parent_of(leaf, name="middle")
    engine = make_engine(flow := parent_of(middle, on_exit=on_exit, timers=[Timeout("late", after="1d", to="closed")]))
    engine.start(flow)
    advance(engine, "1d")
    assert [one.status for one in engine.list()] == ["completed", *[status] * 6]


@pytest.mark.parametrize(("child_after", "outcome"), [("1d", "closed"), ("3d", "late")])
@pytest.mark.parametrize("first_seen", [0, 1, 2], ids=["root", "middle", "leaf"])
def test_after_an_outage_a_familys_deadlines_pass_in_their_order(local, clock, child_after, outcome, first_seen):
    def story(let_time_pass):
        began, run = clock.now(), engine.start(flow)
        family = [run, *(middle := engine.list(parent=run)), *engine.list(parent=middle[0])]
        let_time_pass(family)
        return [(one.stage, one.status, one.updated_at - began) for one in map(engine.get, family)]

    def outage(family):
        clock.jump("5d")
        engine.refresh(family[first_seen].id)

    timed = desk(
        name="timed",
        fields=[Field("row", type=str)],
        stage={"timers": [Timeout("lapse", after=child_after, to="closed")]},
    )
    document = parent_of(parent_of(timed, name="middle", rows="a"), rows="a", on_exit="abort").to_dict()
    document["stages"][0]["timers"] = [{"name": "late", "after": "2d", "to": "late"}]
    document["stages"].append({"name": "late"})
    engine = local(flow := Workflow.from_dict(document), parent_of(timed, name="middle", rows="a"))
    on_time = story(lambda _: advance(engine, "5d"))
    assert on_time[0][0] == outcome
    assert story(outage) == on_time


def test_an_abort_reaches_all_descendants_and_a_last_grandchild_completes_the_root(make_engine):
    engine = make_engine(flow := parent_of(parent_of(leaf, name="middle")))
    engine.abort(engine.start(flow))
    assert [one.status for one in engine.list()] == ["aborted"] * 7
    run = engine.start(flow)
    *others, last = engine.list(leaf, status="running")
    engine.fire_many(others, "close")
    assert engine.get(run).status == "running"
    engine.fire(last, "close")
    assert engine.list(status="running") == []


def test_a_childs_abort_and_its_parents_reaction_are_one_commit(local, tmp_path):
    engine = local(flow := parent_of(leaf, rows=["a"]))
    run = engine.start(flow)
    [child] = engine.list(parent=run)
    with closing(sqlite3.connect(tmp_path / "test.db")) as dying:
        dying.execute("begin")
        engine.abort(child.id, connection=dying, idempotency_key="once")
    assert [one.status for one in engine.list()] == ["running", "running"]
    engine.abort(child.id, idempotency_key="once")
    assert [one.status for one in engine.list()] == ["completed", "aborted"]


def test_a_join_may_read_each_child_and_sees_those_of_the_same_commit(make_engine):
    instant = Workflow(
        "instant", fields=[Field("row", type=str)], stages=[Stage("a", transitions=[Transition("b")]), Stage("b")]
    )
    engine = make_engine(flow := parent_of(instant, when="$subworkflows[rowKey == 'b'][0].stage == 'b'"))
    assert engine.start(flow).status == "completed"


def test_reading_the_children_after_code_that_fails_loses_no_other_instances_write(url):
    def check(data):
        if data["rows"] == ["bad"]:
            return {"row": "seen"}

    listed = Action("list", when="$fields.row == 'seen'", run=lambda _: None)
    broken = Action("broken", when="$fields.row == 'seen' && defined($subworkflows[0]._id)", run=lambda _: 1 / 0)
    with Engine(url, [flow := parent_of(leaf, Action("check", run=check), listed, broken)]) as engine:
        good, bad = engine.start(flow), engine.start(flow, {"rows": ["bad"]})
        assert all(outcome.ok for outcome in engine.fire_many([good, bad], "check"))
        assert engine.get(bad).incident.code == "handler-failed"
        assert engine.history(good)[-1].name == "check"


@dataclass
class Item:
    sku: str
    price: Decimal


@dataclass
class Basket:
    items: list[Item]


def test_rows_of_a_data_class_need_no_id(local):
    pick = desk(name="pick", data=Item)
    spawn = Spawn(pick, for_each=F.items, with_={"sku": Var.row.sku, "price": Var.row.price * 2})
    engine = local(flow := desk(Action("send", spawn=spawn), data=Basket))
    items = [Item("a", Decimal("1.10")), Item("a", Decimal("1.10")), Item("b", Decimal(2))]
    run = engine.fire(engine.fire(engine.start(flow, Basket(items)), "send"), "send")
    assert [child.data for child in engine.list(pick, parent=run)] == [Item(one.sku, one.price * 2) for one in items]


@pytest.mark.parametrize(
    "rows", [["a", "a"], [{"name": "no id"}], [["a"]], [7], list(map(str, range(10_001)))], ids=len
)
def test_rows_that_cannot_be_spawned_refuse_a_caller_and_stall_a_trigger(local, rows):
    text = desk(name="text", fields=[Field("row", type=str)])
    again = Action("again", spawn=Spawn(text, for_each=F.rows, with_={"row": Var.row}))
    engine = local(flow := parent_of(text, again))
    run = engine.start(flow, {"rows": rows})
    assert (run.stage, run.incident.code) == ("open", "spawn-failed")
    assert refusal(engine.fire, run, "again") == "spawn-failed"
    assert engine.edit(run, {"rows": "only"}).incident is None
    assert children_of(engine, run) == [("only", "running")]


def test_a_child_that_cannot_start_fails_the_spawn_and_not_the_call_before_it(make_engine):
    fussy = desk(name="fussy", fields=[Field("row", type="json"), Field("text", type=str, initial_value=F.row)])
    engine = make_engine(flow := parent_of(fussy, rows=["a", 7]))
    run = engine.start(flow)
    assert (run.incident.code, engine.list()) == ("spawn-failed", [run])
    assert "text: Expected text, not 7" in run.incident.message


def test_children_nest_six_deep(local):
    flow = leaf
    for level in range(7):
        flow = parent_of(flow, name=f"level-{level}", rows=["a"])
    engine = local(flow)
    engine.start(flow)
    *upper, deepest = engine.list()
    assert ([one.incident for one in upper], deepest.incident.code) == ([None] * 6, "spawn-failed")


def test_a_parents_row_does_not_grow_with_its_children_or_its_history(local, tmp_path):
    def size_after(count):
        run = engine.start(flow, {"rows": list(range(count))})
        engine.fire_many(engine.list(parent=run)[1:], "close")
        with closing(sqlite3.connect(tmp_path / "test.db")) as database:
            return database.execute("select length(state) from stagework_instances where id = ?", [run.id]).fetchone()[
                0
            ]

    engine = local(flow := parent_of(leaf))
    assert size_after(1_000) - size_after(10) < 10


def test_parents_and_children_that_finish_and_abort_at_once_never_deadlock(url):
    flow = parent_of(parent_of(leaf, name="middle", rows="abc"), rows="abc", on_exit="abort")
    with Engine(url, [flow]) as engine, ThreadPoolExecutor(6) as pool:
        engine.start_many(flow, [{}] * 6)
        everyone, leaves = [one.id for one in engine.list()], [one.id for one in engine.list(leaf)]

        def work(seed):
            chance = random.Random(seed)
            for _ in range(12):
                with suppress(NotAvailable):
                    engine.fire(chance.choice(leaves), "close")
                outcomes = engine.fire_many(chance.sample(leaves, 3), "close")
                assert all(one.ok or isinstance(one.error, NotAvailable) for one in outcomes)
                engine.abort(chance.choice(everyone))

        list(pool.map(work, range(6)))
        engine.fire_many(leaves, "close")
        assert engine.list(status="running") == []
        for parent in engine.list(flow, status="completed"):
            assert [event.cause for event in engine.history(parent)].count("child") == 3


def test_a_fixed_list_of_objects_can_be_the_rows(local):
    items = [Item("a", Decimal("1.10")), Item("a", Decimal("1.10"))]
    pick = desk(name="pick", data=Item)
    spawn = Spawn(pick, for_each=items, with_={"sku": Var.row.sku, "price": Var.row.price})
    engine = local(flow := desk(Action("send", spawn=spawn)))
    engine.fire(engine.start(flow), "send")
    assert [child.data for child in engine.list(pick)] == items


def test_a_parent_with_large_fields_is_never_read_stale(local):
    flow = parent_of(leaf, when="$fields.row[0] == 'go'")
    engine, other = local(flow), local(flow)
    run = engine.start(flow, {"row": ["no", "x" * 10_000]})
    engine.fire(engine.list(parent=run)[0], "close")
    engine.get(run).fields["row"].clear()
    assert engine.get(run).fields["row"][0] == "no"
    other.edit(run.id, {"row": ["go", "x" * 10_000]}, actor=SYSTEM)
    assert engine.get(run).fields["row"][0] == "go"


def test_workers_finish_children_while_their_parents_are_aborted(url, caplog):
    stages = [
        Stage("a", run=lambda _: None, on_success="b"),
        Stage("b", run=lambda _: None, on_success="c"),
        Stage("c"),
    ]
    flow = parent_of(Workflow("busy", fields=[Field("row", type=int)], stages=stages), rows=range(20))
    with Engine(url, [flow]) as engine, ThreadPoolExecutor(5) as pool:
        runs = [run.id for run in engine.start_many(flow, [{}] * 20)]
        work = [pool.submit(engine.run_due) for _ in range(3)]
        work += [pool.submit(engine.abort, id) for id in runs[::-2]]
        for future in work:
            future.result()
        engine.run_due()
        assert engine.list(status="running") == []
        assert {engine.get(id).status for id in runs[::2]} == {"completed"}
        assert [record.message for record in caplog.records if record.levelname in ("WARNING", "ERROR")] == []
