"""Who sees a field with `visible=`, and what the others get in its place."""

import pytest
from starlette.testclient import TestClient

from stagework import (
    SYSTEM,
    Action,
    Actor,
    Conflict,
    DefinitionError,
    Effect,
    Engine,
    F,
    Field,
    Forbidden,
    Match,
    NotFound,
    Param,
    Refused,
    Requirement,
    Route,
    Rule,
    Spawn,
    Stage,
    Start,
    Transition,
    Var,
    Workflow,
)
from stagework.web import create_app
from tests.hidden.payouts import ANN, FAY, OPS, SECRET, Payout, payout, payouts, planted
from tests.support.refusals import refused


def flow(*fields, **action):
    return Workflow(
        "flow", fields=fields, stages=[Stage("open", actions=[Action("end", to="done", **action)]), Stage("done")]
    )


def test_the_field_is_absent_and_all_else_is_there(make_engine):
    engine = make_engine(payout)
    id = planted(engine)
    one = engine.get(id, actor=ANN)
    assert one.fields == one.to_dict()["fields"] == {"payee": "Acme", "memo": "rent", "count": 0}
    assert one.data == Payout("Acme", None, None, "rent")
    assert one.hidden_fields == {"iban", "proof", "blob", "score", "pin"}
    events = [(event.name, event.input, event.changes) for event in engine.history(id, actor=ANN)[1:]]
    assert events == [("correct", {"memo": "rent"}, {"memo": "rent"}), ("set-pin", {}, {}), ("", {}, {})]
    assert [editable.field.name for editable in engine.explain(id, actor=ANN).editable] == ["memo"]
    assert engine.fire(one, "correct", {"iban": "new"}, actor=ANN).fields == one.fields
    assert [engine.get(id, actor=actor).data.iban for actor in (None, SYSTEM, FAY, OPS)] == ["new"] * 3 + [None]


def test_a_refusal_confirms_no_guess(make_engine):
    engine = make_engine(payout)
    id = planted(engine)
    with refused(Forbidden, "field-hidden"):
        engine.edit(id, {"iban": SECRET}, actor=ANN)
    assert engine.start(payout, {"payee": "Acme", "iban": "guess"}, key="k", actor=OPS).id == id
    with refused(Conflict, "key-input-differs"):  # the starter gave the first input themselves
        engine.start(payout, {"payee": "Acme", "iban": "guess"}, key="k", actor=ANN)
    for actor, holder in (OPS, None), (FAY, id):
        with refused(Conflict, "value-taken", holder=holder):
            engine.start(payout, {"payee": "Acme", "iban": SECRET}, actor=actor)
    for iban in SECRET, "guess":
        with refused(NotFound, "no-match"):
            engine.send(Match(payout, iban=iban), "pay", actor=OPS)


def test_a_condition_is_read_on_the_instance_as_it_is_now(make_engine, clock):
    reader = Field("reader", type=str, input=True, editable=True)
    visible = (Var.actor.id == F.reader) | (Var.actor.id == Var.starter.id)
    notes = flow(Field("note", type=str, input=True, visible=visible), reader)
    engine, bob = make_engine(notes), Actor("bob", ["operator"])
    id = engine.start(notes, {"note": SECRET, "reader": "bob"}, actor=ANN).id
    then = clock.now()

    def sees(actor):
        views = engine.get(id, actor=actor).fields, engine.state_at(id, then, actor=actor).fields
        return ["note" in view for view in (*views, engine.history(id, actor=actor)[0].changes)]

    assert (sees(ANN), sees(bob), sees(OPS)) == ([True] * 3, [True] * 3, [False] * 3)
    clock.jump("1h")
    engine.edit(id, {"reader": "ops"})
    assert (sees(bob), sees(OPS)) == ([False] * 3, [True] * 3)


def test_a_new_version_hides_at_once_and_shows_only_after_migration(make_engine):
    shown = payouts(visible=None)
    old = make_engine(shown)
    id = planted(old, shown)
    new = make_engine(payout)
    newer = planted(new, suffix="-2")
    for engine in new, make_engine():  # the second has no code, and goes by the newest stored version
        assert SECRET not in repr([engine.get(id, actor=ANN).fields, engine.history(id, actor=ANN)])
        assert SECRET not in str(engine.explain(id, actor=ANN))
    assert "iban" not in old.get(newer, actor=ANN).fields
    old.migrate(shown, downgrade=True)
    assert "iban" in old.get(newer, actor=ANN).fields


def test_a_hidden_field_that_a_version_drops_stays_hidden(make_engine):
    former, present = flow(Field("note", type=str, input=True, visible=["finance"])), flow()
    id = make_engine(former).start(former, {"note": SECRET}, actor=ANN).id
    engine = make_engine(present)
    engine.migrate(present)
    assert engine.get(id).fields == {"note": SECRET}
    assert (engine.get(id, actor=ANN).fields, engine.history(id, actor=ANN)[0].changes) == ({}, {})


@pytest.mark.parametrize("last", [["finance"], None], ids=["hidden", "shown again"])
def test_dropping_a_field_does_not_show_it_in_instances_from_before_it_was_hidden(make_engine, clock, last):
    first, present = flow(Field("note", type=str)), flow()
    engine = make_engine(first)
    ended, running = (engine.start(first, {"note": SECRET}, actor=ANN).id for _ in range(2))
    engine.fire(ended, "end")
    for later in (
        flow(Field("note", type=str, visible=["audit"])),
        flow(Field("note", type="text", visible=last)),
        present,
    ):
        clock.jump("1d")
        (engine := make_engine(later)).start(later)

    def shown(reader, id):
        return [
            SECRET in repr(one) for one in (reader.get(id, actor=ANN).fields, reader.history(id, actor=ANN)[0].changes)
        ]

    assert shown(engine, ended) == shown(make_engine(), ended) == shown(engine, running) == [not last] * 2
    assert engine.get(ended, actor=Actor("fay", ["finance", "operator"])).fields == {"note": SECRET}
    engine.migrate(present)
    assert shown(engine, running) == [not last] * 2


def test_a_hidden_subject_finds_nothing(make_engine):
    cases = flow(Field("about", type="subject", types="patient", input=True, visible=["finance"]))
    engine = make_engine(cases)
    engine.start(cases, {"about": "7"})
    assert [len(engine.list(subject=("patient", "7"), actor=actor)) for actor in (None, OPS)] == [1, 0]


def test_a_refused_start_does_not_say_which_instance_has_a_hidden_subject(make_engine):
    cases = Workflow(
        "cases",
        fields=[Field("about", type="subject", types="patient", input=True, visible=["finance"])],
        start=Start(requirements=[Requirement("one", type="singleSubject")]),
        stages=[Stage("open", actions=[Action("end", to="done")]), Stage("done")],
    )
    engine = make_engine(cases)
    id = engine.start(cases, {"about": "7"}).id
    with refused(Refused, "start-requirement-unmet") as refusal:
        engine.start(cases, {"about": "7"}, actor=OPS)
    assert id not in f"{refusal.value} {refusal.value.why}"


def test_check_finds_a_hidden_value_that_is_copied_into_view():
    secret = Field("secret", type=str, input=True, visible=["finance", "audit"])

    def found(*fields, **action):
        return [one for one in flow(secret, *fields, **action).findings() if "'secret'" in one.message]

    def child(**options):
        work = Stage("open", actions=[Action("end", to="done")])
        spawned = Workflow("child", fields=[Field("x", type=str, input=True, **options)], stages=[work, Stage("done")])
        return Spawn(spawned, for_each="[1]", with_={"x": F.secret})

    assert found(Field("copy", type=str), set={"copy": F.secret})
    assert found(Field("copy", type=str, visible=["sales"], initial_value=F.secret))
    assert found(effects=[Effect("mail", bindings={"text": F.secret})])
    assert found(spawn=child())
    assert found(quorum="length($fields.secret)")
    assert not found(spawn=child(visible=["finance"]))
    assert not found(Field("copy", type=str, visible=["audit"]), set={"copy": F.secret})


@pytest.mark.parametrize("visible", ["$now > '2030-01-01T00:00:00Z'", Var.actor.id == Var.starter.manager, "finance"])
def test_a_test_that_cannot_be_made_for_each_row_is_refused(visible):
    with pytest.raises(DefinitionError):
        flow(Field("note", type=str, visible=visible))


def test_a_parents_explanation_does_not_quote_its_childs_hidden_field(make_engine):
    child = flow(Field("note", type=str, visible=["finance"], initial_value=SECRET))
    waiting = Stage("waiting", transitions=[Transition("done", when="*[definition == 'flow'][0].fields.note == 'x'")])
    start = Stage("open", actions=[Action("go", to="waiting", spawn=Spawn(child, for_each="[1]"))])
    parent = Workflow("parent", stages=[start, waiting, Stage("done")])
    engine = make_engine(parent)
    one = engine.fire(engine.start(parent), "go")
    assert [SECRET in str(engine.explain(one, actor=actor)) for actor in (None, OPS)] == [True, False]


def routed(action, *stages, **options):
    fields = [Field("salary", type=int, visible=["finance"]), Field("offer", type=int)]
    return Workflow(
        "flow", fields=fields, stages=[Stage("open", actions=[action], **options), *stages, Stage("high"), Stage("low")]
    )


IS_HIGH = F.offer > F.salary
HIGH_OR_LOW = [Route("high", when=IS_HIGH), Route("low")]
ROUTED = {
    "a route": routed(Action("go", to=HIGH_OR_LOW)),
    "a transition": routed(
        Action("go", to="next"), Stage("next", transitions=[Transition("high", when=IS_HIGH), Transition("low")])
    ),
    "a branch that is left out": routed(
        Action("go", to="next"),
        Stage(
            "next",
            branches=[
                Spawn(
                    Workflow("part", stages=[Stage("open", actions=[Action("end", to="done")]), Stage("done")]),
                    when=~IS_HIGH,
                )
            ],
            on_success="high",
            on_error="low",
        ),
    ),
}


@pytest.mark.parametrize("workflow", ROUTED.values(), ids=ROUTED)
def test_where_an_action_would_lead_tells_nothing_of_a_hidden_field(sqlite_url, workflow):
    with Engine(sqlite_url, [workflow]) as engine:
        ids = [engine.start(workflow, {"salary": salary, "offer": 50}).id for salary in (1, 99)]

        def leads_to(*person, **reader):
            return [engine.explain(id, *person, **reader).actions[0].leads_to for id in ids]

        assert leads_to(ANN) == leads_to(actor=OPS) == leads_to(FAY, actor=OPS) == [None, None]
        assert leads_to(FAY) == leads_to() == leads_to(ANN, actor=SYSTEM)
        assert leads_to(FAY) in (["high", "low"], ["high", "next"])


NOTE = Field("note", type=str, visible=["finance"], initial_value=SECRET)


@pytest.mark.parametrize(("writes", "is_shown"), [(None, False), (["note"], False), ([], True)])
def test_a_param_is_not_shown_because_the_hidden_field_had_its_value_already(sqlite_url, writes, is_shown):
    keep = flow(
        NOTE, params=[Param("text", type=str)], run=lambda data, ctx: {"note": ctx.params["text"]}, writes=writes
    )
    with Engine(sqlite_url, [keep]) as engine:
        one = engine.fire(engine.start(keep), "end", {"text": SECRET})
        assert engine.history(one, actor=OPS)[-1].input == ({"text": SECRET} if is_shown else {})


def test_the_refusal_of_a_start_quotes_no_hidden_field_to_its_caller_or_in_a_parent(sqlite_url):
    stages = [
        Stage("open", rules=[Rule("blank", holds=F.note == "")], actions=[Action("end", to="done")]),
        Stage("done"),
    ]
    child = Workflow("child", fields=[NOTE], stages=stages)
    parent = Workflow("parent", stages=[Stage("open", branches=[child], on_success="done"), Stage("done")])
    with Engine(sqlite_url, [parent]) as engine:
        with refused(Refused, "rule-broken", rule="blank") as refusal:
            engine.start(child, actor=OPS)
        assert SECRET not in f"{refusal.value} {refusal.value.why}"
        incident = engine.get(engine.start(parent), actor=OPS).incident
        assert incident.code == "rule-broken" and SECRET not in repr(incident)


def test_an_operator_who_assigns_a_task_is_not_told_a_hidden_field(sqlite_url):
    rule = Rule("unassigned", holds="$assignee == null || $fields.note == ''")
    stages = [Stage("open", rules=[rule], actions=[Action("end", to="done", roles="finance")]), Stage("done")]
    with Engine(sqlite_url, [Workflow("flow", fields=[NOTE], stages=stages)]) as engine:
        client = TestClient(create_app(engine, lambda request: OPS))
        answer = client.post(f"/api/instances/{engine.start('flow').id}/assign", json={"to": "fay"})
        assert answer.json()["code"] == "rule-broken" and SECRET not in answer.text
