"""Taking back the latest move."""

from stagework import (
    Action,
    Activity,
    Actor,
    Effect,
    Every,
    F,
    Field,
    Forbidden,
    NotAvailable,
    Retry,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from tests.engine.kit import DAY, HOUR, MIA, T0, TICK, broken, nothing, refused, wait

claims = Workflow(
    "claims",
    fields=[Field("reason", type=str, editable=True), Field("rounds", type=int, initial_value=0)],
    actions=[Action("withdraw", to="rejected", undoable=True)],
    stages=[
        Stage(
            "review",
            fields=[Field("notes", type=str, editable=True)],
            actions=[
                Action(
                    "reject",
                    to="rejected",
                    accept="reason",
                    set={"rounds": F.rounds + 1},
                    roles="manager",
                    undoable="1h",
                ),
                Action("bin", to="rejected"),
                Action("approve", to="paying", undoable=True),
                Action("park", to="parked", undoable=True),
                Action("tell", effects=[Effect("earlier", run=nothing)]),
                Action("announce", to="parked", undoable=True, effects=[Effect("later", run=nothing)]),
            ],
            timers=[Timeout("expire", after="3d", to="rejected")],
        ),
        Stage("paying", run=nothing, retry=Retry(2), on_success="paid"),
        Stage("parked", timers=[Every("nag", interval="1d", run=nothing), Timeout("end", after="2d", to="rejected")]),
        Stage("paid"),
        Stage("rejected"),
    ],
)


def cannot_undo(engine, instance, words=None):
    assert engine.explain(instance, MIA).undo_to is None
    with refused(engine, instance, NotAvailable, words) as caught:
        engine.undo(instance, actor=MIA)
    return caught.value.code == "not-undoable"


def test_undo_restores_the_stage_and_fields_in_a_new_visit(make_engine):
    engine = make_engine(claims)
    one = engine.edit(engine.start(claims), {"notes": "half done", "reason": "none yet"})
    engine.clock.jump("1d")
    rejected = engine.fire(one, "reject", {"reason": "No receipt"}, actor=MIA)
    engine.clock.jump(HOUR - TICK)
    for nobody in None, Actor("sam"):
        with refused(engine, one, Forbidden, "'manager'"):
            engine.undo(rejected, actor=nobody)
    assert engine.explain(one, MIA).undo_to == "review"
    back = engine.undo(rejected, actor=Actor("max", roles=["manager"]), reason="Wrong claim")
    assert (back.stage, back.status, back.visit, back.fields) == ("review", "running", 3, one.fields)
    assert (engine.next_due(), engine.counts(claims)) == (T0 + 4 * DAY + HOUR - TICK, {"review": 1})
    move, undo = engine.history(one)[-2:]
    assert (undo.cause, undo.name, undo.from_stage, undo.to_stage) == ("undo", "reject", "rejected", "review")
    assert (undo.input, undo.changes) == ({"undoes": move.seq}, {"reason": "none yet", "rounds": 0})
    assert cannot_undo(engine, one.id)  # there is no redo


def test_only_an_undoable_action_is_undone_and_only_in_its_time(make_engine):
    engine = make_engine(claims)
    fresh, binned, late, expired, aborted = (one.id for one in engine.start_many(claims, [{}] * 5))
    engine.fire(binned, "bin")  # it has the same ends as `reject`
    engine.fire(late, "reject", actor=MIA)
    engine.fire(expired, "park")
    engine.abort(engine.fire(aborted, "park"))
    engine.clock.jump("1h")
    assert cannot_undo(engine, late, "time for undoing 'reject' has passed")
    wait(engine, "2d")
    assert all(cannot_undo(engine, one) for one in (fresh, binned, expired, aborted))


def test_work_that_has_not_begun_is_taken_back_with_the_move(make_engine):
    engine = make_engine(claims)
    paying, announced, withdrawn = engine.start_many(claims, [{}] * 3)
    engine.undo(engine.fire(paying, "approve"))
    assert engine.undo(engine.fire(announced, "announce")).effects == []
    assert engine.run_due() == 0
    assert engine.undo(engine.fire(engine.fire(withdrawn, "approve"), "withdraw")).stage == "paying"
    assert (engine.run_due(), engine.get(withdrawn).stage) == (1, "paid")


def test_undo_is_refused_once_later_work_has_begun(make_engine):
    during = []

    def pay(data, ctx):
        during.append(cannot_undo(other, ctx.instance_id, "later work has begun"))
        broken(data)

    engine, other = make_engine(claims, handlers={"claims.paying": pay}), make_engine(claims)
    paying, announced, edited, nagged, told = (one.id for one in engine.start_many(claims, [{}] * 5))
    engine.fire(paying, "approve")
    engine.fire(announced, "announce")
    engine.edit(engine.fire(edited, "park"), {"reason": "this would be lost"})
    engine.fire(nagged, "park")
    engine.fire(engine.fire(told, "tell"), "park")
    engine.run_due()
    assert during == [True]
    assert all(cannot_undo(engine, one) for one in (paying, announced, edited))
    assert engine.undo(told).stage == "review"  # its effect was queued before the move
    wait(engine, "1d")
    assert cannot_undo(engine, nagged)


def test_undo_reverses_the_whole_cascade_of_the_operation(make_engine):
    decide = Activity("decide", actions=[Action("approve", set={"decision": "yes"}, status="done", undoable=True)])
    count = Activity("count", actions=[Action("count", when=True, set={"n": F.n + 1}, status="done")])
    stages = [
        Stage(
            "review", fields=[Field("decision", type=str)], activities=[decide], transitions=[Transition("counting")]
        ),
        Stage("counting", activities=[count], transitions=[Transition("done")]),
        Stage("done"),
    ]
    engine = make_engine(flow := Workflow("flow", fields=[Field("n", type=int, initial_value=0)], stages=stages))
    done = engine.fire(engine.start(flow), "approve")
    assert (done.stage, done.fields) == ("done", {"n": 1})
    back = engine.undo(done)
    assert (back.stage, back.fields, back.activities) == ("review", {"n": 0, "decision": None}, {"decide": "active"})


def test_a_child_cannot_undo_what_its_parent_has_built_on(make_engine):
    part = Workflow("part", stages=[Stage("open", actions=[Action("end", to="done", undoable=True)]), Stage("done")])
    split = Activity(
        "split", actions=[Action("split", when=True, spawn=Spawn(part, for_each="['a', 'b']"), status="done")]
    )
    ended = Transition("done", when="count($subworkflows[status == 'done']) == 2")
    whole = Workflow("whole", stages=[Stage("open", activities=[split], transitions=[ended]), Stage("done")])
    engine = make_engine(whole)
    finished, aborted = engine.start_many(whole, [{}, {}])
    first, second = (child.id for child in engine.list(parent=finished))
    assert engine.undo(engine.fire(first, "end")).stage == "open"
    engine.fire(first, "end")
    assert engine.get(finished).stage == "open"
    engine.clock.jump("1h")
    engine.fire(second, "end")
    orphan = engine.fire(engine.list(parent=aborted)[0], "end").id
    engine.abort(aborted.id)
    assert engine.get(finished).stage == "done"
    assert all(cannot_undo(engine, child) for child in (first, second, orphan))
