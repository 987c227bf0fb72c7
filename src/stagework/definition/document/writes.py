"""The part of the schema that says what is written to a field: values and ops."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

from stagework.definition.declare.expressions import Expr, literal
from stagework.definition.declare.variables import PUBLIC
from stagework.definition.document import scalars
from stagework.definition.document.numbers import plain_as_written
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.scalars import CONDITION, FIELD_NAME, IDENTIFIER, NAME, TEXT, choice, keyed
from stagework.definition.document.specs import STRING_SCHEMA, MapOf, ObjectOf, OneOf, Scalar, Spec, camel

SCOPE = choice("workflow", "stage", "activity")
# A variable at the start of a text, or just inside the calls, brackets and signs that it starts with.
_LEADING_VARIABLE = re.compile(r"(?:[\w:]*+\(\s*+|[!\[]\s*+|-)*+\$(\w+)")


def tagged(what: str, tag: str, keys: dict[str, Spec], *required: str, **more: Any) -> ObjectOf:
    """One node of a `OneOf`."""
    return ObjectOf(what, {"type": choice(tag), **keys}, required=("type", *required), **more)


def _expand_value(tags: tuple[str, ...], value: Any) -> Any:
    """Anything that has no tag of ours is a literal. A near miss counts as a tag, so that it is reported."""
    if isinstance(value, Expr) or callable(value):  # a function is refused there, with the right spelling
        return {"type": "groq", "query": value}
    if isinstance(value, Mapping):
        tag = value.get("type")
        if isinstance(tag, str) and "id" not in value and get_close_matches(camel(tag[:100]), tags, cutoff=0.85):
            return value
        if _is_computed(value):
            return {"type": "object", "fields": value}
    if _is_computed(value):
        return {"type": "groq", "query": literal(value)}
    return {"type": "literal", "value": value}


@dataclass
class _Assigned(OneOf):
    """A value in `set`, where text that begins with a built-in variable or a predicate is an expression.

    That holds only in `set`, which an author writes. An op may come with a call, and carry anyone's text.
    """

    def read(self, value: Any, path: str, log: ProblemLog) -> Any:
        variable = _LEADING_VARIABLE.match(value) if isinstance(value, str) else None
        if variable and (variable[1] in PUBLIC or variable[1] in log.predicates):
            value = {"type": "groq", "query": value}
        return super().read(value, path, log)


def _is_computed(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_is_computed, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Expr)


def _values(what: str, *tags: str) -> OneOf:
    nodes = {tag: _VALUES[tag] for tag in tags}
    return OneOf(what, nodes, expand=partial(_expand_value, tuple(_VALUES)), short_forms=({},), reads_null=True)


_VALUES = {
    "literal": tagged("a literal", "literal", {"value": Scalar(plain_as_written, {}, reads_null=True)}, "value"),
    "groq": tagged("a computed value", "groq", {"query": CONDITION}, "query"),
    "query": tagged("a query", "query", {"query": CONDITION}, "query"),
    "param": tagged("a param's value", "param", {"param": NAME}, "param"),
    "fieldRead": tagged("a field's value", "fieldRead", {"field": FIELD_NAME, "scope": SCOPE, "path": TEXT}, "field"),
    "effectsRead": tagged("an effect's output", "effectsRead", {"effect": NAME, "path": TEXT}, "effect"),
    "object": tagged("an object value", "object", {}, "fields"),
    **{tag: tagged(f"the {tag} value", tag, {}) for tag in ("input", "actor", "now", "self", "stage")},
}
_ANYWHERE = ("literal", "groq", "fieldRead", "effectsRead", "object", "actor", "now", "self", "stage")

VALUE = _values("a value", "param", *_ANYWHERE)
SEED = _values("an initial value", "input", "query", *_ANYWHERE)
READ = _values("a guard's value", *_ANYWHERE)
ASSIGNED = _Assigned(**vars(VALUE))
_VALUES["object"].keys["fields"] = MapOf(VALUE, scalars.text)

_TARGET = ObjectOf(
    "a target",
    {"field": FIELD_NAME, "scope": SCOPE},
    required=("field",),
    expand=keyed("field", Expr),
    short_forms=(STRING_SCHEMA,),
)
_STAMPS = ObjectOf("the stamps", {"actor": IDENTIFIER, "at": IDENTIFIER}, defaults={"actor": "actor", "at": "at"})
_BY_ONE = {"value": {"type": "literal", "value": 1}}


def _op(tag: str, keys: dict[str, Spec], *required: str, **more: Any) -> tuple[str, ObjectOf]:
    return tag, tagged(f"the {tag} op", tag, {"target": _TARGET, **keys}, "target", *required, **more)


OP = OneOf(
    "an op",
    dict(
        [
            _op("field.set", {"value": VALUE}, "value"),
            _op("field.setIfMissing", {"value": VALUE}, "value"),
            _op("field.unset", {}),
            _op("field.inc", {"value": VALUE}, defaults=_BY_ONE),
            _op("field.dec", {"value": VALUE}, defaults=_BY_ONE),
            _op("field.append", {"value": VALUE}, "value"),
            _op("field.updateWhere", {"value": VALUE, "where": CONDITION}, "value", "where"),
            _op("field.removeWhere", {"where": CONDITION}, "where"),
            _op("audit", {"value": VALUE, "stampFields": _STAMPS}, "value"),
        ]
    )
    | {
        "status.set": tagged(
            "the status.set op",
            "status.set",
            {"status": choice("done", "skipped", "failed", "active"), "activity": NAME},
            "status",
        )
    },
)
