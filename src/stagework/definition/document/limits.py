"""The `limit` of a stage, a timer or an effect."""

import re
from collections.abc import Mapping
from typing import Any

from stagework.definition.declare.classes import Limit
from stagework.definition.document import scalars
from stagework.definition.document.specs import STRING_SCHEMA, BadPart, ListOf, ObjectOf, Scalar, usable
from stagework.values.rates import Rate


def _rate(value: Any) -> str:
    return str(usable("rate", Rate.parse, value))


def _per(value: Any) -> str:
    """An expression, or the name of a field."""
    text = scalars.computed(value)
    return f"$fields.{text}" if text.isidentifier() else text


def _name(value: Any) -> str:
    if isinstance(value, str) and re.match(r"\d+\s*/", value):
        remedy = f"Write Limit('my-service', rate={value!r}), or in a document, a mapping with `name` and `rate`."
        raise BadPart(f"{value!r} is a rate, and a limit needs a name too.", remedy)
    return scalars.slug(value)


_LIMIT = ObjectOf(
    "a limit",
    {
        "name": Scalar(_name, STRING_SCHEMA),
        "rate": Scalar(_rate, STRING_SCHEMA, placeholder="1/s"),
        "concurrency": scalars.COUNT,
        "per": Scalar(_per, STRING_SCHEMA),
    },
    (Limit,),
    ("name",),
    expand=scalars.keyed("name"),
    short_forms=(STRING_SCHEMA,),
)
LIMITS = ListOf(
    _LIMIT,
    expand=lambda value: [value] if isinstance(value, str | Mapping) else value,
    short_forms=(STRING_SCHEMA, {"$ref": "#/$defs/limit"}),
)
