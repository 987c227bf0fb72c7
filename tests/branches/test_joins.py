"""Starting a stage's branches, and what its join makes of their ends."""

from datetime import datetime, timedelta

import pytest

from stagework import Action, F, Field, Route, Spawn, Stage, Timeout, Transition, Var, Workflow
from stagework.store import queries
from tests.branches.kit import LEGAL, SCORED, SECURITY, TAX, children, parent, review, statuses
from tests.sagas.kit import Log, trip

REFUSED = "count($branches[stage == 'refused']) > 0"
TWO_CLEARED = "count($branches[stage == 'cleared']) >= 2"


def test_a_stage_waits_for_the_branches_that_apply_and_routes_on_their_ends(make_engine):
    legal = review("legal", Field("amount", type=int), Field("note", type=str))
    flow = parent(
        legal,
        Spawn(SECURITY, when=F.software),
        fields=[Field("amount", type=int), Field("software", type=bool)],
        on_success=[Route("rejected", when=REFUSED), Route("done")],
        ends=["rejected"],
    )
    engine = make_engine(flow)
    desk, editor = (engine.start(flow, {"amount": 5, "software": is_software}) for is_software in (False, True))
    [only] = children(engine, desk)
    assert (only.workflow, only.data) == ("legal", {"amount": 5, "note": None})
    engine.fire(only, "clear")
    assert engine.get(desk).stage == "done"

    first, second = children(engine, editor)
    engine.fire(second, "refuse")
    explained = engine.explain(editor)
    assert explained.waiting_for == ("its branches 'legal': 1 of 2 completed.",)
    assert [(one.name, one.running, one.stages) for one in explained.branches] == [
        ("legal", 1, {"open": 1}),
        ("security", 0, {"refused": 1}),
    ]
    engine.fire(first, "clear")
    assert engine.get(editor).stage == "rejected"
    assert [event.cause for event in engine.history(editor)] == ["start", *["branch"] * 2, *["child"] * 2, "success"]


def test_with_no_branch_to_wait_for_it_goes_on_at_once(on_sqlite):
    flow = parent(Spawn(LEGAL, when=False), Spawn(TAX, for_each=F.items), fields=[Field("items", type=list[int])])
    assert on_sqlite(flow).start(flow).stage == "done"


@pytest.mark.parametrize(
    ("of_stage", "of_tax", "rest"),
    [(None, None, ["aborted"] * 2), ("detach", None, ["running"] * 2), (None, "detach", ["aborted", "running"])],
)
def test_the_rest_are_aborted_unless_detached(on_sqlite, of_stage, of_tax, rest):
    flow = parent(LEGAL, SECURITY, Spawn(TAX, on_exit=of_tax), join=1, on_exit=of_stage)
    engine = on_sqlite(flow)
    one = engine.start(flow)
    engine.fire(children(engine, one)[0], "clear")
    assert (engine.get(one).stage, statuses(engine, one)) == ("done", ["completed", *rest])


@pytest.mark.parametrize("join", [2, F.needed, TWO_CLEARED])
def test_two_of_three(on_sqlite, join):
    flow = parent(LEGAL, SECURITY, TAX, join=join, fields=[Field("needed", type=int, initial_value=2)])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    legal, security, tax = children(engine, one)
    engine.abort(legal)
    engine.fire(security, "clear")
    assert (engine.get(one).stage, engine.get(one).incident) == ("parts", None)
    engine.fire(tax, "clear")
    assert engine.get(one).stage == "done"


@pytest.mark.parametrize(
    ("join", "ended"), [("all", 1), (2, 2), (TWO_CLEARED, 2), ("'cleared' in $branches[].stage", 3)]
)
def test_a_join_fails_as_soon_as_it_cannot_hold(on_sqlite, join, ended):
    flow = parent(LEGAL, SECURITY, TAX, join=join, on_error="failed", ends=["failed"])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    for child in children(engine, one)[:ended]:
        assert engine.get(one).stage == "parts"
        engine.abort(child)
    assert (engine.get(one).stage, statuses(engine, one)) == ("failed", ["aborted"] * 3)
    [failure] = [event.error for event in engine.history(one) if event.error]
    assert failure.code == "join-failed"


@pytest.mark.parametrize("lose", ["abort", "erase"])
def test_without_on_error_a_lost_branch_is_an_incident_that_retry_mends(on_sqlite, lose):
    flow = parent(LEGAL, TAX)
    engine = on_sqlite(flow)
    one = engine.start(flow)
    legal, tax = children(engine, one)
    engine.abort(legal)
    if lose == "erase":
        engine.erase(legal)
    engine.fire(tax, "clear")
    incident = engine.get(one.id).incident
    assert (incident.code, "of 2 branches, 1 completed and 1 did not" in incident.message) == ("join-failed", True)
    assert (engine.retry_incidents(code="join-failed"), engine.get(one.id).incident) == (1, None)
    assert engine.retry(one.id).stage == "parts"
    [again] = children(engine, one, status="running")
    engine.fire(again, "clear")
    assert (again.workflow, engine.get(one).stage) == ("legal", "done")


@pytest.mark.parametrize("at_once", [None, 1])
def test_retry_starts_a_lost_row_as_it_was_on_entry_and_keeps_its_place(make_engine, at_once):
    rows = Spawn(SCORED, for_each=F.items, with_={"item": Var.row}, at_once=at_once, outputs={"scores": "score"})
    fields = [Field("items", type=list[int], editable=True), Field("scores", type=list[int])]
    flow = parent(
        rows,
        fields=fields,
        on_success=[Route("done", when="count($branches[defined(_id)]) == 3")],
        timers=[Timeout("late", after="1d", to="done")],
    )
    engine = make_engine(flow)
    one = engine.start(flow, {"items": [1, 2, 3]}).id
    engine.edit(one, {"items": [9]})
    for _ in range(2):
        engine.abort(next(child for child in children(engine, one, status="running") if child.fields["item"] == 1))
        assert engine.get(one).incident.code == "join-failed"
        assert engine.retry(one).incident is None
    while running := children(engine, one, status="running"):
        engine.fire(running[0], "clear", {"score": running[0].fields["item"] * 10})
    assert (engine.get(one).stage, engine.get(one).fields["scores"]) == ("done", [10, 20, 30])


def test_retry_leaves_a_branch_that_is_still_rolling_back(on_sqlite):
    log = Log()
    flow = parent(trip(log))
    engine = on_sqlite(flow)
    one = engine.start(flow, inline=True).id
    engine.abort(children(engine, one)[0])
    assert engine.retry(one).incident.code == "join-failed"
    engine.run_due()
    assert engine.retry(one).incident is None
    engine.run_due()
    assert log == ["flight", "hotel", "-hotel", "-flight", "flight", "hotel"]
    engine.abort(children(engine, one, status="running")[0])
    assert engine.move(one, "done").incident is None


def test_a_branch_with_an_incident_is_still_waited_for(on_sqlite):
    outcomes = [ZeroDivisionError(), None]

    def work(data):
        if error := outcomes.pop(0):
            raise error

    job = Workflow("job", stages=[Stage("working", run=work, retry=1, on_success="end"), Stage("end")])
    flow = parent(job, on_error="failed", ends=["failed"])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    engine.run_due()
    assert engine.get(one).stage == "parts"
    engine.retry(children(engine, one)[0])
    engine.run_due()
    assert engine.get(one).stage == "done"


def test_a_transition_or_a_timeout_leaves_early(on_sqlite, clock):
    early = {"transitions": [Transition("rejected", when=REFUSED)], "timers": [Timeout("late", after="1d", to="late")]}
    flow = parent(LEGAL, TAX, ends=["rejected", "late"], **early)
    engine = on_sqlite(flow)
    refused, forgotten = engine.start(flow), engine.start(flow)
    engine.fire(children(engine, refused)[0], "refuse")
    clock.jump("1d")
    engine.run_due()
    assert (engine.get(refused).stage, statuses(engine, refused)) == ("rejected", ["completed", "aborted"])
    assert (engine.get(forgotten).stage, statuses(engine, forgotten)) == ("late", ["aborted"] * 2)


def test_a_join_that_reads_the_time_waits_for_it(on_sqlite, clock):
    join = "count($branches[status == 'done']) > 0 && $now >= $fields.closes"
    flow = parent(LEGAL, join=join, fields=[Field("closes", type=datetime)])
    engine = on_sqlite(flow)
    one = engine.start(flow, {"closes": clock.now() + timedelta(days=1)})
    engine.fire(children(engine, one)[0], "clear")
    assert (engine.get(one).stage, engine.get(one).incident) == ("parts", None)
    clock.jump("1d")
    engine.run_due()
    assert engine.get(one).stage == "done"


def test_a_second_visit_starts_afresh_and_counts_only_its_own(on_sqlite):
    again = [Route("parts", when=REFUSED), Route("done")]
    flow = parent(LEGAL, TAX, join=1, on_exit="detach", on_success=again)
    engine = on_sqlite(flow)
    one = engine.start(flow)
    legal, left_behind = children(engine, one)
    engine.fire(legal, "refuse")
    engine.fire(left_behind, "clear")
    assert (engine.get(one).stage, statuses(engine, one)) == ("parts", ["completed"] * 2 + ["running"] * 2)
    engine.fire(children(engine, one)[2], "clear")
    assert engine.get(one).stage == "done"


def test_branches_nest_and_an_abort_reaches_them_all(on_sqlite):
    flow = parent(parent(LEGAL, TAX, name="inner"), SECURITY)
    engine = on_sqlite(flow)
    finished, aborted = engine.start(flow), engine.start(flow)
    engine.abort(aborted)
    engine.fire_many([one for one in engine.list(status="running") if one.stage == "open"], "clear")
    assert engine.get(finished).stage == "done"
    assert sorted(one.status for one in engine.list()) == ["aborted"] * 5 + ["completed"] * 5


def scoring(**spawn):
    each = Spawn(SCORED, for_each=F.items, with_={"item": Var.row}, outputs={"scores": "score"}, **spawn)
    return each, [Field("items", type=list[int], editable=True), Field("scores", type=list[int])]


def test_rows_run_so_many_at_once_and_give_their_outputs_in_row_order(make_engine):
    each, fields = scoring(at_once=2)
    flow = parent(each, fields=fields)
    engine = make_engine(flow)
    one = engine.start(flow, {"items": [3, 1, 1, 2]})
    engine.edit(one, {"items": [9]})  # the rows were fixed on entry
    for running in [3, 1], [3, 1], [3, 2], [3]:
        found = children(engine, one, status="running")
        assert [child.data["item"] for child in found] == running
        engine.fire(found[-1], "clear", {"score": running[-1] * 10})
    assert (engine.get(one).stage, engine.get(one).data["scores"]) == ("done", [30, 10, 10, 20])


@pytest.mark.parametrize("join", ["count($branches[status == 'active']) == 0", "$branches[-1].status != 'active'"])
def test_a_waiting_row_counts_as_active(on_sqlite, join):
    each, fields = scoring(at_once=1)
    flow = parent(each, fields=fields, join=join)
    engine = on_sqlite(flow)
    one = engine.start(flow, {"items": [1, 2]})
    for score in 5, 6:
        engine.fire(children(engine, one)[-1], "clear", {"score": score})
    assert engine.get(one).data["scores"] == [5, 6]


def test_rows_are_asked_in_turn_until_one_accepts(on_sqlite):
    each, fields = scoring(at_once=1)
    flow = parent(each, fields=fields, join="count($branches[stage == 'cleared']) > 0")
    engine = on_sqlite(flow)
    one = engine.start(flow, {"items": [1, 2, 3]})
    engine.fire(children(engine, one)[0], "refuse")
    engine.fire(children(engine, one)[1], "clear", {"score": 7})
    assert (engine.get(one).stage, statuses(engine, one)) == ("done", ["completed"] * 2)
    assert engine.get(one).data["scores"] == [7]  # the first gave none


def test_a_long_sequence_of_branches_that_end_at_once(on_sqlite):
    stages = [Stage("start", transitions=[Transition("end")]), Stage("end")]
    echo = Workflow("echo", fields=[Field("item", type=int)], stages=stages)
    each = Spawn(echo, for_each=F.items, with_={"item": Var.row}, at_once=1, outputs={"echoed": "item"})
    flow = parent(each, fields=[Field("items", type=list[int]), Field("echoed", type=list[int])])
    one = on_sqlite(flow).start(flow, {"items": list(range(400))})
    assert (one.stage, one.data["echoed"]) == ("done", list(range(400)))


@pytest.mark.parametrize(
    "join", ["all", "count($branches[stage == 'cleared']) == count($branches)", "!('active' in $branches[].status)"]
)
def test_a_join_reads_no_child(on_sqlite, monkeypatch, join):
    item = Workflow(
        "item",
        fields=[Field("number", type=int)],
        stages=[Stage("working", run=lambda data: None, on_success="cleared"), Stage("cleared")],
    )
    flow = parent(Spawn(item, for_each=list(range(70)), with_={"number": Var.row}, at_once=2), join=join)
    engine = on_sqlite(flow)
    one = engine.start(flow)
    with monkeypatch.context() as patched:
        patched.delattr(queries.instances, "children")
        engine.run_due()
    assert engine.get(one).stage == "done"
    assert [child.data["number"] for child in children(engine, one)] == list(range(70))


def test_a_single_output_is_written_when_its_branch_ends(on_sqlite):
    flow = parent(Spawn(SCORED, outputs={"grade": F.score}), LEGAL, join=F.grade > 5, fields=[Field("grade", type=int)])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    engine.fire(children(engine, one)[0], "clear", {"score": 6})
    assert (engine.get(one).stage, engine.get(one).data) == ("done", {"grade": 6})


def test_an_output_that_the_field_refuses_is_an_incident_and_the_branch_stays_done(on_sqlite):
    flow = parent(Spawn(SCORED, outputs={"grade": "score"}), fields=[Field("grade", type=int, validation={"max": 5})])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    assert engine.fire(children(engine, one)[0], "clear", {"score": 6}).status == "completed"
    assert (engine.get(one).stage, "grade" in engine.get(one).incident.message) == ("parts", True)


def test_if_one_branch_cannot_start_none_does_until_that_is_mended(on_sqlite):
    strict = review("strict", Field("amount", type=int, required=True))
    flow = parent(LEGAL, strict, fields=[Field("amount", type=int, editable=True)])
    engine = on_sqlite(flow)
    one = engine.start(flow)
    assert (one.incident.code, children(engine, one)) == ("spawn-failed", [])
    assert engine.edit(one, {"amount": 1}).incident is None
    assert statuses(engine, one) == ["running"] * 2


def test_with_overrides_only_the_fields_that_it_names(on_sqlite):
    fields = [Field(name, type=int) for name in "abc"]
    flow = parent(Spawn(review("part", *fields), with_={"a": F.a + 10, "c": "null"}), fields=fields)
    engine = on_sqlite(flow)
    assert children(engine, engine.start(flow, {"a": 1, "b": 2, "c": 3}))[0].data == {"a": 11, "b": 2, "c": None}


def test_an_actions_spawn_takes_when_too(on_sqlite):
    spawn = Spawn(LEGAL, for_each=[1], when=F.wanted)
    stages = [Stage("new", actions=[Action("go", to="end", spawn=spawn)]), Stage("end")]
    flow = Workflow("asker", fields=[Field("wanted", type=bool)], stages=stages)
    engine = on_sqlite(flow)
    fired = [engine.fire(engine.start(flow, {"wanted": wanted}), "go") for wanted in (False, True)]
    assert [len(children(engine, one)) for one in fired] == [0, 1]


@pytest.mark.all_variants
def test_ending_the_deciding_branch_inline_runs_all_that_follows_in_the_parent(make_engine):
    job = Workflow("job", stages=[Stage("working", run=lambda data: None, on_success="end"), Stage("end")])
    stages = [
        Stage("review", branches=[LEGAL], on_success="jobs"),
        Stage("jobs", branches=[Spawn(job, for_each=[1, 2, 3])], on_success="done"),
        Stage("done"),
    ]
    engine = make_engine(flow := Workflow("parent", stages=stages))
    one = engine.start(flow)
    assert engine.fire(children(engine, one)[0], "clear", inline=True).stage == "cleared"
    assert engine.get(one).stage == "done"
