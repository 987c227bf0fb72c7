"""The built-in variables, as a running workflow reads them."""

import pytest

from stagework import Action, Actor, Engine, F, Field, Stage, Var, Workflow
from stagework.core.variables import READERS
from stagework.definition.declare.variables import BUILT_IN, readable

BOB = Actor("bob")
FIELDS = [
    Field("out", type="json"),
    Field("sizes", type=list[int], initial_value=[1, 2]),
    Field("author", type="actor", initial_value=Var.actor),
    Field("readers", type="list", item="actor", initial_value=[{"id": "ann", "roles": ["staff"]}, {"id": "bob"}]),
    Field("nobody", type="actor"),
]


def setting(value):
    stages = [Stage("a", actions=[Action("go", to="b", set={"out": value})]), Stage("b")]
    return Workflow("w", fields=FIELDS, predicates={"big": F.sizes[0] > 0}, stages=stages)


def stored(value):
    with Engine(":memory:", [workflow := setting(value)]) as engine:
        return engine.fire(engine.start(workflow, actor=BOB), "go", actor=BOB).fields["out"]


def test_each_variable_has_a_reader():
    assert BUILT_IN.keys() - READERS.keys() == {"params", "row", "inNameOf"}  # which come with each evaluation


def test_in_set_each_variable_is_the_same_as_text_and_from_var():
    for name in readable("caller"):
        assert setting(f"${name}").version == setting(Var[name]).version, name


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$stage", "a"),
        ("$big", True),
        ("!$big", False),
        ("math::sum($fields.sizes)", 3),
        ("-$fields.sizes[1]", -2),
        ("[$definition]", ["w"]),
        ("$5 off", "$5 off"),
        ("$stages", "$stages"),
        ("in $stage", "in $stage"),
        ({"type": "literal", "value": "$stage"}, "$stage"),
    ],
)
def test_text_in_set(text, value):
    assert stored(text) == value


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("$actor.roles", []),
        ("!('contractor' in $actor.roles)", True),
        ("count($fields.author.roles)", 0),
        ("$fields.readers[].roles", [["staff"], []]),
        ("$fields.readers[!('staff' in roles)].id", ["bob"]),
        ("$fields.readers[0].roles[0]", "staff"),
        ("$fields.nobody.roles", None),
        ("$actor", {"kind": "person", "id": "bob"}),
    ],
)
def test_an_actor_without_roles_has_an_empty_list(query, value):
    assert stored({"type": "groq", "query": query}) == value
