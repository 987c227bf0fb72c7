"""Fields, their scopes, and the ops, params and edits that write them."""

import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Actor,
    DefinitionError,
    F,
    Field,
    InvalidInput,
    Op,
    Param,
    Requirement,
    Start,
    Var,
    Workflow,
)
from tests.model.support import CLOSE, desk, refusal

MIA = Actor("mia", roles=["editor"])
LINES = Field("lines", type="array", of=[Field("sku", type=str), Field("qty", type="number")])


def test_an_inner_field_hides_an_outer_one_and_each_op_sees_the_last(local):
    ops = [Op.set("n", 7), Op.set("seen", {"type": "fieldRead", "field": "n"}), Op.inc("n", F.n, scope="workflow")]
    flow = desk(
        Action("write", ops=ops),
        fields=[
            Field("n", type=int, initial_value=1),
            Field("seen", type=int),
            Field("copy", type=int, initial_value=F.n + 1),
        ],
        stage={"fields": [Field("n", type=int)]},
        activity={
            "fields": [Field("n", type=int, initial_value={"type": "fieldRead", "field": "copy", "scope": "workflow"})]
        },
    )
    engine = local(flow)
    run = engine.start(flow)
    assert (run.fields, run.activity_fields) == ({"n": None, "seen": None, "copy": 2}, {"work": {"n": 2}})
    run = engine.fire(run, "write")
    assert (run.fields["n"], run.fields["seen"], run.activity_fields) == (None, 7, {"work": {"n": 7}})
    assert engine.fire(run, "close").fields["n"] == 8


def test_every_op_and_value(local):
    ops = [
        Op.set_if_missing("by", Var.actor),
        Op.set_if_missing("where", "elsewhere"),
        Op.unset("draft"),
        Op.append("lines", {"sku": Var.params.sku, "qty": 1}),
        Op.append("lines", {"sku": "gone", "qty": 1}),
        Op.append("lines", {"sku": "kept", "qty": 1}),
        Op.remove_where("lines", where=Var.row.sku == "gone"),
        Op.append("lines", {"sku": "last", "qty": 1}),
        Op.update_where("lines", {"qty": 5}, where=Var.row.sku == Var.params.sku),
        Op.audit("notes", {"body": Var.context.source}),
        Op.set("own", Var.self),
        Op.status("failed", activity="other"),
    ]
    flow = desk(
        fields=[
            Field("by", type="actor"),
            Field("where", type=str, initial_value="here"),
            Field("draft", type=str, initial_value="x"),
            Field("own", type=str),
            Field("notes", type="notes"),
            LINES,
        ],
        stage={
            "activities": [
                Activity("work", actions=[Action("all", params=[Param("sku", type=str)], ops=ops, status="skipped")]),
                Activity("other", actions=[CLOSE]),
            ]
        },
    )
    engine = local(flow)
    run = engine.fire(engine.start(flow, context={"source": "phone"}), "all", {"sku": "a"}, actor=MIA)
    fields, mia = run.fields, {"kind": "person", "id": "mia", "roles": ["editor"]}
    assert (fields["by"], fields["where"], fields["draft"], fields["own"]) == (mia, "here", None, run.id)
    assert [(row["sku"], row["qty"]) for row in fields["lines"]] == [("a", 5), ("kept", 1), ("last", 1)]
    assert len({row["_key"] for row in fields["lines"]}) == 3
    [note] = fields["notes"]
    assert (note["body"], note["actor"], note["at"][:19]) == ("phone", mia, "2030-01-01T00:00:00")
    assert (run.stage, run.activities) == ("open", {"work": "skipped", "other": "failed"})
    assert engine.reset_activity(run, "other", "skipped").stage == "closed"


@pytest.mark.parametrize("where", ["true", "false"])
def test_a_merge_of_the_wrong_type_refuses_the_whole_action(local, where):
    ops = [Op.append("lines", {"qty": 1}), Op.update_where("lines", {"qty": Var.params.qty}, where=where)]
    flow = desk(Action("merge", params=[Param("qty", type="json")], ops=ops), fields=[LINES])
    engine = local(flow)
    run = engine.start(flow)
    assert refusal(engine.fire, run, "merge", {"qty": "many"}) == "invalid-value"
    assert engine.get(run) == run


def test_an_op_that_can_never_fit_is_an_error_in_python_and_a_finding_in_a_document(local):
    with pytest.raises(DefinitionError, match="does not fit"):
        desk(Action("merge", ops=[Op.update_where("lines", {"qty": "many"}, where="true")]), fields=[LINES])
    document = desk(Action("merge", ops=[Op.update_where("lines", {"qty": 2}, where="true")]), fields=[LINES]).to_dict()
    document["stages"][0]["activities"][0]["actions"][0]["ops"][0]["value"]["value"] = {"qty": "many"}
    flow = Workflow.from_dict(document)
    assert "does not fit" in str(flow.findings()[0])
    engine = local(flow)
    assert refusal(engine.fire, engine.start(flow), "merge") == "invalid-value"


def test_params_are_checked_and_an_omitted_one_leaves_its_field(local):
    params = [
        Param("why", type=str, required=True, options=["late", "broken"]),
        Param("note", type=str, validation={"max": 5}),
    ]
    flow = desk(
        Action("log", params=params, set={"note": Var.params.note}),
        fields=[Field("note", type=str, initial_value="old")],
    )
    engine = local(flow)
    run = engine.start(flow)
    with pytest.raises(InvalidInput) as caught:
        engine.fire(run, "log", {"note": "too long", "colour": "red"})
    assert (caught.value.code, caught.value.fields.keys()) == ("invalid-params", {"why", "note", "colour"})
    assert engine.fire(run, "log", {"why": "late"}).fields == {"note": "old"}
    assert engine.fire(run.id, "log", {"why": "late", "note": None}).fields == {"note": None}


def test_edits_need_an_editable_field_and_find_the_nearest(make_engine):
    owner = Field("owner", type="assignee", initial_value=[{"type": "user", "id": "mia"}])
    flow = desk(
        fields=[
            Field("code", type=str),
            Field("room", type=str, editable=True),
            Field("tags", type=list[str], editable=True),
            Field("cap", type=int, editable="$assigned"),
        ],
        stage={"editable": {"tags": ["editor"]}},
        activity={"fields": [Field("room", type=str, editable=True), owner]},
    )
    engine = make_engine(flow)
    id = engine.start(flow).id
    assert refusal(engine.edit, id, {"room": "4a", "code": "x"}, actor=MIA) == "not-allowed"
    assert refusal(engine.edit, id, {"tags": ["a"]}) == "not-allowed"
    assert refusal(engine.edit, id, {"cap": 1}, actor=MIA) == "not-allowed"  # not the activity's field
    assert refusal(engine.edit, id, {"code": "x"}, activity="work", actor=SYSTEM) == "not-available"
    assert refusal(engine.edit, id, {"rom": "4a"}) == "not-available"
    assert refusal(engine.edit, id, {"room": 4}) == "invalid-value"
    assert len(engine.history(id)) == 1
    engine.edit(id, {"code": "x"}, actor=SYSTEM)
    engine.edit(id, {"room": "inner"})
    engine.edit(id, {"room": "outer"}, scope="workflow")
    run = engine.edit(id, {"tags": "new"}, mode="append", actor=MIA)
    assert run.fields == {"code": "x", "room": "outer", "tags": ["new"], "cap": None}
    assert run.activity_fields["work"]["room"] == "inner"
    assert engine.edit(id, {"tags": None}, mode="unset", actor=MIA).fields["tags"] == []


def test_roles_aliases_and_assignees(make_engine):
    staff = {"sam": ["senior"], "pia": ["porter"], "mia": ["editor"]}
    flow = desk(
        Action("sign", roles=["editor"]),
        Action("solve", filter="$assigned"),
        role_aliases={"editor": ["senior"], "senior": ["chief"], "*": ["admin"]},
        activity={"fields": [Field("owner", type="assignee", roles=["editor"], editable=True)]},
    )
    engine = make_engine(flow, roles=staff.get)
    id = engine.start(flow).id
    for role in "editor", "senior", "admin":
        engine.fire(id, "sign", actor=Actor("x", roles=[role]))
    assert refusal(engine.fire, id, "sign", actor=Actor("x", roles=["chief"])) == "not-allowed"  # one step only
    assert refusal(engine.fire, id, "solve", actor=MIA) == "not-allowed"
    engine.edit(id, {"owner": {"type": "role", "role": "editor"}})
    engine.fire(id, "solve", actor=MIA)
    for stranger in "pia", "nobody":
        assert refusal(engine.edit, id, {"owner": {"type": "user", "id": stranger}}, mode="append") == "invalid-value"
    engine.edit(id, {"owner": {"type": "user", "id": "sam"}}, mode="append")
    assert refusal(engine.fire, id, "solve", actor=MIA) == "not-allowed"
    engine.fire(id, "solve", actor=Actor("sam"))
    assert engine.fire(id, "close").status == "completed"  # assignment gates nothing by itself


def test_a_role_look_up_may_give_one_role_as_text(local):
    flow = desk(fields=[Field("owner", type="assignee", roles=["editor"], editable=True)])
    engine, mia = local(flow, roles={"mia": "editor"}.get), {"type": "user", "id": "mia"}
    assert engine.edit(engine.start(flow), {"owner": mia}).fields["owner"] == [mia]


def test_requirements_gate_callers_and_starts(local):
    flow = desk(
        Action("restock", when=F.stock == 0, set={"seen": True}),
        fields=[Field("stock", type=int), Field("seen", type=bool)],
        activity={"requirements": [Requirement("in-stock", query=F.stock > 0)]},
        start=Start(requirements=[Requirement("counted", query="$fields.stock >= 0 && $context.open")]),
    )
    engine = local(flow)
    assert refusal(engine.start, flow, {}, context={"open": True}) == "requirements-unmet"
    assert refusal(engine.start, flow, {"stock": 1}) == "requirements-unmet"
    run = engine.start(flow, {"stock": 0}, context={"open": True})
    assert run.fields["seen"] is True
    assert refusal(engine.fire, run, "close") == "requirements-unmet"
    assert engine.list() == [run]


def test_an_assignee_inside_a_row_needs_its_roles_too(local):
    tasks = Field("tasks", type="array", of=[Field("owner", type="assignee", roles=["editor"])], editable=True)
    staff = {"mia": ["editor"]}
    engine = local(flow := desk(fields=[tasks]), roles=staff.get)
    id = engine.start(flow, {"tasks": [{"owner": {"type": "user", "id": "mia"}}]}).id
    staff.clear()  # only those who are newly added are checked
    engine.edit(id, {"tasks": {"owner": None}}, mode="append")
    assert (
        refusal(engine.edit, id, {"tasks": {"owner": {"type": "user", "id": "max"}}}, mode="append") == "invalid-value"
    )
