"""Workflows as data: spellings, versions, the code that a document names, and the schema for editors."""

import json
import random
import sys
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import jsonschema_rs
import pytest

from stagework.definition import (
    Action,
    Activity,
    Calendar,
    Effect,
    Every,
    F,
    Field,
    Guard,
    Op,
    Param,
    Requirement,
    Retry,
    Route,
    Spawn,
    Stage,
    Start,
    Timeout,
    Transition,
    Var,
    Workflow,
    compile_stored,
    json_schema,
)
from stagework.errors import DefinitionError
from tests.definition.faults import acting, around, fault, work


@dataclass
class Claim:
    amount: Decimal
    rounds: int = 0
    reason: str | None = None


def everything():
    """Uses every class."""
    approve = Action(
        "approve",
        status="done",
        params=[Param("note", type=str, required=True, options=["ok", "fine"])],
        set={"rounds": F.rounds + 1},
        ops=[Op.audit("log", {"body": Var.params.note}), Op.dec("rounds")],
        effects=[Effect("pay", run=work, bindings={"sum": F.amount}, outputs=[Field("id", type=str)], retry=Retry(2))],
        spawn=Spawn("audit", for_each=["a"], with_={"name": Var.row}, on_exit="abort"),
        roles=["boss"],
        quorum=2,
        exclude=F.reason,
        undoable="30m",
    )
    return Workflow(
        "Big_claim",
        title="Claim",
        data=Claim,
        fields=[Field("reason", editable=True), Field("log", type="notes"), Field("post", type="subject")],
        predicates={"large": F.amount > 100},
        role_aliases={"boss": ["deputy"]},
        start=Start(requirements=[Requirement("positive", query=F.amount > 0)]),
        actions=[Action("cancel", to="end", accept=["reason"])],
        stages=[
            Stage("check", run=lambda claim: None, on_success=[Route("review", when="$large"), Route("end")]),
            Stage(
                "review",
                was="old",
                editable={"reason": ["boss"]},
                guards=[Guard("freeze", id_refs=F.post, predicate="mutation.action == 'update'", metadata={"n": 1})],
                activities=[Activity("sign", actions=[approve], requirements=[Requirement("r", query=F.rounds < 9)])],
                transitions=[Transition("end")],
                timers=[
                    Timeout("late", after=Calendar("Europe/Berlin").days(3), to="end"),
                    Every("nag", interval=timedelta(days=1), until="1w", run=work),
                ],
            ),
            Stage("end", terminal=True),
        ],
    )


def test_a_document_is_json_and_reads_back_as_the_same_workflow():
    flow = everything()
    document = json.loads(json.dumps(flow.to_dict()))
    again = Workflow.from_dict(document, handlers=flow.handlers)
    assert (again.version, again.to_dict(), again.handlers) == (flow.version, document, flow.handlers)
    assert again.data_class.cls is Claim
    assert Workflow.from_dict(document).version == flow.version


def test_the_stages_of_a_workflow_declare_it_again():
    flow = everything()
    assert Workflow.from_dict(flow.to_dict() | {"stages": flow.stages}).version == flow.version
    assert flow.stages[1].activities[0].actions[0].name == "approve"


def test_changing_a_document_does_not_change_its_workflow():
    flow = everything()
    flow.to_dict()["stages"].clear()
    assert len(flow.to_dict()["stages"]) == 3


def test_the_stored_form_names_no_code_and_compiles_to_the_same_graph():
    graph = everything().graph
    assert "tests." not in graph.document and "Claim:" not in graph.document
    again = compile_stored(graph.document)
    assert (again.version, again.document) == (graph.version, graph.document)
    assert again.stages["check"].place == "Big_claim.check"
    assert [edge.to for edge in again.stages["review"].edges] == ["end", "end"]


def test_a_stored_document_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    document = json.loads(acting(run=work).graph.document) | {"data": "planted:Class"}
    document["stages"][0]["actions"][0]["run"] = "planted:go"
    assert compile_stored(json.dumps(document)).name == "flow"
    assert "planted" not in sys.modules


def test_a_stored_document_from_a_newer_release_is_refused_not_misread():
    document = json.loads(acting().graph.document) | {"novelty": 1}
    assert "no key 'novelty'" in fault(compile_stored, json.dumps(document))


def test_the_version_ignores_spelling_order_defaults_and_handlers_names():
    plain = around(
        Stage("auto", run=work, on_success="send-back", timers=[Timeout("t", after=timedelta(hours=24), to="end")]),
        Stage(
            "send-back",
            activities=[Activity("a", actions=[Action("x", status="done", roles="r", set={"m": 2, "n": 1})])],
            transitions=[Transition("end")],
        ),
        fields=[Field("n", type=int, required=True), Field("m", type=int, input=False)],
    )
    action = {"roles": ["r"], "set": {"n": {"type": "literal", "value": 1}, "m": 2}, "name": "x", "status": "done"}
    spelt_out = {
        "stages": [
            {
                "name": "auto",
                "initial": True,
                "run": "another_name",
                "on_success": [{"to": "send-back", "when": True}],
                "retry": {"attempts": 1, "delay": "1 second"},
                "timers": [{"name": "t", "after": "P1D", "to": "end"}],
            },
            {
                "title": "Send back",
                "name": "send-back",
                "description": "",
                "guards": [],
                "activities": [{"name": "a", "actions": [action | {"undoable": False}]}],
                "transitions": [{"name": "to-end", "to": "end", "when": "$allActivitiesDone"}],
            },
            {"name": "end", "terminal": True},
        ],
        "fields": [
            {"name": "n", "type": "integer", "required": True, "initial_value": {"type": "input"}},
            {"name": "m", "type": "integer", "required": False, "editable": False},
        ],
        "initial_stage": "auto",
        "onNull": "skip",
        "name": "flow",
    }
    assert Workflow.from_dict(spelt_out).version == plain.version


def test_the_version_follows_the_meaning():
    variations = [{}, {"run": work}, {"roles": "a"}, {"undoable": True}, {"title": "Leave"}, {"quorum": 2}]
    variations += [{"set": {"x": value}} for value in (None, 0, False, "", [], {}, 1, True)]
    versions = {acting([Field("x", type="json")], **variation).version for variation in variations}
    assert len(versions) == len(variations)


def test_the_users_own_keys_keep_their_spelling():
    flow = acting([Field("due_on", type="json")], set={"due_on": {"snake_key": 1}})
    (write,) = flow.graph.stages["open"].actions["go"].ops
    assert (write.field.name, write.value.evaluate({})) == ("due_on", {"snake_key": 1})


def automatic(run, **more):
    return {"name": "flow", "stages": [{"name": "a", "run": run, "onSuccess": "end"}, {"name": "end"}], **more}


@pytest.mark.parametrize(
    ("run", "handlers"),
    [("job", {"job": work}), ("job", {"flow.a": work}), ("tests.definition.faults:work", None), (work, None)],
)
def test_run_is_a_name_in_handlers_a_place_or_an_import(run, handlers):
    assert Workflow.from_dict(automatic(run), handlers=handlers).handlers == {"flow.a": work}


def test_an_effect_finds_its_handler_by_its_own_name():
    flow = Workflow.from_dict(acting(effects=[Effect("mail")]).to_dict(), handlers={"mail": work})
    assert flow.handlers == {"flow.mail": work}


def test_functions_that_cannot_be_imported_keep_apart():
    def make():
        def step(data): ...

        return step

    first, second = make(), make()
    flow = around(Stage("a", run=first, on_success="b"), Stage("b", run=second, on_success="end"))
    assert [stage.get("run") for stage in flow.to_dict()["stages"]] == ["flow.a", "flow.b", None]
    assert [stage.run for stage in flow.stages] == [first, second, None]
    assert around(Stage("a", run=first, on_success="end")).to_dict()["stages"][0]["run"] == "step"


@pytest.mark.parametrize(
    ("document", "says"),
    [
        (automatic("no_such_module_here:go"), "Importing 'no_such_module_here' failed"),
        (automatic("tests.definition.faults:wrok"), "Did you mean 'work'?"),
        (automatic("../x:go"), "does not name code"),
        (automatic("tests.definition.faults:END"), "Expected a function"),
        (automatic(work, data="tests.definition.faults:work"), "not a dataclass"),
        (automatic(work, initialStage="a", initial_stage="a"), "given twice"),
        (automatic(work, intial_stage="a"), "Did you mean 'initial_stage'?"),
        (automatic(work, name="a.b"), "hyphens and underscores"),
        (automatic(work, title="a\0b"), "NUL"),
        (automatic(work, fields={"n": "number"}), "Expected a list"),
        (["not", "a", "mapping"], "Expected a workflow"),
    ],
)
def test_a_faulty_document_is_refused(document, says):
    assert says in fault(Workflow.from_dict, document)


def test_a_dict_that_contains_itself_or_explodes_is_refused():
    endless, bomb = [], ["x"]
    endless.append(endless)
    for _ in range(40):
        bomb = [bomb, bomb]
    assert "contains itself" in fault(Workflow.from_dict, automatic(work, semantics=endless))
    assert "contains itself" in fault(acting, [Field("x", type="json")], set={"x": endless})
    assert "larger than 16 MiB" in fault(Workflow.from_dict, automatic(work, semantics=bomb))


def slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def test_any_wrong_value_gives_a_definition_error_or_a_workflow_that_can_be_stored():
    document = {key: part for key, part in everything().to_dict().items() if key != "data"}
    odd = [
        None,
        True,
        False,
        -1,
        1.5,
        "",
        "end",
        "$",
        [],
        [[]],
        ["x"],
        [{}],
        {},
        {"type": 1},
        {1: 2},
        F.x,
        work,
        object(),
    ]
    chance, refused = random.Random(1), 0
    for owner, key in list(slots(document)):
        original = owner[key]
        for owner[key] in chance.sample(odd, 3):
            try:
                flow = Workflow.from_dict(document)
            except DefinitionError:
                refused += 1
            else:
                assert compile_stored(flow.graph.document).version == Workflow.from_dict(flow.to_dict()).version
                flow.findings()
        owner[key] = original
    assert refused > 300


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs" / "workflow.schema.json"
    assert json.loads(published.read_text()) == json_schema(), "See 'Editors' in docs/documents.md to write it again."


def test_the_schema_takes_what_we_read_and_refuses_a_misspelt_key():
    validator = jsonschema_rs.validator_for(json_schema())
    flow = everything()
    validator.validate(flow.to_dict())
    validator.validate(json.loads(flow.graph.document))
    validator.validate(automatic("job", initial_stage="a"))
    assert not validator.is_valid(automatic("job", intialStage="a"))
