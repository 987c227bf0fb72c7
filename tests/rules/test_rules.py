"""Rules bind everyone, and `writes` binds handlers."""

import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Actor,
    DefinitionError,
    Engine,
    F,
    Field,
    Refused,
    Retry,
    Rule,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from stagework.diagrams import diagram
from tests.support.refusals import refused

ann, bob = Actor("ann"), Actor("bob")
SMALL = Rule("small", holds=F.amount <= 100)
FIELDS = [Field("amount", type=int, editable=True), Field("receipt", type=str, editable=True)]
DONE = Stage("done")
GO = Action("go", to="done")


def flow(*stages, **more):
    return Workflow("pay", fields=FIELDS, stages=stages, **more)


@pytest.fixture
def begin(clock):
    engines = []

    def begin(workflow, amount):
        engines.append(engine := Engine("sqlite://", [workflow], clock=clock))
        return engine, engine.start(workflow, {"amount": amount}).id

    yield begin
    for engine in engines:
        engine.close()


def broken(call, *args, **more):
    with pytest.raises(Refused) as refusal:
        call(*args, **more)
    assert refusal.value.code == "rule-broken"
    return refusal.value.why.params["rule"]


def test_nobody_gets_past_two_approvers(make_engine):
    two = Rule("two-people", holds="$fields.amount <= 10000 || count($approvals.approve) >= 2")
    workflow = flow(
        Stage("board", actions=[Action("approve", to="paying", quorum=2)]),
        Stage("paying", actions=[GO], rules=[two]),
        DONE,
    )
    engine = make_engine(workflow)
    id = engine.start(workflow, {"amount": 20_000}).id
    engine.fire(id, "approve", actor=ann)
    history = engine.history(id)
    for actor in None, SYSTEM:
        assert broken(engine.move, id, "paying", actor=actor) == "two-people"
    assert engine.history(id) == history
    assert engine.fire(id, "approve", actor=bob).stage == "paying"
    assert broken(engine.edit, id, {"amount": 900_000}, actor=SYSTEM) == "two-people"
    engine.move(id, "board")  # going back drops the approvals
    assert broken(engine.move, id, "paying") == "two-people"


def test_a_workflows_rule_holds_from_the_start_to_the_end(begin):
    last = Action("raise", to="done", set={"amount": 500})
    workflow = flow(Stage("open", actions=[last, Action("bump", set={"amount": 500})]), DONE, rules=[SMALL])
    engine, id = begin(workflow, 5)
    for amount in 500, None:
        assert broken(engine.start, workflow, {"amount": amount}) == "small"
        assert broken(engine.edit, id, {"amount": amount}) == "small"
    assert broken(engine.fire, id, "raise") == broken(engine.fire, id, "bump") == "small"
    assert [action.why.code for action in engine.explain(id, ann).actions] == ["rule-broken"] * 2
    assert list(engine.inbox(ann)) == []
    assert engine.abort(id).status == "aborted"


def test_a_write_on_the_way_out_is_a_change_in_the_stage(begin):
    engine, id = begin(flow(Stage("a", actions=[Action("go", to="done", accept="amount")], rules=[SMALL]), DONE), 5)
    assert broken(engine.fire, id, "go", {"amount": 500}) == "small"
    assert engine.fire(id, "go", {"amount": 50}).stage == "done"


def test_undo_cannot_return_to_a_stage_whose_rule_is_false(begin, clock):
    late = Action("go", to="done", undoable=True)
    timed = Rule("in-time", holds=f"dateTime($now) < dateTime('{clock.now().year + 1}-01-01T00:00:00Z')")
    engine, id = begin(flow(Stage("a", actions=[late], rules=[timed]), DONE), 5)
    engine.fire(id, "go")
    clock.jump("400d")
    assert broken(engine.undo, id) == "in-time"


@pytest.mark.parametrize(
    "stage",
    [
        Stage("a", transitions=[Transition("done", when=True)]),
        Stage("a", timers=[Timeout("late", after="1h", to="done")]),
    ],
)
def test_a_move_by_the_engine_is_an_incident_until_it_is_mended(begin, clock, stage):
    engine, id = begin(flow(stage, Stage("done", rules=[SMALL])), 500)
    clock.jump("2h")
    engine.run_due()
    assert (engine.get(id).stage, engine.get(id).incident.code) == ("a", "rule-broken")
    assert engine.edit(id, {"amount": 5}).stage == "done"


def test_a_trigger_that_breaks_a_rule_changes_nothing(begin):
    bump = Action("bump", when=F.receipt == "x", status="done", set={"amount": 500})
    engine, id = begin(
        flow(Stage("a", actions=[GO], activities=[Activity("w", actions=[bump])], rules=[SMALL]), DONE), 5
    )
    after = engine.edit(id, {"receipt": "x"})
    assert (after.fields["amount"], after.incident.code) == (5, "rule-broken")


@pytest.mark.parametrize("where", ["here", "next"])
def test_a_handlers_result_is_neither_retried_nor_routed(begin, where):
    calls = []
    own = {"rules": [SMALL]} if where == "here" else {}
    working = Stage(
        "a", run=lambda _: calls.append(1) or {"amount": 500}, on_success="done", on_error="b", retry=Retry(3), **own
    )
    engine, id = begin(flow(working, Stage("b"), Stage("done", rules=[] if own else [SMALL])), 5)
    engine.run_due()
    after = engine.get(id)
    assert (after.stage, after.fields["amount"], after.incident.code, calls) == ("a", 5, "rule-broken", [1])


def test_a_migration_is_held_to_the_new_versions_rules(sqlite_url):
    old, new = (flow(Stage("a", actions=[GO], rules=rules), DONE) for rules in ([], [SMALL]))
    with Engine(sqlite_url, [old]) as engine:
        small, large = (engine.start(old, {"amount": amount}).id for amount in (5, 500))
    with Engine(sqlite_url, [new]) as engine:
        engine.migrate(new)
        assert [engine.get(id).version for id in (small, large)] == [new.version, old.version]


def test_a_refusal_does_not_tell_a_hidden_value(begin):
    fields = [Field("amount", type=int, visible=["finance"])]
    engine, id = begin(
        Workflow("pay", fields=fields, stages=[Stage("a", actions=[GO]), Stage("done", rules=[SMALL])]), 777
    )
    with pytest.raises(Refused) as refusal:
        engine.fire(id, "go", actor=ann)
    assert "777" not in f"{refusal.value} {refusal.value.why}"


@pytest.mark.parametrize(
    ("writes", "result", "fails"),
    [
        (["receipt"], {"receipt": "r"}, False),
        ("receipt", {"receipt": "r", "amount": 5}, False),
        ([F.receipt], {"receipt": "r", "amount": 6}, True),
        ([], {"receipt": "r"}, True),
        (None, {"amount": 6}, False),
    ],
)
def test_a_handler_changes_only_what_it_declares(begin, writes, result, fails):
    declared = flow(Stage("a", run=lambda _: result, writes=writes, on_success="done"), DONE)
    workflow = Workflow.from_dict(declared.to_dict(), declared.handlers)
    assert workflow.version == declared.version
    engine, id = begin(workflow, 5)
    engine.run_due()
    after = engine.get(id)
    assert (after.stage, after.incident and after.incident.code) == (
        ("a", "write-undeclared") if fails else ("done", None)
    )


def test_an_actions_handler_is_not_blamed_for_the_callers_input(begin):
    def sign(data):
        return {"receipt": "r"} if data["amount"] < 100 else {"amount": 0}

    engine, id = begin(
        flow(Stage("a", actions=[Action("sign", accept="amount", run=sign, writes="receipt"), GO]), DONE), 5
    )
    assert engine.fire(id, "sign", {"amount": 7}).fields == {"amount": 7, "receipt": "r"}
    with refused(Refused, "write-undeclared", names=["amount"]):
        engine.fire(id, "sign", {"amount": 700})


@pytest.mark.parametrize(
    ("stage", "rules", "fault"),
    [
        (Stage("a", actions=[GO], writes="amount"), [], r"stages\[a\].writes.*there is none"),
        (Stage("a", run=lambda _: None, on_success="done", writes="amont"), [], r"stages\[a\].writes.*amount"),
        (Stage("a", actions=[GO], rules=[SMALL, SMALL]), [], "Two rules"),
        (Stage("a", actions=[GO], rules=[Rule("me", holds="$actor.id == 'ann'")]), [], r"\$actor"),
        (Stage("a", actions=[GO], fields=[Field("amount", type=int)]), [SMALL], "hides the field"),
    ],
)
def test_what_cannot_work_is_refused(stage, rules, fault):
    with pytest.raises(DefinitionError, match=f"(?s){fault}"):
        flow(stage, DONE, rules=rules)


@pytest.mark.parametrize("format", ["mermaid", "dot", "svg"])
def test_diagrams_show_rules(format):
    workflow = flow(Stage("a", actions=[GO]), Stage("done", rules=[SMALL]), rules=[Rule("known", holds=F.amount > 0)])
    drawn = diagram(workflow.graph, format)
    assert "Small: amount" in drawn and "Known: amount" in drawn
