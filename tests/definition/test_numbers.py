"""Numbers in a file come back as they were written, or are refused."""

from dataclasses import dataclass
from decimal import Decimal

import pytest

from stagework import DefinitionError, Engine, Workflow
from stagework.errors import InvalidInput

LONG = "123456789.123456789012"
# JSON is YAML too, so each document is read in both formats.
DOCUMENT = """{"name": "w", "fields": [%s],
"stages": [{"name": "a", "actions": [{"name": "go", "to": "b" %s}]}, {"name": "b"}]}"""
PRICE = '{"name": "x", "type": "decimal", "initialValue": 0}'
LINES = '{"name": "x", "type": "array", "of": [{"name": "cost", "type": "decimal"}]}'


@pytest.fixture(params=["yaml", "json"])
def load(request, tmp_path):
    def loaded(field, action="", number=LONG, **more):
        path = tmp_path / f"flow.{request.param}"
        path.write_text((DOCUMENT % (field, action and f", {action}")).replace("#", number))
        return Workflow.load(path, **more)

    return loaded


def fields_after(workflow, given=None):
    with Engine(":memory:", [workflow]) as engine:
        return engine.fire(engine.start(workflow, given or {}), "go").fields


@pytest.mark.parametrize("number", ["19.90", LONG])
@pytest.mark.parametrize(
    ("field", "action"),
    [
        ('{"name": "x", "type": "decimal", "initialValue": #}', ""),
        ('{"name": "x", "type": "list", "item": "decimal", "initialValue": [#]}', ""),
        ('{"name": "x", "type": "map", "item": "decimal", "initialValue": {"a": #}}', ""),
        (PRICE, '"set": {"x": #}'),
        (PRICE, '"ops": [{"type": "field.inc", "target": "x", "value": #}]'),
        (LINES, '"ops": [{"type": "field.append", "target": "x", "value": {"cost": #}}]'),
    ],
)
def test_a_decimal_keeps_its_digits(load, field, action, number):
    workflow = load(field, action, number)
    assert repr(number) in repr(fields_after(workflow)["x"])
    assert Workflow.from_dict(workflow.to_dict()).version == workflow.version


def test_a_data_class_gives_the_type(load):
    @dataclass
    class Order:
        x: Decimal = Decimal(0)

    assert str(fields_after(load("", '"set": {"x": #}', data=Order))["x"]) == LONG


@pytest.mark.parametrize("number", ["19.90", LONG])
def test_a_choice_keeps_its_digits(load, number):
    workflow = load('{"name": "x", "type": "decimal", "input": true, "options": [#], "initialValue": #}', "", number)
    assert str(fields_after(workflow)["x"]) == number
    with pytest.raises(InvalidInput):
        fields_after(workflow, {"x": number + "1"})


def test_a_whole_number_keeps_its_digits(load):
    workflow = load('{"name": "x", "type": "integer", "initialValue": #}', number="12345678901234567891.0")
    assert fields_after(workflow)["x"] == 12345678901234567891


@pytest.mark.parametrize("number", [LONG, "1.0e-999"])
@pytest.mark.parametrize(
    ("field", "action"),
    [
        ('{"name": "x", "type": "number", "initialValue": #}', ""),
        ('{"name": "x", "type": "decimal", "validation": {"max": #}}', ""),
        ('{"name": "x", "type": "json"}', '"set": {"x": {"deep": [#]}}'),
        ("", '"effects": [{"name": "pay", "bindings": {"amount": #}}]'),
        ("", '"effects": [{"name": "pay", "input": {"amount": #}}]'),
    ],
)
def test_a_number_that_would_be_rounded_is_refused(load, field, action, number):
    with pytest.raises(DefinitionError, match="would be rounded") as refusal:
        load(field, action, number)
    assert "(line " in refusal.value.problems[0].path


def test_trailing_zeros_of_a_float_leave_the_version_alone(load):
    field = '{"name": "x", "type": "number", "initialValue": #, "validation": {"min": #}, "options": [#]}'
    action = '"effects": [{"name": "pay", "bindings": {"n": #}, "retry": {"attempts": 2, "backoff": #}}]'
    assert load(field, action, "1.50").version == load(field, action, "1.5").version


def test_an_unknown_version_of_yaml_is_refused(tmp_path):
    (tmp_path / "flow.yaml").write_text("%YAML 1.3\n---\nname: w\n")
    with pytest.raises(DefinitionError, match="%YAML"):
        Workflow.load(tmp_path / "flow.yaml")
