"""The Python spellings, and the graph that they become."""

import enum
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from functools import partial

import pytest

from stagework.definition import (
    Action,
    Activity,
    Effect,
    Every,
    F,
    Field,
    Guard,
    Op,
    Param,
    Requirement,
    Spawn,
    Stage,
    Start,
    Timeout,
    Transition,
    Var,
    Workflow,
    check_spawns,
)
from tests.definition.faults import acting, around, fault, work

GO = Action("go", to="end")
OPEN = Stage("open", actions=[GO])
FIELDS = [
    Field("n", type=int),
    Field("m", type=int),
    Field("note", type=str),
    Field("post", type="doc.ref"),
    Field("log", type="notes"),
    Field("lines", type="array", of=[Field("sku", type=str), Field("qty", type=int)]),
]


class Priority(enum.Enum):
    LOW = "low"
    HIGH = "high"


@dataclass
class Order:
    number: str
    total: Decimal = Decimal("0")
    note: str | None = None
    owner: list[dict] = field(default_factory=list)


def go(flow):
    return flow.graph.stages["open"].actions["go"]


def test_a_type_may_be_pythons():
    types = {"a": int, "b": str, "c": Decimal, "d": Priority, "e": date, "f": list[str], "g": bool | None}
    fields = around(OPEN, fields=[Field(name, type=kind) for name, kind in types.items()]).graph.fields
    assert [node.shape.kind for node in fields.values()] == [
        *("integer", "string", "decimal", "string", "date", "list", "boolean")
    ]
    assert [choice.value for choice in fields["d"].shape.choices] == ["low", "high"]
    assert all(node.shape.nullable for node in fields.values())
    assert "cannot be a field's type" in fault(around, OPEN, fields=[Field("x", type=bytes)])


def test_initial_values_are_literals_expressions_or_tagged():
    fields = [
        Field("a", type="number", initial_value=0),
        Field("b", type=Priority, initial_value=Priority.HIGH),
        Field("c", type="number", initial_value=F.a + 2),
        Field("d", type="number", initial_value={"type": "fieldRead", "field": "a"}),
        Field("e", type="string", initial_value="$fields.a"),
        Field("f", type="assignee", initial_value={"type": "user", "id": "mia"}),
    ]
    variables = {"fields": {"a": 1}, "stored": {"workflow": {"a": 5}}}
    seeds = [node.seed.evaluate(variables) for node in around(OPEN, fields=fields).graph.fields.values()]
    assert seeds == [0, "high", 3, 5, "$fields.a", [{"type": "user", "id": "mia"}]]


@pytest.mark.parametrize(
    ("declared", "who"),
    [
        (Field("x", type=str), "application"),
        (Field("x", type=str, initial_value="a"), "application"),
        (Field("x", type=str, input=True), "anyone"),
        (Field("x", type=str, required=True), "anyone"),
        (Field("x", type=str, input=False), "never"),
        (Field("x", type=str, initial_value={"type": "input"}), "anyone"),
        ({"name": "x", "type": "string"}, "never"),
        ({"name": "x", "type": "string", "initialValue": {"type": "input"}}, "anyone"),
        ({"name": "x", "type": "string", "input": "application", "initialValue": "a"}, "application"),
    ],
)
def test_who_may_give_a_field(declared, who):
    assert around(OPEN, fields=[declared]).graph.fields["x"].input == who
    assert around(Stage("open", actions=[GO], fields=[Field("x", type=str)])).graph.stages["open"].fields[
        "x"
    ].input == ("never")


def test_a_field_refines_the_data_class():
    refinements = [Field("note", type="text", editable=["clerk"], input=True), Field("owner", type="assignee")]
    flow = around(OPEN, data=Order, fields=[Field("extra", type=int), *refinements, Field("number", title="No.")])
    fields = flow.graph.fields
    assert [(name, node.shape.kind, node.input) for name, node in fields.items()] == [
        ("number", "string", "anyone"),
        ("total", "decimal", "application"),
        ("note", "text", "anyone"),
        ("owner", "assignee", "application"),
        ("extra", "integer", "application"),
    ]
    assert (fields["number"].title, fields["note"].editable.roles.declared) == ("No.", ("clerk",))
    assert flow.data_class.cls is Order


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"data": Order, "fields": [Field("number", type="subject")]}, "The data class holds text"),
        ({"data": Order, "fields": [Field("note", initial_value="x")]}, "Set the default there"),
        ({"data": Order, "fields": [Field("ntoe", editable=True)]}, "Did you mean 'note'?"),
        ({"start": Start(filter="_type ==")}, "not valid GROQ"),
        ({"data": Order("1")}, "the class itself"),
        ({"data": dict}, "not a dataclass"),
        ({"fields": [Field("x")]}, "A type is needed"),
        ({"fields": [Field("a-b", type=str)]}, "letters, digits and underscores"),
        ({"fields": [Field("x", type=int, initial_value="7")]}, "does not fit"),
        ({"fields": [Field("x", type=str, options=["a"], initial_value="b")]}, "one of 'a'"),
        ({"fields": [Field("x", type=int, initial_value=F.y), Field("y", type=int)]}, "fields[x].initialValue"),
        ({"fields": [Field("x", type=str, required=True, input=False)]}, "given at the start"),
        ({"fields": [Field(name, type="subject") for name in "ab"]}, "'a' is already the subject"),
        ({"fields": [Field("a", type="dueDate"), Field("b", type="dueDatetime")]}, "already the due field"),
        ({"fields": [Field("x", type=str, editable="$can.update")]}, "hosted store"),
        ({"predicates": {"a": "true", "b": "$a"}}, "cannot read another"),
        ({"predicates": {"now": "true"}}, "built in"),
        ({"predicates": {"a": "count(*[_type == 'post']) > 0"}}, "cannot search"),
        ({"role_aliases": {"$any": ["boss"]}}, "cannot begin with $"),
        ({"on_null": "hodl"}, "Did you mean 'hold'?"),
        ({"start": Start(requirements=[Requirement("one", type="singleSubject")])}, "needs a subject"),
        ({"start": Start(kind="autonomous"), "fields": [Field("x", type=str, required=True)]}, "nobody to ask"),
        ({"start": Start(kind="autonomous"), "lifecycle": "child"}, "only spawned"),
        (
            {
                "start": Start(requirements=[Requirement("r", query=F.x > 1)]),
                "fields": [Field("x", type=int, input=False)],
            },
            "no field 'x' that a start requirement can read",
        ),
    ],
)
def test_a_faulty_workflow_is_refused(arguments, says):
    assert says in fault(around, OPEN, **arguments)


def test_a_lone_name_is_a_list_of_one_and_aliases_are_applied():
    stage = Stage("open", was="new", roles="clerk", actions=[Action("go", to="end", accept="note")])
    flow = around(stage, fields=FIELDS, role_aliases={"clerk": "deputy", "deputy": "intern", "*": "owner"})
    assert flow.graph.stages["open"].was == ("new",)
    assert list(go(flow).inputs) == ["note"]
    assert (go(flow).roles.declared, go(flow).roles.holders) == (("clerk",), {"clerk", "deputy", "owner"})


def test_a_stages_roles_are_the_default_for_callers_only():
    actions = [Action("a", status="done"), Action("b", roles="boss"), Action("c", when=True)]
    stage = Stage("open", roles="clerk", activities=[Activity("t", actions=actions)], transitions=[Transition("end")])
    lowered = around(stage).graph.stages["open"].activities["t"].actions.values()
    assert [action.roles and action.roles.declared for action in lowered] == [("clerk",), ("boss",), None]


def run_writes(action, fields, **variables):
    for write in action.ops:
        fields[write.field.name] = write.value.evaluate({"fields": fields, "stored": {"workflow": fields}, **variables})
    return fields


@pytest.mark.parametrize("read", [F.m, {"type": "fieldRead", "field": "m"}])
def test_every_value_of_set_sees_the_fields_as_they_were(read):
    flow = acting(FIELDS, set={"m": F.m + 1, "n": read, "note": "literal text"})
    assert run_writes(go(flow), {"n": 0, "m": 5}) == {"n": 5, "m": 6, "note": "literal text"}


def test_ops_follow_set_and_the_status_comes_last():
    ops = [Op.inc("n"), Op.set("note", Var.params.why), Op.remove_where("lines", where=Var.row.qty < 1)]
    action = Action("go", set={"m": 1}, ops=ops, status="done", params=[Param("why", type=str)])
    stage = Stage("open", activities=[Activity("t", actions=[action])], transitions=[Transition("end")])
    *writes, status = around(stage, fields=FIELDS).graph.stages["open"].activities["t"].actions["go"].ops
    assert [(write.kind, write.field.name, write.param) for write in writes] == [
        ("set", "m", None),
        ("inc", "n", None),
        ("set", "note", "why"),
        ("removeWhere", "lines", None),
    ]
    assert writes[3].where.evaluate({"row": {"qty": 0}}) is True
    assert (status.activity, status.status) == ("t", "done")


def test_an_audit_entry_is_stamped():
    (write,) = go(acting(FIELDS, ops=[Op.audit("log", {"body": F.note})])).ops
    entry = write.value.evaluate({"fields": {"note": "hi"}, "actor": {"id": "mia"}, "now": "2030-01-01T00:00:00Z"})
    assert (write.kind, entry["body"], entry["actor"]) == ("append", "hi", {"id": "mia"})
    assert str(entry["at"]).startswith("2030-01-01")


def test_a_target_is_the_nearest_field_unless_it_names_a_scope():
    action = Action("go", to="end", ops=[Op.unset("note"), Op.unset(F.note, scope="workflow")])
    flow = around(Stage("open", fields=[Field("note", type=str)], actions=[action]), fields=FIELDS)
    assert [write.field.scope for write in go(flow).ops] == ["stage", "workflow"]


async def later(data):
    return True


def generator(data):
    yield


@pytest.mark.parametrize(
    ("action", "says"),
    [
        ({"filter": lambda data: data.n > 1}, "F.score >= 5"),
        ({"filter": later}, "cannot be a Python function"),
        ({"set": {"n": lambda data: 1}}, "cannot be a Python function"),
        ({"run": lambda: None}, "(data) or (data, ctx)"),
        ({"run": lambda a, b, c: None}, "(data) or (data, ctx)"),
        ({"run": lambda data, *, other: None}, "(data) or (data, ctx)"),
        ({"run": generator}, "generator"),
        ({"run": 7}, "without calling it"),
        ({"accept": "ntoe"}, "Did you mean 'note'?"),
        ({"accept": "note", "params": [Param("note", type=str)]}, "both a param and an accepted field"),
        ({"params": [Param("p", type="subject")]}, "Use 'doc.ref'"),
        ({"set": {"ntoe": "x"}}, "Did you mean 'note'?"),
        ({"set": {"n": "one"}}, "does not fit"),
        ({"params": [Param("step", type=int)], "set": {"n": F.step}}, "Var.params.name"),
        ({"set": {"n": float("nan")}}, "JSON has no nan"),
        ({"set": {"n": F.m, "m": F.n}}, "depend on each other"),
        ({"set": {"n": {"type": "fieldRed", "field": "m"}}}, "Did you mean 'fieldRead'?"),
        ({"set": {"n": {"type": "fieldRead", "field": "note"}}}, "The value is text"),
        ({"set": {"n": {"type": "fieldRead", "field": "lines", "path": "0.qtty"}}}, "Did you mean 'qty'?"),
        ({"set": {"n": {"type": "param", "param": "by"}}}, "no param 'by'"),
        ({"set": {"n": {"type": "actor"}}}, "the field holds a whole number"),
        ({"ops": [Op.inc("note")]}, "field.inc cannot change 'note'"),
        ({"ops": [Op.append("n", 1)]}, "field.append cannot change"),
        ({"ops": [Op.set_if_missing("lines", [])]}, "field.setIfMissing cannot change"),
        ({"ops": [Op.append("lines", {"sku": F.note, "qty": "x"})]}, "does not fit"),
        ({"ops": [Op.update_where("lines", {"_key": "a"}, where="true")]}, "cannot write `_key`"),
        ({"ops": [Op.audit("log", "text")]}, "must be an object"),
        ({"ops": [Op.audit("log", {"at": "x"})]}, "would overwrite"),
        ({"ops": [Op.status("done")]}, "must name one"),
        ({"ops": [{"type": "field.sett"}]}, "Did you mean 'field.set'?"),
        ({"exclude": "note"}, "$fields.note"),
        ({"roles": F.note}, "Expected text"),
        ({"undoable": "0s"}, "no time to undo"),
        ({"quorum": True}, "Expected a count"),
    ],
)
def test_a_faulty_action_is_refused(action, says):
    assert says in fault(acting, FIELDS, **action)


@pytest.mark.parametrize("handler", [work, later, lambda a, b: 0, lambda *a: 0, partial(lambda a, b, c: 0, 1), print])
def test_a_handler_takes_one_or_two_arguments(handler):
    assert acting(run=handler).handlers == {"flow.open.go": handler}


def test_handlers_are_found_by_place_and_by_former_place():
    act = Action("act", run=work, status="done", effects=[Effect("mail", run=later), Effect("outside")])
    flow = around(
        Stage("auto", was=["old", "older"], run=work, on_success="open", timers=[Every("e", interval="1h", run=work)]),
        Stage("open", was="ajar", activities=[Activity("t", actions=[act])], transitions=[Transition("end")]),
        actions=[Action("cancel", to="end", run=work)],
    )
    places = "auto old older auto.e old.e older.e open.t.act ajar.t.act cancel mail"
    assert set(flow.handlers) == {f"flow.{place}" for place in places.split()}
    assert flow.graph.effects["outside"].place == "flow.outside"


def test_timers_follow_fields():
    fields = [Field("due", type=date), Field("zone", type=str)]
    timers = [
        Timeout("early", field=F.due, after=timedelta(days=-2), run=work),
        Every("digest", cron="0 9 * * *", zone=F.zone, run=work),
    ]
    early, digest = around(Stage("open", actions=[GO], timers=timers), fields=fields).graph.stages["open"].timers
    assert (early.field.name, early.after.label, digest.zone.name) == ("due", "-2 days", "zone")


def test_undo_windows_and_barred_actors():
    action = go(acting(FIELDS, undoable=timedelta(minutes=30), exclude=[F.note, F.n], quorum=2))
    assert (action.undoable, action.undo_window, action.quorum.needed) == (True, 1800 * 10**6, 2)
    assert action.exclude.evaluate({"fields": {"note": "ann", "n": 7}}) == ["ann", 7]


def test_only_cascade_conditions_on_the_clock_are_watched():
    late = Var.now > F.due
    actions = [Action("nag", when="$late"), Action("finish", filter=late, status="done")]
    edges = [Transition("end"), Transition("end", when=late)]
    stage = Stage("open", activities=[Activity("t", actions=actions)], transitions=edges)
    flow = around(stage, fields=[Field("due", type="datetime")], predicates={"late": late})
    assert [activity for activity, _ in flow.graph.stages["open"].clocked] == ["t", None]


def test_a_guard_gives_raw_references():
    guards = [Guard("a", id_refs=F.post), Guard("b", id_refs="n", types="order", actions="delete")]
    first, second = around(Stage("open", actions=[GO], guards=guards), fields=FIELDS).graph.stages["open"].guards
    variables = {"stored": {"workflow": {"post": {"id": "p", "type": "post"}, "n": 7}}}
    assert (first.refs[0].evaluate(variables), first.refs[0].documents) == ({"id": "p", "type": "post"}, ())
    assert first.actions == {"create", "update", "delete", "publish", "unpublish"}
    assert (second.refs[0].evaluate(variables), second.actions) == (7, {"delete"})


@pytest.mark.parametrize(
    ("stage", "says"),
    [
        ({"guards": [Guard("g")]}, "names no records"),
        ({"guards": [Guard("g", id_refs=F.note)]}, "not a reference"),
        ({"guards": [Guard("g", id_refs=F.post, actions="updat")]}, "Did you mean 'update'?"),
        ({"editable": {"note": ["clerk"]}}, "can only narrow"),
        ({"fields": [Field("s", type="subject")]}, "Only the workflow has a subject"),
        ({"fields": [Field("s", type=str, required=True)]}, "required param"),
    ],
)
def test_faulty_guards_and_stage_fields_are_refused(stage, says):
    assert says in fault(around, Stage("open", actions=[GO], **stage), fields=FIELDS)


CHILD = Workflow("child", fields=[Field("market", type=str, required=True)], stages=[OPEN, Stage("end")])


def test_a_child_given_as_an_object_is_checked_and_listed():
    spawn = partial(Spawn, for_each=["de", "fr"])
    flow = acting(spawn=spawn(CHILD, with_={"market": Var.row}))
    assert flow.children == (CHILD,)
    assert go(flow).spawn.for_each.evaluate({}) == ["de", "fr"]
    assert flow.version == acting(spawn=spawn("child", with_={"market": "$row"})).version
    assert "requires 'market'" in fault(acting, spawn=spawn(CHILD))
    assert "Did you mean 'market'?" in fault(acting, spawn=spawn(CHILD, with_={"market": "$row", "markt": 1}))


def test_a_child_given_by_name_is_checked_with_its_family():
    def parent(name):
        return acting(spawn=Spawn(name, for_each=["de"], with_={"market": Var.row})).graph

    check_spawns([parent("child"), CHILD.graph])
    check_spawns([parent({"name": "retired", "version": 1})])
    assert "Did you mean 'child'?" in fault(check_spawns, [parent("chlid"), CHILD.graph])
    assert "flow → flow" in fault(check_spawns, [acting(spawn=Spawn("flow", for_each=["de"])).graph])
