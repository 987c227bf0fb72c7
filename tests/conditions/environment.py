"""An environment with a field of every type, on which the tests of conditions compile their text."""

from msgspec.structs import replace

from stagework.definition.conditions import Environment, compile_condition
from stagework.definition.declare.expressions import Expr
from stagework.definition.declare.variables import BUILT_IN
from stagework.values.shapes import read_shape

NOW = "2030-01-01T12:00:00.000000Z"


def shape(kind, **keys):
    problems = []
    built = read_shape({"type": kind, **keys}, "field", problems)
    assert problems == []
    return built


def named(**kinds):
    return [{"name": name, "type": kind} for name, kind in kinds.items()]


FIELDS = {
    **{name: shape("integer") for name in ("score", "qty", "big")},
    **{name: shape("decimal") for name in ("price", "limit")},
    **{name: shape("datetime") for name in ("due", "since")},
    **{name: shape("date") for name in ("day", "last_day")},
    "rate": shape("number"),
    "name": shape("string"),
    "urgent": shape("boolean"),
    "ref": shape("uuid"),
    "grace": shape("duration"),
    "opens": shape("time"),
    "extra": shape("json"),
    "size": shape("string", options=["small", "large"]),
    "stars": shape("integer", validation={"min": 1, "max": 5}),
    "address": shape("object", fields=named(city="string", groq="string")),
    "lines": shape("array", of=named(sku="string", cost="decimal", by="datetime")),
    "tags": shape("list", item={"type": "string"}),
    "slots": shape("list", item={"type": "datetime"}),
    "owner": shape("actor"),
    "order": shape("doc.ref"),
}
ENV = Environment(FIELDS, frozenset(BUILT_IN) - {"actor", "assigned", "params", "row", "childGroups"}, {}, cascade=True)


def problems_of(text, **changes):
    problems = []
    compile_condition(text.groq if isinstance(text, Expr) else text, replace(ENV, **changes), "when", problems)
    return problems


def compiled(text, **changes):
    problems = []
    text = text.groq if isinstance(text, Expr) else text
    condition = compile_condition(text, replace(ENV, **changes), "when", problems)
    assert not problems, "\n".join(map(str, problems))
    return condition


def variables(now=NOW, **fields):
    return {"now": now, "fields": {name: kind.check(fields.get(name)) for name, kind in FIELDS.items()}}


def value_of(text, **fields):
    return compiled(text, cascade=False).evaluate(variables(**fields))
