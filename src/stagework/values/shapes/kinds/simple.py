"""Booleans, UUIDs, and JSON of any form."""

from typing import Any
from uuid import UUID

from stagework.values.json_text import read_json
from stagework.values.plain import BadValue, plain
from stagework.values.shapes.kinds.text import checked_text
from stagework.values.shapes.shape import Kind, Mismatch, Shape

_YES_NO = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(("false", "no", "n", "off", "0"), False)


class Boolean(Kind, name="boolean"):
    family = "boolean"
    noun = "true or false"
    schema = {"type": "boolean"}
    as_is = bool
    json_types = frozenset({"boolean"})
    keys = frozenset()
    is_brief = False

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        if not isinstance(value, bool):
            raise Mismatch
        return value

    def parse(self, shape: Shape, text: str) -> Any:
        return _YES_NO.get(text.strip().lower(), text.strip())


class Uuid(Kind, name="uuid"):
    family = "uuid"
    noun = "a UUID"
    schema = {"type": "string", "format": "uuid"}
    formats = ("uuid", *(f"uuid{version}" for version in range(1, 9)))
    is_brief = False

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        return plain(value if isinstance(value, UUID) else UUID(checked_text(value)))

    def read(self, stored: Any) -> Any:
        return UUID(stored)

    def advice(self, shape: Shape) -> str:
        return "A UUID."


class AnyJson(Kind, name="json"):
    family = "any"
    noun = "any JSON value"
    schema = {}
    json_types = frozenset({"number", "boolean", "object", "list", "string"})
    control = "json"
    is_brief = False

    def check(self, shape: Shape, value: Any, depth: int) -> Any:
        return plain(value, depth)

    def parse(self, shape: Shape, text: str) -> Any:
        try:
            return read_json(text.strip())
        except BadValue:
            return text
