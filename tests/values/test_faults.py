"""A value's fault is a value, and `fields` is its text."""

import pickle
from typing import Annotated

import pydantic
import pytest

from stagework import Action, Actor, DefinitionError, Engine, Field, InvalidInput, Stage, Workflow


class Tagged(pydantic.BaseModel):
    tags: list[dict[str, Annotated[str, pydantic.Field(pattern="^a")]]]


STAGES = [Stage("open", actions=[Action("close", to="done")]), Stage("done")]
OF_CLASS = Workflow("tagged", data=Tagged, stages=STAGES)
DECLARED = Workflow("tagged", fields=[Field("tags", type=list[dict[str, str]])], stages=STAGES)


@pytest.mark.parametrize(
    ("workflow", "value", "code", "text"),
    [
        (OF_CLASS, "b", "string_pattern_mismatch", "[1]['a.b: c']: String should match pattern '^a'."),
        (OF_CLASS, 1, "", "[1]['a.b: c']: Expected text, not 1."),
        (DECLARED, 1, "", "at [1]['a.b: c'], Expected text, not 1."),
    ],
)
def test_a_fault_keeps_its_steps_and_its_code_through_a_pickle(sqlite_url, workflow, value, code, text):
    with Engine(sqlite_url, [workflow]) as engine, pytest.raises(InvalidInput) as caught:
        engine.start_many(workflow, [{"tags": [{}, {"a.b: c": value}]}])
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.faults["tags"].steps, error.faults["tags"].code) == ((1, "a.b: c"), code)
        assert error.fields == {"tags": text} and type(error.fields["tags"]) is str


def test_an_application_gives_and_replaces_fields_as_text():
    error = InvalidInput("No.", fields={"code": "[0]: taken"})
    assert (error.fields, error.faults["code"].steps) == ({"code": "[0]: taken"}, ())
    error.fields = {}
    assert error.faults == {}


def test_a_class_whose_bounds_make_no_shape_is_refused_at_that_field():
    class Narrow(pydantic.BaseModel):
        size: int = pydantic.Field(ge=5, le=1)

    with pytest.raises(DefinitionError) as caught:
        Workflow("narrow", data=Narrow, stages=STAGES)
    assert [problem.path for problem in caught.value.problems] == ["data.size.validation"]


def test_the_steps_of_a_fault_come_from_an_input_an_action_s_code_and_a_role(sqlite_url):
    def spoil(data):
        data.tags = [{"a b": 1}]

    rows = Field("rows", type="array", of=[Field("who", type="assignees", roles="clerk")])
    go = Action("go", to="done", accept=["tags", "rows"], run=spoil)
    flow = Workflow("tagged", data=Tagged, fields=[rows], stages=[Stage("open", actions=[go]), Stage("done")])
    with Engine(sqlite_url, [flow], people=[Actor("mia")]) as engine:
        instance = engine.start(flow, {"tags": []})
        for given, name, steps in [
            ({"tags": [{}, {"c: d": 1}]}, "tags", (1, "c: d")),
            ({}, "tags", (0, "a b")),
            ({"rows": [{}, {"who": [{"type": "user", "id": "mia"}]}]}, "rows", (1, "who")),
        ]:
            with pytest.raises(InvalidInput) as caught:
                engine.fire(instance, "go", given, actor=Actor("mia"))
            assert caught.value.faults[name].steps == steps
